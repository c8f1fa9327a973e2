package process

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"sync"
	"testing"
	"testing/iotest"
	"time"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/internal/proc"
	"github.com/reaper/reaper/internal/test/rig"
)

// host is a program that embeds reaper.
type host struct {
	*testing.T
	*core.Engine
	cache string
}

func newHost(t *testing.T, mode core.Mode) host {
	h := host{T: t, cache: filepath.Join(rig.PinEnv(t), "cache")}
	var err error
	h.Engine, err = core.Open(t.Context(), core.Options{Mode: mode})
	rig.Check(t, err)
	t.Cleanup(func() { rig.Check(t, h.Close(context.Background())) })
	return h
}

func (h host) begin(options core.BeginOptions) *core.Run {
	run, err := h.Begin(h.Context(), options)
	rig.Check(h, err)
	return run
}

func play(ctx context.Context, run *core.Run, args ...string) *core.Cmd {
	return run.Command(ctx, puppet()[0], puppet(args...)[1:]...)
}

// startFamily starts a command that sleeps beside a child, and returns both.
func startFamily(t testing.TB, cmd *core.Cmd) []proc.Identity {
	t.Helper()
	output, err := cmd.StdoutPipe()
	rig.Check(t, err)
	rig.Check(t, cmd.Start())
	printed := readPIDs(t, output)
	return []proc.Identity{printed.next(), printed.next()}
}

// traces lists the files of runs and trees in a cache folder, or only those that list a tree.
func traces(cache string, onlyTrees bool) (paths []string) {
	_ = filepath.WalkDir(cache, func(path string, entry fs.DirEntry, err error) error {
		folder, extension := filepath.Base(filepath.Dir(path)), filepath.Ext(path)
		ofRun := !onlyTrees && (folder == "owners" || folder == "plugin-runs")
		if err == nil && !entry.IsDir() && (ofRun || extension == ".tree" || extension == ".sandboxes") {
			paths = append(paths, path)
		}
		return nil
	})
	return paths
}

func TestEveryWayOutEndsTheTreeAndSparesAnotherRuns(t *testing.T) {
	for _, mode := range []core.Mode{core.ModeOn, core.ModeOff} {
		t.Run(string(mode), func(t *testing.T) {
			h := newHost(t, mode)
			neighbours := startFamily(t, play(t.Context(), h.begin(core.BeginOptions{}), "leave+sleep"))
			end := func(run *core.Run, cause error, way func(cancel func())) {
				t.Helper()
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				cmd := play(ctx, run, "leave+sleep")
				family := startFamily(t, cmd)
				way(cancel)
				awaitGone(t, family...)
				err := cmd.Wait()
				if _, failed := errors.AsType[*core.ExitError](err); !failed || cause != nil && !errors.Is(err, cause) {
					t.Errorf("Wait gave %v, want an ExitError and %v", err, cause)
				}
				expectAlive(t, neighbours...)
			}
			run := h.begin(core.BeginOptions{})
			end(run, context.Canceled, func(cancel func()) { cancel() })
			end(run, core.ErrEnded, func(func()) {
				_, err := run.Close(t.Context())
				rig.Check(t, err)
			})
			if err := play(t.Context(), run, "sleep").Start(); !errors.Is(err, core.ErrEnded) {
				t.Errorf("a start in a closed run gave %v", err)
			}
			if mode == core.ModeOn {
				run = h.begin(core.BeginOptions{})
				end(run, nil, func(func()) {
					_, err := h.End(t.Context(), run.ID(), core.EndOptions{})
					rig.Check(t, err)
				})
			}
			rig.Check(t, h.Close(t.Context()))
			awaitGone(t, neighbours...)
			if _, err := os.Stat(h.cache); len(traces(h.cache, false)) > 0 || mode == core.ModeOff && err == nil {
				t.Errorf("the cache folder holds %q", traces(h.cache, false))
			}
		})
	}
}

func TestWaitReturnsThoughAGrandchildHeldTheOutput(t *testing.T) {
	h := newHost(t, core.ModeSweep)
	output, err := play(t.Context(), h.begin(core.BeginOptions{}), "leave").Output()
	rig.Check(t, err)
	awaitPrintedGone(t, string(output))
	if left := traces(h.cache, true); len(left) > 0 {
		t.Errorf("a run that goes on still lists %q", left)
	}
}

func TestStreamsArgumentsAndStatus(t *testing.T) {
	run := newHost(t, core.ModeSweep).begin(core.BeginOptions{})
	input := bytes.Repeat([]byte("\x00\xff\r\n\x1a"), 100_000)
	cmd := play(t.Context(), run, "cat", "a b", "", `"$x"`)
	cmd.Stdin = bytes.NewReader(input)
	output, err := cmd.CombinedOutput()
	if exit, failed := errors.AsType[*core.ExitError](err); !failed || exit.Code != 3 || string(output) != string(input)+`a b||"$x"` {
		t.Errorf("got %v, and %d bytes", err, len(output))
	}
	if err := cmd.Start(); !errors.Is(err, core.ErrInvalid) {
		t.Errorf("a second Start gave %v", err)
	}

	cmd = play(t.Context(), run, "cat")
	stdin, err := cmd.StdinPipe()
	rig.Check(t, err)
	_, _ = io.WriteString(stdin, "piped")
	rig.Check(t, stdin.Close())
	if output, _ := cmd.Output(); string(output) != "piped" {
		t.Errorf("got %q", output)
	}
}

func TestWaitTellsOfBrokenStdinAndIgnoresOneThatBlocks(t *testing.T) {
	run := newHost(t, core.ModeSweep).begin(core.BeginOptions{})
	blocked, writer := io.Pipe()
	defer writer.Close()
	for stdin, want := range map[io.Reader]error{blocked: nil, iotest.ErrReader(io.ErrNoProgress): io.ErrNoProgress} {
		cmd := play(t.Context(), run, "leave")
		cmd.Stdin = stdin
		if err := cmd.Run(); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}

func TestTimeLimits(t *testing.T) {
	h := newHost(t, core.ModeOn)
	run := h.begin(core.BeginOptions{})
	idle := play(t.Context(), run, "sleep")
	idle.IdleTimeout, idle.DonePattern = 100*time.Millisecond, regexp.MustCompile("never")
	if err := idle.Run(); !errors.Is(err, core.ErrIdle) {
		t.Errorf("an idle command gave %v", err)
	}
	done := play(t.Context(), run, "sleep")
	done.DonePattern, done.DoneTimeout = regexp.MustCompile(`^\d+$`), 100*time.Millisecond
	output, err := done.Output()
	rig.Check(t, err)
	awaitPrintedGone(t, string(output))

	late := h.begin(core.BeginOptions{Deadline: time.Now().Add(300 * time.Millisecond)})
	if err := play(t.Context(), late, "sleep").Run(); !errors.Is(err, core.ErrPastDue) {
		t.Errorf("a command past its run's deadline gave %v", err)
	}
}

func TestFailedStartsListNothing(t *testing.T) {
	h := newHost(t, core.ModeSweep)
	run := h.begin(core.BeginOptions{})
	if err := run.Command(t.Context(), "no-such-command").Run(); !errors.Is(err, exec.ErrNotFound) {
		t.Errorf("got %v", err)
	}
	cmd := play(t.Context(), run, "sleep")
	cmd.Dir = filepath.Join(h.cache, "no-such-folder")
	if _, err := cmd.Output(); err == nil || cmd.PID() != 0 {
		t.Errorf("got %v", err)
	}
	if err := cmd.Wait(); !errors.Is(err, core.ErrInvalid) || len(traces(h.cache, true)) > 0 {
		t.Errorf("Wait gave %v, and the run lists %q", err, traces(h.cache, true))
	}
}

func TestStartsThatRaceWithCloseLeaveNothing(t *testing.T) {
	h := newHost(t, core.ModeSweep)
	run := h.begin(core.BeginOptions{})
	first := make(chan struct{}, 8)
	var commands sync.WaitGroup
	for range cap(first) {
		commands.Go(func() {
			cmd := play(t.Context(), run, "sleep")
			err := cmd.Start()
			if first <- struct{}{}; err == nil {
				err = cmd.Wait()
			}
			if !errors.Is(err, core.ErrEnded) {
				t.Errorf("got %v", err)
			}
		})
	}
	<-first
	_, err := run.Close(t.Context())
	if left := traces(h.cache, false); err != nil || len(left) > 0 {
		t.Errorf("Close gave %v, and left %q", err, left)
	}
	commands.Wait()
}
