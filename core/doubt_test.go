package core_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/core/liveness"
	"github.com/reaper/reaper/internal/test/filebackend"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/sdk"
)

func (p place) sweep() core.Report {
	p.Helper()
	report, _ := p.openWith(p.withAmbientFolder).Sweep(p.Context(), core.SweepOptions{})
	return report
}

// withAmbientFolder makes the place the endpoint of records that name none.
func (p place) withAmbientFolder(o *core.Options) {
	o.Backends = map[string]sdk.Opener{"files": func(ctx context.Context, request sdk.OpenRequest) (sdk.Backend, sdk.Description, error) {
		if request.Target == "" {
			request.Target = string(p.folder())
		}
		return filebackend.Open(ctx, request)
	}}
}

func (p place) ownerFile(run *core.Run) string {
	return filepath.Join(p.cache(), "owners", string(run.ID())+".json")
}

// writeForeign writes a record as rightsize would, for a process that the test can kill.
func (p place) writeForeign(name string) *owner {
	o := p.startOwner(core.ModeOff)
	process, err := liveness.Identify(o.cmd.Process.Pid)
	rig.Check(p, err)
	stem := filepath.Join(p.cache(), "runs", "theirs")
	rig.Check(p, os.MkdirAll(filepath.Dir(stem), 0o700))
	rig.Check(p, os.WriteFile(stem+".json", fmt.Appendf(nil, `{"pid":%d,"startedIso":%q,"backend":"files"}`, process.PID, process.Started.Format(time.RFC3339Nano)), 0o600))
	rig.Check(p, os.WriteFile(stem+".sandboxes", []byte(name+"\n"), 0o600))
	return o
}

func TestTwoEndpointsWithOneIdentityAreNotOnePlace(t *testing.T) {
	t.Parallel()
	p, clone := newPlace(t), newPlace(t)
	p.faults(filebackend.Faults{Identity: "image"})
	clone.faults(filebackend.Faults{Identity: "image"})
	first, second := p.begin(core.BeginOptions{}, "db"), p.begin(core.BeginOptions{})
	rig.Check(t, second.Track(t.Context(), clone.names("db")))
	p.put("db", first.Labels())
	clone.put("db", sdk.Labels{sdk.LabelRun: "of-another-ledger"})

	if report := p.close(first); report.Runs[0].Outcome != core.Kept || report.Runs[0].Reason != "in-doubt" {
		t.Errorf("got %+v", report)
	}
	p.expect("db")
	p.close(second)
	p.sweep()
	p.expect()
	clone.expect("db")
	p.awaitEmptyLedger()
}

func TestKeepingAtOneEndpointLeaksNothingAtItsClone(t *testing.T) {
	t.Parallel()
	p, clone := newPlace(t), newPlace(t)
	p.faults(filebackend.Faults{Identity: "image"})
	clone.faults(filebackend.Faults{Identity: "image"})
	run := p.begin(core.BeginOptions{})
	for _, at := range []place{p, clone} {
		rig.Check(t, run.Track(t.Context(), at.names("db")))
		at.put("db", nil)
	}
	_, err := run.Disown(t.Context(), clone.names("db"))
	rig.Check(t, err)
	p.close(run)
	p.expect()
	clone.expect("db")
}

func TestARunThatCannotBeReadProtectsAllThatItMayCover(t *testing.T) {
	t.Parallel()
	replace := func(old, with string) func([]byte) []byte {
		return func(data []byte) []byte { return bytes.Replace(data, []byte(old), []byte(with), 1) }
	}
	for name, c := range map[string]struct {
		spoil func([]byte) []byte
		mode  os.FileMode
		stays []string
	}{
		"newer":                     {replace(`"version":1`, `"version":99`), 0o600, []string{"listed", "selected"}},
		"newer, with new selectors": {replace(`"version":1`, `"version":99,"records":7,"x":0`), 0o600, []string{"listed", "selected", "labelled"}},
		"refused":                   {slices.Clone[[]byte], 0o666, []string{"listed", "selected"}},
		"empty":                     {func([]byte) []byte { return nil }, 0o600, []string{"listed", "selected", "labelled"}},
	} {
		if c.mode != 0o600 && runtime.GOOS == "windows" {
			continue
		}
		t.Run(name, func(t *testing.T) {
			p, team := newPlace(t), sdk.Labels{"team": "a"}
			ending, live := p.begin(core.BeginOptions{}, "listed", "selected", "labelled", "plain"), p.begin(core.BeginOptions{}, "listed")
			rig.Check(t, live.Track(t.Context(), core.Selection{Backend: p.target(), Labels: team}))
			for name, labels := range map[string]sdk.Labels{"listed": nil, "selected": team, "labelled": {"team": "b"}, "plain": nil} {
				p.put(name, labels)
			}
			whole, err := os.ReadFile(p.ownerFile(live))
			rig.Check(t, errors.Join(err, os.WriteFile(p.ownerFile(live), c.spoil(whole), 0o600), os.Chmod(p.ownerFile(live), c.mode)))
			p.close(ending)
			p.expect(c.stays...)

			// The names were kept too, so nothing leaks once the doubt is over.
			rig.Check(t, errors.Join(os.WriteFile(p.ownerFile(live), whole, 0o600), os.Chmod(p.ownerFile(live), 0o600)))
			p.sweep()
			p.expect("listed", "selected")
			p.close(live)
			p.expect()
			p.awaitEmptyLedger()
		})
	}
}

func TestADamagedRunWithNoSelectorsProtectsOnlyItsNames(t *testing.T) {
	t.Parallel()
	p := newPlace(t)
	ending, damaged := p.begin(core.BeginOptions{}, "listed"), p.begin(core.BeginOptions{}, "listed")
	p.put("listed", nil)
	p.put("labelled", ending.Labels())
	rig.Check(t, os.WriteFile(p.ownerFile(damaged), nil, 0o600))
	p.close(ending)
	p.expect("listed")
}

func TestWhatAForeignRunAlsoListsStaysListedUntilThatEnds(t *testing.T) {
	t.Parallel()
	p := newPlace(t)
	run := p.begin(core.BeginOptions{})
	p.put("db", run.Labels())
	foreign := p.writeForeign("db")
	p.close(run)
	p.expect("db")
	foreign.kill()
	p.sweep()
	p.expect()
	p.awaitEmptyLedger()
}

func TestAForeignRunsEndIsRemembered(t *testing.T) {
	t.Parallel()
	p := newPlace(t)
	p.writeForeign("db").kill()
	p.faults(filebackend.Faults{ListFails: true})
	if report := p.sweep(); report.Runs[0].Outcome != core.Incomplete {
		t.Fatalf("got %+v", report)
	}
	p.faults(filebackend.Faults{})
	noticed := time.Now()
	rig.Eventually(t, "the clock has moved", func() bool { return time.Since(noticed) > 0 })
	p.put("db", nil)
	p.sweep()
	p.expect("db")
	p.awaitEmptyLedger()
	if marks, _ := filepath.Glob(filepath.Join(p.cache(), "reaper", "ended", "*")); len(marks) > 0 {
		t.Errorf("left %q", marks)
	}
}

func TestFieldsOfALaterReleaseSurviveEveryWrite(t *testing.T) {
	t.Parallel()
	p := newPlace(t)
	run := p.begin(core.BeginOptions{})
	rig.Check(t, run.Track(t.Context(), core.Selection{Backend: p.target(), Labels: sdk.Labels{"team": "a"}}))
	data, err := os.ReadFile(p.ownerFile(run))
	rig.Check(t, err)
	added := map[string]string{`"version":`: `"top":[18446744073709551615]`, `"pid":`: `"inOwner":{"a":null}`, `"index":`: `"inRecord":"x"`, `"labels":`: `"inSelector":true`}
	for before, field := range added {
		data = bytes.Replace(data, []byte(before), []byte(field+","+before), 1)
	}
	rig.Check(t, os.WriteFile(p.ownerFile(run), data, 0o600))

	rig.Check(t, run.Track(t.Context(), newPlace(t).names("db")))
	_, err = p.open(core.ModeSweep).End(t.Context(), run.ID(), core.EndOptions{})
	rig.Check(t, err)
	data, err = os.ReadFile(p.ownerFile(run))
	rig.Check(t, err)
	for _, field := range added {
		if strings.Count(string(data), field) != 1 {
			t.Errorf("%s is not once in %s", field, data)
		}
	}
	if stored, err := ledger.Decode(run.ID(), data); err != nil || stored.Ended == nil || len(stored.Records) != 2 {
		t.Errorf("got %+v, %v", stored, err)
	}
}

func TestModeOffTakesNothingThatModeOnWouldSpare(t *testing.T) {
	t.Parallel()
	p := newPlace(t)
	live := p.begin(core.BeginOptions{}, "theirs")
	off, err := p.open(core.ModeOff).Begin(t.Context(), core.BeginOptions{})
	rig.Check(t, err)
	rig.Check(t, off.Track(t.Context(), p.names("theirs", "labelled-theirs", "old", "disowned", "tracked")))
	_, err = off.Disown(t.Context(), p.names("disowned"))
	rig.Check(t, err)
	for name, labels := range map[string]sdk.Labels{"theirs": nil, "labelled-theirs": live.Labels(), "strangers": nil, "disowned": nil, "tracked": nil, "labelled": off.Labels()} {
		p.put(name, labels)
	}
	p.putAt("old", nil, time.Now().Add(-time.Hour))
	stays := []string{"theirs", "labelled-theirs", "strangers", "old", "disowned"}
	_, err = off.Release(t.Context(), p.names(append(stays, "tracked", "labelled")...))
	rig.Check(t, err)
	p.expect(stays...)
}

func TestAnOperandThatMatchesNothingIsSaidTo(t *testing.T) {
	t.Parallel()
	p := newPlace(t)
	run := p.begin(core.BeginOptions{}, "db", "never-made")
	p.put("db", nil)
	if results, err := run.Disown(t.Context(), p.names("db", "bd")); err == nil || !strings.Contains(err.Error(), `"bd" matches no`) {
		t.Errorf("Disown gave %+v, %v", results, err)
	}
	results, err := run.Release(t.Context(), p.names("never-made", "bd"))
	if err != nil || len(results) != 2 || results[0].Outcome != core.AlreadyGone || results[1].Outcome != "unmatched" {
		t.Errorf("Release gave %+v, %v", results, err)
	}
	if receipts, err := p.open(core.ModeSweep).Receipts(t.Context(), core.ReceiptQuery{Name: "bd"}); err != nil || len(receipts) > 0 {
		t.Errorf("the typo has the receipts %+v (%v)", receipts, err)
	}
	if err := run.Track(t.Context(), core.Selection{Backend: "process", Names: []string{fmt.Sprint(os.Getpid())}}); !errors.Is(err, core.ErrInvalid) {
		t.Errorf("tracking a pid gave %v", err)
	}
	p.close(run)
	p.expect()
}

func TestWhatATreeCreatesUnderATrackedNameBeforeItIsKilledIsRemoved(t *testing.T) {
	t.Parallel()
	p, trees := newPlace(t), newPlace(t)
	run, err := p.openWith(func(o *core.Options) {
		withTrees(o)
		o.Progress = p.afterRemoving("tree", "db", nil)
	}).Begin(t.Context(), core.BeginOptions{Backends: []core.Target{core.Target("process:" + trees.folder())}})
	rig.Check(t, err)
	rig.Check(t, run.Track(t.Context(), p.names("db")))
	trees.put("tree", run.Labels())
	trees.faults(filebackend.Faults{Delay: 50 * time.Millisecond})
	_, err = run.Abort(t.Context())
	rig.Check(t, err)
	p.expect()
	p.awaitEmptyLedger()
}
