package core_test

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/internal/test/filebackend"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/sdk"
)

const ownerVariable = "REAPER_TEST_OWNER"

var backends = map[string]sdk.Opener{"files": filebackend.Open}

func TestMain(m *testing.M) {
	core.Init(core.Options{Backends: backends})
	if dir := os.Getenv(ownerVariable); dir != "" {
		obey(place{dir: dir}, core.Mode(os.Args[1]))
		return
	}
	os.Exit(rig.RunPinned(m))
}

// place is a cache folder and an endpoint of the file-backed backend.
type place struct {
	testing.TB
	dir string
}

func newPlace(t testing.TB) place {
	p := place{t, rig.TempDir(t)}
	rig.Check(t, os.Mkdir(string(p.folder()), 0o700))
	return p
}

func (p place) folder() filebackend.Folder { return filebackend.Folder(filepath.Join(p.dir, "files")) }
func (p place) target() core.Target        { return core.Target("files:" + p.folder()) }
func (p place) cache() string              { return filepath.Join(p.dir, "cache") }

func (p place) options(mode core.Mode) core.Options {
	return core.Options{CacheDir: p.cache(), PluginDirs: []string{p.dir}, Backends: backends, Mode: mode}
}

func (p place) names(names ...string) core.Selection {
	return core.Selection{Backend: p.target(), Names: names}
}

func (p place) open(mode core.Mode) *core.Engine {
	p.Helper()
	engine, err := core.Open(p.Context(), p.options(mode))
	rig.Check(p, err)
	p.Cleanup(func() { _ = engine.Close(context.Background()) })
	return engine
}

// begin begins a run with no watchdog, that tracks some names.
func (p place) begin(options core.BeginOptions, names ...string) *core.Run {
	p.Helper()
	options.Backends = []core.Target{p.target()}
	run, err := p.open(core.ModeSweep).Begin(p.Context(), options)
	rig.Check(p, err)
	if len(names) > 0 {
		rig.Check(p, run.Track(p.Context(), p.names(names...)))
	}
	return run
}

func (p place) put(name string, labels sdk.Labels) { p.putAt(name, labels, time.Now()) }

func (p place) putAt(name string, labels sdk.Labels, created time.Time) {
	p.Helper()
	_, err := p.folder().Put(sdk.Resource{Ref: sdk.Ref{Name: name}, Labels: labels, Created: created})
	rig.Check(p, err)
}

func (p place) faults(faults filebackend.Faults) { rig.Check(p, p.folder().SetFaults(faults)) }

func (p place) close(run *core.Run) core.Report {
	p.Helper()
	report, err := run.Close(p.Context())
	rig.Check(p, err)
	return report
}

// expect checks that exactly these sandboxes exist.
func (p place) expect(want ...string) {
	p.Helper()
	p.folder().Expect(p, want...)
}

func (p place) ledgerFiles() []string {
	owners, _ := filepath.Glob(filepath.Join(p.cache(), "owners", "*"))
	records, _ := filepath.Glob(filepath.Join(p.cache(), "*runs", "*"))
	return append(owners, records...)
}

func (p place) awaitEmptyLedger() {
	p.Helper()
	rig.Eventually(p, "the ledger is empty", func() bool { return len(p.ledgerFiles()) == 0 })
}

// owner is another process with a run, which does as it is told.
type owner struct {
	place
	cmd     *exec.Cmd
	orders  *os.File
	answers *bufio.Scanner
}

func (p place) startOwner(mode core.Mode) *owner {
	p.Helper()
	self, err := os.Executable()
	rig.Check(p, err)
	theirs, orders, err := os.Pipe()
	rig.Check(p, err)
	defer theirs.Close()
	o := &owner{place: p, cmd: exec.Command(self, string(mode)), orders: orders}
	o.cmd.Env, o.cmd.Stdin, o.cmd.Stderr = append(os.Environ(), ownerVariable+"="+p.dir), theirs, os.Stderr
	answers, err := o.cmd.StdoutPipe()
	rig.Check(p, err)
	o.answers = bufio.NewScanner(answers)
	rig.Check(p, o.cmd.Start())
	p.Cleanup(o.kill)
	return o
}

func (o *owner) do(orders ...string) {
	o.Helper()
	for _, order := range orders {
		fmt.Fprintln(o.orders, order)
		if o.answers.Scan(); o.answers.Text() != "<nil>" {
			o.Fatalf("the owner answered %q with %q", order, o.answers.Text())
		}
	}
}

func (o *owner) kill() {
	_, _ = o.cmd.Process.Kill(), o.cmd.Wait() // It may have been killed already.
	o.orders.Close()
}

func obey(p place, mode core.Mode) {
	ctx := context.Background()
	engine, err := core.Open(ctx, p.options(mode))
	var run *core.Run
	for orders := bufio.NewScanner(os.Stdin); err == nil && orders.Scan(); fmt.Println(err) {
		switch verb, name, _ := strings.Cut(orders.Text(), " "); verb {
		case "begin":
			run, err = engine.Begin(ctx, core.BeginOptions{})
		case "track":
			err = run.Track(ctx, p.names(name))
		case "release":
			_, err = run.Release(ctx, p.names(name))
		case "keep":
			if err = run.Track(ctx, p.names(name)); err == nil {
				_, err = run.Disown(ctx, p.names(name))
			}
		case "drop":
			engine, run = nil, nil
			collectGarbage()
		}
	}
}
