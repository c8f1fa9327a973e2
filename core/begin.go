package core

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/reaper/reaper/core/internal/lease"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/internal/flock"
)

// shortestLease leaves a heartbeat time to arrive.
const shortestLease = time.Second

// BeginOptions describe a new run.
type BeginOptions struct {
	// Name stands for the run's id: see [Engine.Find].
	Name string
	// Command is what the run is for, and by default this program's own. Only its first words are
	// stored, since the rest may be secret.
	Command []string
	// Backends are where the run's label is looked for. Track, Create and Capture add their own.
	Backends []Target
	// Deadline ends the run even if its owner lives.
	Deadline time.Time
	// Lease, or REAPER_LEASE, is how long the run outlasts its machine: in a shared ledger, and at
	// providers that enforce lifetimes. A machine that sleeps for longer loses the run.
	Lease time.Duration
	// Grace is the time that a sandbox with lasting data gets to stop in, unless it has a stop timeout
	// of its own. It is DefaultGrace, and NoGrace gives none.
	Grace time.Duration
	// KeepOnFailure, or REAPER_KEEP_ON_FAILURE, is how long the run's resources stay after a failure: see
	// [Run.Fail] and [Cmd.Main]. A deadline and the owner's death are failures too. Processes never stay.
	KeepOnFailure time.Duration
	// Linger, or REAPER_LINGER, is how long they stay however the run ends, unless that is by End. The next
	// run with the same Name on this host resumes them.
	Linger time.Duration
	// Parent, or REAPER_RUN, is a run whose end ends this one too.
	Parent RunID
	// NoParent ignores REAPER_RUN.
	NoParent bool
}

// Begin begins a run that this process owns. An engine's first run waits until what dead runs have
// left is out of its way.
func (e *Engine) Begin(ctx context.Context, options BeginOptions) (*Run, error) {
	stored, err := e.plan(ctx, options)
	if err != nil {
		return nil, err
	}
	r := e.newRun(stored)
	if e.isOff() {
		return e.admit(r)
	}
	for _, backend := range options.Backends {
		if conn, err := e.open(ctx, backend, ""); err == nil { // It is open already.
			r.expectLabelled(conn)
		}
	}
	if stored.Owner, err = e.sweeper.Probe.Identify(e.sweeper.Probe.PID()); err != nil {
		return nil, err
	}
	awaitClear := e.startSweep(stored)
	if stored.Watchdog, err = e.guard(ctx); err != nil {
		return nil, err
	}
	if r.lock, stored.Owner.Lock, err = e.lock(ctx, stored.ID); err != nil {
		return nil, fmt.Errorf("cannot begin a run in %s: %w; name a folder that you can write with --cache-dir or %s", e.options.CacheDir, err, cacheVariable)
	}
	if err := e.store(ctx, unresumed(stored)); err != nil {
		r.lock.Remove()
		return nil, err
	}
	r.owned, r.stopCopying = true, r.keepCopy()
	r.stopLease = lease.Keep(e.sweeper, stored, r.end)
	r.unpin = pin(r)
	if !stored.Deadline.IsZero() {
		e.wakeWatchdog()
	}
	awaitClear(ctx)
	if err := e.resume(ctx, &r.stored, options.Linger); err != nil {
		_, closeErr := r.Close(context.WithoutCancel(ctx))
		return nil, errors.Join(err, closeErr)
	}
	if r.stored.Keep.Longest() > 0 {
		go r.pulse()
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

// Join returns a run that was begun elsewhere: id, or else REAPER_RUN. Closing it ends only the
// commands and captures that were started through it.
func (e *Engine) Join(ctx context.Context, id RunID) (*Run, error) {
	id, err := e.resolveToJoin(ctx, cmp.Or(id, RunID(os.Getenv(runVariable))))
	if err != nil {
		return nil, err
	}
	if id == "" {
		return nil, invalid("no run is named: give --run or %s, or work under `reaper run`", runVariable)
	}
	stored := ledger.Run{ID: id, Host: e.sweeper.Probe.Host}
	if !e.isOff() {
		if err := e.checkCacheDir(); err != nil {
			return nil, err
		}
		if stored, err = e.find(ctx, id); errors.Is(err, ErrNotFound) {
			return nil, fmt.Errorf("%w: it has ended, or was begun with another cache folder or ledger", err)
		} else if err != nil {
			return nil, err
		}
		e.rewatch(ctx, stored)
	}
	r := e.newRun(stored)
	r.joined = true
	return e.admit(r)
}

func (e *Engine) plan(ctx context.Context, options BeginOptions) (ledger.Run, error) {
	run := ledger.Run{
		Version: ledger.FormatVersion, ID: ledger.NewRunID(), Began: time.Now().UTC(), Host: e.sweeper.Probe.Host,
		Parent: options.Parent, Deadline: options.Deadline.UTC(), Grace: options.Grace,
	}
	var err error
	if run.About, err = about(options.Name, options.Command); err != nil {
		return run, err
	}
	if run.Parent == "" && !options.NoParent {
		run.Parent = RunID(os.Getenv(runVariable))
	}
	if run.Parent, err = e.resolveToJoin(ctx, run.Parent); err != nil {
		return run, err
	}
	if run.Lease, err = durationOr(options.Lease, leaseVariable); err == nil {
		run.Keep, err = options.keep()
	}
	if err != nil {
		return run, err
	}
	if run.Lease != 0 && run.Lease < shortestLease {
		return run, invalid("a lease is at least %s", shortestLease)
	}
	if e.isOff() {
		run.Lease, run.Keep = 0, ledger.Keep{} // Nothing would renew the one, or end the other.
		return run, nil
	}
	if err := e.checkCacheDir(); err != nil {
		return run, fmt.Errorf("cannot begin a run: %w", err)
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

// checkCacheDir comes before any write, whichever ledger is used.
func (e *Engine) checkCacheDir() error { return ledger.NewFiles(e.options.CacheDir).Check() }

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
	if e.fillReserve(); run.Parent == "" {
		return nil
	}
	parent, err := e.find(ctx, run.Parent)
	switch {
	case errors.Is(err, ErrNotFound), err == nil && (parent.Flaw != nil || !e.sweeper.Judge(parent).Over):
		return nil
	case err == nil:
		err = fmt.Errorf("the parent run %s %w; unset %s to begin a run of its own", run.Parent, ErrEnded, runVariable)
	}
	return errors.Join(err, store.Forget(context.WithoutCancel(ctx), run))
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

func randomHex() string { return string(ledger.NewRunID()) }
