package core_test

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/shirou/gopsutil/v3/process"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/internal/test/filebackend"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/sdk"
)

func TestTheWatchdogIsNotItsOwnersChild(t *testing.T) {
	t.Parallel()
	p := newPlace(t)
	o := p.startOwner(core.ModeOn)
	o.do("begin", "track db")
	p.put("db", nil)
	all, err := process.Processes()
	rig.Check(t, err)
	for _, other := range all {
		if parent, _ := other.Ppid(); int(parent) == o.cmd.Process.Pid {
			_ = other.Kill() // As `taskkill /T` does.
		}
	}
	o.kill()
	p.awaitEmptyLedger()
	p.expect()
}

func TestTheWatchdogInheritsACopyOfAWipedRun(t *testing.T) {
	t.Parallel()
	p := newPlace(t)
	o := p.startOwner(core.ModeOn)
	o.do("begin", "track db", "keep kept")
	p.put("db", nil)
	p.put("kept", nil)
	_ = os.RemoveAll(p.cache()) // Windows keeps the lock, which is open.
	o.kill()
	rig.Eventually(t, "it is reaped", func() bool { return !p.folder().Has("db") })
	p.awaitEmptyLedger()
	p.expect("kept")
}

func TestAnOwnerWorksOnInAWipedCacheFolder(t *testing.T) {
	t.Parallel()
	p := newPlace(t)
	run := p.begin(core.BeginOptions{})
	p.put("labelled", run.Labels())
	for _, name := range []string{"first", "second"} {
		_ = os.RemoveAll(p.cache())
		rig.Check(t, run.Track(t.Context(), p.names(name)))
	}
	p.put("second", nil)
	p.close(run)
	p.expect()
}

func TestAWipeBringsBackNoNameThatWasReleased(t *testing.T) {
	t.Parallel()
	p := newPlace(t)
	run := p.begin(core.BeginOptions{}, "db")
	p.put("db", nil)
	// A disown is copied before it returns, and with it all that came earlier.
	copyByDisowning := func(name string) {
		p.put(name, run.Labels())
		_, err := run.Disown(t.Context(), p.names(name))
		rig.Check(t, err)
	}
	copyByDisowning("before")
	_, err := run.Release(t.Context(), p.names("db"))
	rig.Check(t, err)
	copyByDisowning("after")
	_ = os.RemoveAll(p.cache())
	p.put("db", nil) // A stranger's.
	p.close(run)
	p.expect("after", "before", "db")
}

type wordy struct{ sdk.Backend }

func (wordy) RemoveByName(context.Context, sdk.Ref) error {
	return errors.New(strings.Repeat("é", 3<<20))
}

func TestAHugeErrorIsCutShortInAReceipt(t *testing.T) {
	t.Parallel()
	p := newPlace(t)
	options := p.options(core.ModeSweep)
	options.Backends = map[string]sdk.Opener{"files": func(ctx context.Context, request sdk.OpenRequest) (sdk.Backend, sdk.Description, error) {
		backend, description, err := filebackend.Open(ctx, request)
		return wordy{backend}, description, err
	}}
	engine, err := core.Open(t.Context(), options)
	rig.Check(t, err)
	defer engine.Close(t.Context())
	run, err := engine.Begin(t.Context(), core.BeginOptions{})
	rig.Check(t, err)
	rig.Check(t, run.Track(t.Context(), p.names("db")))
	p.put("db", nil)
	_, closeErr := run.Close(t.Context())
	receipts, err := engine.Receipts(t.Context(), core.ReceiptQuery{Name: "db"})
	rig.Check(t, err)
	if len(receipts) != 1 || closeErr == nil || len(closeErr.Error()) > 4<<10 {
		t.Fatalf("got %d receipts, and %.100v", len(receipts), closeErr)
	}
	if detail := receipts[0].Detail; len(detail) > 4<<10 || !strings.HasPrefix(detail, "éé") || !strings.HasSuffix(detail, "more bytes)") {
		t.Errorf("the receipt has %d bytes: %.100s", len(detail), detail)
	}
}

func TestAShortRunWithNoNamesOpensItsBackendOnce(t *testing.T) {
	t.Parallel()
	p := newPlace(t)
	// Until the machine has been quick enough for a run to be short.
	rig.Eventually(t, "a run has closed on its first connection", func() bool {
		before := p.folder().Calls("open", "")
		run := p.begin(core.BeginOptions{})
		p.put("labelled", run.Labels())
		p.close(run)
		p.expect()
		return p.folder().Calls("open", "") == before+1
	})
}
