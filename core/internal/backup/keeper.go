package backup

import (
	"context"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/reaper/reaper/core/internal/bell"
	"github.com/reaper/reaper/core/internal/mirror"
	"github.com/reaper/reaper/core/internal/reserve"
	"github.com/reaper/reaper/core/ledger"
)

// Looks come quickly after a change, and then ever more slowly.
const (
	firstLook   = 10 * time.Millisecond
	slowestLook = 4 * time.Second
)

// Keeper keeps the copies of one process's runs. That of a store with no files here keeps none.
type Keeper struct {
	store    ledger.Store
	cacheDir string
	host     string
	logger   hclog.Logger
	// files is the Keeper's own view of the runs' files, in which nothing is put back as it is missed.
	files  *ledger.Files
	shared bool
	// Simulated means that there is no other process, to ring or to be halfway through a wipe.
	Simulated bool

	mu   sync.Mutex
	runs map[ledger.RunID]*kept
	// will is nil until a watchdog needs it.
	will *will
}

// Watcher is told what a Keeper finds out, from a goroutine of the Keeper's.
type Watcher struct {
	// Restored follows each time that the files are put back.
	Restored func()
	// News, if set, follows each change. It makes the run one that is not put back once it has ended:
	// without a lock of its owner's, it may be forgotten by then.
	News func()
}

type kept struct {
	rung           chan struct{}
	ended, dropped atomic.Bool
	catchUp        func()

	mu                        sync.Mutex
	copy                      *copied
	restored, failing, unread bool
}

// New returns the Keeper for a store, which from then on finds the runs that are kept.
func New(store ledger.Store, cacheDir, host string, logger hclog.Logger) *Keeper {
	k := &Keeper{store: store, cacheDir: cacheDir, host: host, logger: logger, runs: map[ledger.RunID]*kept{}}
	switch store := store.(type) {
	case mirror.Store:
		k.files, k.shared = ledger.NewFiles(store.Dir), true
		store.Files.OnMissing(k.PutBack)
	case interface{ OnMissing(func(ledger.RunID) bool) }:
		k.files = ledger.NewFiles(cacheDir)
		store.OnMissing(k.PutBack)
	}
	return k
}

// Keep copies a run now and whenever it changes, until stop is called, which takes a last look.
func (k *Keeper) Keep(id ledger.RunID, w Watcher) (stop func()) {
	r := &kept{rung: make(chan struct{}, 1)}
	var stopListening func()
	r.catchUp, stopListening = bell.Listen(id, !k.Simulated, func(tone bell.Tone) {
		if tone == bell.Ended && w.News != nil {
			r.ended.Store(true)
		}
		if tone == bell.Dropped {
			r.dropped.Store(true)
		}
		r.ring()
	}, func() { k.Copy(id) })
	k.mu.Lock()
	k.runs[id] = r
	k.mu.Unlock()
	k.Copy(id)
	stopping := make(chan struct{})
	var looking sync.WaitGroup
	looking.Go(func() { k.look(id, r, w, stopping) })
	return func() {
		close(stopping)
		looking.Wait()
		k.PutBack(id)
		stopListening()
		k.mu.Lock()
		delete(k.runs, id)
		k.will.set(id, nil)
		k.mu.Unlock()
		k.tell(id, r, w)
	}
}

func (r *kept) ring() {
	select {
	case r.rung <- struct{}{}:
	default:
	}
}

func (k *Keeper) look(id ledger.RunID, r *kept, w Watcher, stopping <-chan struct{}) {
	for pause := firstLook; ; pause = min(4*pause, slowestLook) {
		rung := false
		select {
		case <-stopping:
			return
		case <-r.rung:
			rung = true
		case <-time.After(pause):
		}
		began := time.Now()
		changed := k.Copy(id)
		took := time.Since(began)
		if k.tell(id, r, w) {
			took = 0 // That was the wait for the wipe to end, and no work.
		}
		if !changed && !rung {
			continue
		}
		if pause = firstLook; w.News != nil {
			w.News()
		}
		// A run that is written to all the time is copied for a tenth of it.
		select {
		case <-stopping:
			return
		case <-time.After(10 * took):
		}
	}
}

func (k *Keeper) find(id ledger.RunID) *kept {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.runs[id]
}

// Copy brings the copy of a run up to date, and reports whether its files had changed.
func (k *Keeper) Copy(id ledger.RunID) bool {
	r := k.find(id)
	if r == nil || k.files == nil {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	dropped := r.dropped.Swap(false)
	if r.copy != nil && !dropped && !r.copy.isStale() {
		return false
	}
	if k.putBackKept(r); r.failing || r.ended.Load() {
		return false
	}
	now, err := k.take(id, r.copy, dropped)
	if err != nil {
		// It keeps the last copy, since this may be the start of a wipe.
		news := !r.unread
		r.unread = true
		return news
	}
	r.copy, r.unread = now, false
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.runs[id] == r {
		k.will.set(id, now)
	}
	return true
}

// PutBack reports whether a run that is kept had been wiped, and is there again.
func (k *Keeper) PutBack(id ledger.RunID) bool {
	r := k.find(id)
	if r == nil {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	// Another goroutine may have been first.
	if k.putBackKept(r) {
		r.ring()
	}
	return r.copy != nil && !r.failing
}

func (k *Keeper) putBackKept(r *kept) bool {
	if r.copy == nil {
		return false
	}
	k.sitOutWipe(r.copy)
	if r.catchUp(); r.ended.Load() {
		return false
	}
	restored, err := k.putBack(r.copy)
	if err != nil && !r.failing {
		k.logger.Error("the run's ledger was lost, and cannot be put back", "run", r.copy.Run, "error", err)
	}
	r.failing, r.restored = err != nil, r.restored || restored
	return restored
}

// tell comes later than the putting back, whose caller may hold the run's write lock.
func (k *Keeper) tell(id ledger.RunID, r *kept, w Watcher) (restored bool) {
	r.mu.Lock()
	restored = r.restored
	r.restored = false
	r.mu.Unlock()
	if restored {
		w.Restored()
		k.report(id)
	}
	return restored
}

func (k *Keeper) report(id ledger.RunID) {
	const detail = "the run's ledger was lost with the cache folder, and has been put back from memory"
	k.logger.Warn(detail, "run", id, "folder", k.cacheDir)
	reserve.In(k.cacheDir).Fill()
	receipt := ledger.Receipt{Time: time.Now().UTC(), Host: k.host, Run: id, Outcome: ledger.Recorded, Reason: ledger.LedgerLost, Detail: detail}
	_ = k.store.WriteReceipts(context.Background(), []ledger.Receipt{receipt}) // The log has said it.
}

// Will returns a file with no name that holds the latest copies, for a watchdog to inherit. It is nil
// if none can be made.
func (k *Keeper) Will() *os.File {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.will == nil {
		if k.will = newWill(); k.will == nil {
			return nil
		}
	}
	return k.will.file
}

// Execute puts back the wiped runs of an owner that has left its will.
func (k *Keeper) Execute(will *os.File) {
	if k.files == nil {
		return
	}
	for _, c := range readWill(will) {
		if k.isWiped(c) {
			k.removeDrafts(c)
		}
		if k.putBackKept(&kept{copy: c, catchUp: func() {}}) {
			k.report(c.Run)
		}
	}
}

// Close lets go of the will.
func (k *Keeper) Close() {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.will != nil {
		_ = k.will.file.Close()
	}
}
