package core

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/reaper/reaper/core/internal/lease"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/core/liveness"
	"github.com/reaper/reaper/core/watchdog"
	"github.com/reaper/reaper/internal/flock"
	"github.com/reaper/reaper/internal/text"
)

// shortestLease leaves a heartbeat time to arrive.
const shortestLease = time.Second

// BeginOptions describe a new run.
type BeginOptions struct {
	// Backends are where the run's label is looked for. Track, Create and Capture add their own.
	Backends []Target
	// Deadline ends the run even if its owner lives.
	Deadline time.Time
	// Lease, or REAPER_LEASE, is how long the run outlasts its machine: in a shared ledger, and at
	// providers that enforce lifetimes. A machine that sleeps for longer loses the run.
	Lease time.Duration
	// Parent, or REAPER_RUN, is a run whose end ends this one too.
	Parent RunID
	// NoParent ignores REAPER_RUN.
	NoParent bool
}

// Begin begins a run that this process owns.
func (e *Engine) Begin(ctx context.Context, options BeginOptions) (*Run, error) {
	stored, err := e.plan(ctx, options)
	if err != nil {
		return nil, err
	}
	r := e.newRun(stored)
	if e.isOff() {
		return e.admit(r)
	}
	if stored.Owner, err = liveness.Identify(os.Getpid()); err != nil {
		return nil, err
	}
	if stored.Watchdog, err = e.guard(ctx); err != nil {
		return nil, err
	}
	if r.lock, stored.Owner.Lock, err = e.lock(ctx, stored.ID); err != nil {
		return nil, fmt.Errorf("cannot begin a run in %s: %w; name a folder that you can write with --cache-dir or %s", e.options.CacheDir, err, cacheVariable)
	}
	if err := e.store(ctx, stored); err != nil {
		r.lock.Remove()
		return nil, err
	}
	r.stopLease = lease.Keep(e.sweeper, stored, r.end)
	r.unpin = pin(r)
	if !stored.Deadline.IsZero() {
		e.wakeWatchdog()
	}
	return e.admit(r)
}

// pin keeps a run from the garbage collector, which would free its lock while the owner lives.
func pin(r *Run) (unpin func()) {
	unpinned := make(chan struct{})
	go func() {
		<-unpinned
		runtime.KeepAlive(r)
	}()
	return func() { close(unpinned) }
}

// BeginDetached begins a run that outlives this process, for Join and End. It lasts until its
// deadline or, unless ownerPID is 0, until that process dies. It needs one of the two.
func (e *Engine) BeginDetached(ctx context.Context, ownerPID int, options BeginOptions) (RunID, error) {
	if ownerPID < 0 || ownerPID == 0 && options.Deadline.IsZero() {
		return "", invalid("a run needs an owner's process id or a deadline, or it would never end")
	}
	stored, err := e.plan(ctx, options)
	if err != nil || e.isOff() {
		return stored.ID, err
	}
	if stored.Lease > 0 && e.options.Mode != ModeOn {
		return "", invalid("only a watchdog can renew this run's lease, and mode %s has none", e.options.Mode)
	}
	if ownerPID > 0 {
		if stored.Owner, err = liveness.Identify(ownerPID); err != nil {
			return "", err
		}
	}
	if err := e.store(ctx, stored); err != nil {
		return "", err
	}
	if err := e.watchDetached(ctx, stored.ID); err != nil {
		return "", errors.Join(err, e.sweeper.Store.Forget(context.WithoutCancel(ctx), stored))
	}
	return stored.ID, nil
}

// watchDetached sees to the start-up sweep, and gives a run a watchdog of its own.
func (e *Engine) watchDetached(ctx context.Context, id RunID) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.options.Mode != ModeOn {
		e.startSweep()
		return nil
	}
	handle, err := e.startWatchdog(ctx, watchdog.Config{Run: id, Sweep: e.swept == nil})
	if err == nil {
		handle.Detach()
	}
	return err
}

// Join returns a run that was begun elsewhere: id, or else REAPER_RUN. Closing it ends only the
// commands and captures that were started through it.
func (e *Engine) Join(ctx context.Context, id RunID) (*Run, error) {
	if id = cmp.Or(id, RunID(os.Getenv(runVariable))); id == "" {
		return nil, invalid("no run is named: give --run or %s, or work under `reaper run`", runVariable)
	}
	stored := ledger.Run{ID: id, Host: e.sweeper.Probe.Host}
	if !e.isOff() {
		var err error
		if stored, err = e.sweeper.Store.Get(ctx, id); errors.Is(err, ErrNotFound) {
			return nil, fmt.Errorf("%w: it has ended, or was begun with another cache folder or ledger", err)
		} else if err != nil {
			return nil, err
		}
	}
	r := e.newRun(stored)
	r.joined = true
	return e.admit(r)
}

func (e *Engine) plan(ctx context.Context, options BeginOptions) (ledger.Run, error) {
	run := ledger.Run{
		Version: ledger.FormatVersion, ID: RunID(randomHex()), Began: time.Now().UTC(), Host: e.sweeper.Probe.Host,
		Parent: options.Parent, Deadline: options.Deadline.UTC(), Lease: options.Lease,
	}
	if run.Parent == "" && !options.NoParent {
		run.Parent = RunID(os.Getenv(runVariable))
	}
	if ambient := os.Getenv(leaseVariable); run.Lease == 0 && ambient != "" {
		var err error
		if run.Lease, err = text.ParseDuration(ambient); err != nil {
			return run, invalid("%s is %q: %s", leaseVariable, ambient, err)
		}
	}
	if run.Lease != 0 && run.Lease < shortestLease {
		return run, invalid("a lease is at least %s", shortestLease)
	}
	if e.isOff() {
		run.Lease = 0 // Nothing would renew it.
		return run, nil
	}
	for _, backend := range options.Backends {
		conn, err := e.open(ctx, backend, "")
		if err == nil {
			_, _, err = run.Merge(conn.Record(run.Host))
		}
		if err != nil {
			return run, err
		}
	}
	return run, nil
}

// guard sees to the start-up sweep and the watchdog, and returns the watchdog's token.
func (e *Engine) guard(ctx context.Context) (token string, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return "", errClosed
	}
	e.startSweep()
	if e.options.Mode != ModeOn {
		return "", nil
	}
	if e.watchdog == nil || !e.watchdog.Alive() {
		handle, err := e.startWatchdog(ctx, watchdog.Config{Token: e.token})
		if err != nil {
			return "", err
		}
		if e.watchdog != nil {
			e.watchdog.Detach()
			handle.Wake() // For the deadlines that the old one was keeping.
		}
		e.watchdog = handle
	}
	return e.token, nil
}

func (e *Engine) wakeWatchdog() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.watchdog != nil {
		e.watchdog.Wake()
	}
}

func (e *Engine) lock(ctx context.Context, id RunID) (*flock.Lock, flock.FileID, error) {
	path := e.sweeper.Store.LockPath(id)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, 0, err
	}
	lock, err := flock.Acquire(ctx, path)
	if err != nil {
		return nil, 0, err
	}
	file, err := lock.ID()
	if err != nil {
		lock.Remove()
	}
	return lock, file, err
}

// store writes the run and then reads its parent, so that a parent which ends meanwhile either
// finds the child or is found to have ended.
func (e *Engine) store(ctx context.Context, run ledger.Run) error {
	store := e.sweeper.Store
	if err := store.Create(ctx, run); err != nil {
		return fmt.Errorf("cannot begin a run: %w", err)
	}
	if run.Parent == "" {
		return nil
	}
	if parent, err := store.Get(ctx, run.Parent); err == nil && parent.Flaw == nil && e.sweeper.Judge(parent).Over {
		err = fmt.Errorf("the parent run %s %w; unset %s to begin a run of its own", run.Parent, ErrEnded, runVariable)
		return errors.Join(err, store.Forget(context.WithoutCancel(ctx), run))
	}
	return nil
}

// admit makes a run one that Close will close.
func (e *Engine) admit(r *Run) (*Run, error) {
	e.mu.Lock()
	closed := e.closed
	e.runs[r] = struct{}{}
	e.mu.Unlock()
	if closed {
		_, err := r.Close(context.Background())
		return nil, errors.Join(errClosed, err)
	}
	if !r.stored.Deadline.IsZero() {
		go r.awaitDeadline()
	}
	return r, nil
}

func randomHex() string {
	var id [8]byte
	_, _ = rand.Read(id[:]) // It never fails.
	return hex.EncodeToString(id[:])
}
