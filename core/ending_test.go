package core_test

import (
	"path/filepath"
	"runtime"
	"testing"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/internal/flock"
)

// In another PID namespace, a free lock is proof of death.
func TestARunThatNobodyRefersToKeepsItsLock(t *testing.T) {
	t.Parallel()
	p := newPlace(t)
	o := p.startOwner(core.ModeSweep)
	o.do("begin", "track db", "drop")
	locks, err := filepath.Glob(filepath.Join(p.cache(), "owners", "*.lock"))
	if err != nil || len(locks) != 1 {
		t.Fatalf("got %q, %v", locks, err)
	}
	if held, _, err := flock.Probe(locks[0]); !held {
		t.Errorf("the lock of a live owner is free (%v)", err)
	}
}

// collectGarbage gives background work time to let go of what it refers to, and finalizers to run.
func collectGarbage() {
	for range 20 {
		finalized := make(chan struct{})
		runtime.SetFinalizer(new([64]byte), func(*[64]byte) { close(finalized) })
		runtime.GC()
		<-finalized
	}
}
