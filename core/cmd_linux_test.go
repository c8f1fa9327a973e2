package core_test

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/internal/test/rig"
)

func TestAWipeThatHasOnlyBegunEndsNoCommand(t *testing.T) {
	t.Parallel()
	p := newPlace(t)
	// The run is missing at the first look after its tree is listed, and back at the next.
	var isMissing atomic.Bool
	lookedAgain, isFound := context.WithCancel(t.Context())
	defer isFound()
	var hasMissed atomic.Bool
	engine := p.openWith(withHooks(hooked{
		beforeAdd: func(ledger.RunID) { isMissing.Store(true) },
		hides: func() bool {
			if isMissing.Swap(false) {
				hasMissed.Store(true)
				return true
			}
			if hasMissed.Load() {
				isFound()
			}
			return false
		},
	}))
	run, err := engine.Begin(t.Context(), core.BeginOptions{})
	rig.Check(t, err)
	cmd := run.Command(t.Context(), "cat")
	input, err := cmd.StdinPipe()
	rig.Check(t, err)
	rig.Check(t, cmd.Start())
	context.AfterFunc(lookedAgain, func() { _ = input.Close() })
	if err := cmd.Wait(); err != nil || !hasMissed.Load() {
		t.Errorf("the command ended with %v; the run was missed: %t", err, hasMissed.Load())
	}
	p.close(run)
}
