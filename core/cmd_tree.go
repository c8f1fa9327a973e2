package core

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/internal/contain"
	"github.com/reaper/reaper/internal/pump"
	"github.com/reaper/reaper/sdk"
)

// errFinished ends a command that has done its work and hangs.
var errFinished = errors.New("the command has finished")

// launch starts the tree, and the goroutine that sees it to its end.
func (c *Cmd) launch() error {
	life, stop := context.WithCancelCause(c.ctx)
	gone := make(chan struct{})
	var endErr error
	// First, so that a Close which races with the start waits for it.
	leave, err := c.run.onClose(func(ctx context.Context) error {
		stop(c.run.closedErr())
		select {
		case <-gone:
			return endErr
		case <-ctx.Done():
			return ctx.Err()
		}
	})
	if err != nil {
		stop(nil)
		return err
	}
	finish := func() {
		stop(nil)
		close(gone)
		leave()
	}
	name, activity := treeName(c.Path), c.activity()
	if err := c.startTree(life, name, activity); err != nil {
		finish()
		return err
	}
	c.done = make(chan struct{})
	if activity != nil {
		go func() { stop(c.awaitSilence(life, activity)) }()
	}
	go func() {
		defer close(c.done)
		cause := c.awaitEnd(life)
		endErr = c.endTree(name)
		finish()
		c.result = c.outcome(cause, endErr, c.streams.finish())
	}()
	return nil
}

// treeName starts with the program's name, for those who read `reaper ls`.
func treeName(path string) string {
	name := fmt.Sprintf("%.40s-%s", filepath.Base(path), randomHex())
	if ledger.CheckName(name) != nil {
		return "tree-" + randomHex()
	}
	return name
}

func (c *Cmd) startTree(ctx context.Context, name string, activity *pump.Activity) error {
	r, e := c.run, c.run.engine
	command := contain.Command{
		Path: c.Path, Args: c.Args, Dir: c.Dir, ExtraFiles: c.ExtraFiles,
		Env: r.Environ((&exec.Cmd{Env: c.Env, Dir: c.Dir}).Environ()),
	}
	if len(command.Args) == 0 {
		command.Args = []string{c.Path}
	}
	if err := c.connect(&command, activity); err != nil {
		return err
	}
	spec := contain.Spec{Name: name, Labels: r.Labels(), Grace: c.Grace, Helper: e.options.Program}
	if c.Foreground {
		spec.Placement = contain.SharedGroup
	}
	if !e.isOff() {
		spec.CacheDir = e.options.CacheDir
		if _, err := r.enlist(ctx, contain.Backend, ledger.Entry{Kind: sdk.Sandbox, Name: name}); err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
	}
	var err error
	if c.tree, err = contain.Start(spec, command); err != nil {
		r.forgetTree(name)
		return err
	}
	c.streams.handedOver()
	return nil
}

// awaitEnd returns why the tree must be ended early, or nil when its first process has exited.
func (c *Cmd) awaitEnd(life context.Context) error {
	r := c.run
	// Whoever ended the run while the tree was starting may have looked for it too soon.
	if !r.engine.isOff() {
		if stored, err := r.engine.sweeper.Store.Get(life, r.ID()); errors.Is(err, ErrNotFound) || err == nil && stored.Ended != nil {
			return cmp.Or(r.pastDue(), fmt.Errorf("run %s %w", r.ID(), ErrEnded))
		}
	}
	select {
	case <-c.tree.Exited():
		return r.pastDue() // The watchdog keeps the deadline too, and may have been first.
	case <-r.Done():
		return r.Err()
	case <-life.Done():
		return context.Cause(life)
	}
}

func (r *Run) pastDue() error {
	if deadline := r.stored.Deadline; deadline.IsZero() || time.Now().Before(deadline) {
		return nil
	}
	return r.pastDueErr()
}

func (c *Cmd) endTree(name string) error {
	if err := c.tree.End(context.Background()); err != nil {
		c.run.unsettle()
		return fmt.Errorf("cannot end process tree %q: %w", name, err)
	}
	// Above 128, a shell tells of a child that was killed.
	if status, err := c.tree.Status(); c.tree.WasCutShort() || err != nil || contain.ExitCode(status) > 128 {
		c.run.unsettle()
	}
	c.run.forgetTree(name)
	return nil
}

// forgetTree takes an empty tree off the ledger. If that fails, the run's end does it.
func (r *Run) forgetTree(name string) {
	e := r.engine
	if e.isOff() || !r.joined && r.isEnding() {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), e.options.CallTimeout)
	defer cancel()
	conn, err := e.open(ctx, contain.Backend, "")
	if err == nil {
		_, err = e.sweeper.Release(ctx, r.ID(), conn, sdk.Sandbox, []string{name})
	}
	if errors.Is(err, ErrNotFound) {
		_, err = e.sweeper.RemoveUnrecorded(ctx, conn, sdk.Sandbox, []string{name})
	}
	if err != nil {
		e.options.Logger.Debug("an empty process tree stays listed", "run", r.ID(), "name", name, "error", err)
	}
}

func (r *Run) isEnding() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.closing || r.Err() != nil
}

func (c *Cmd) outcome(cause, endErr, copyErr error) error {
	if endErr != nil {
		return errors.Join(cause, endErr) // The first process may be there still.
	}
	if errors.Is(cause, errFinished) {
		return copyErr
	}
	status, err := c.tree.Status()
	if code := contain.ExitCode(status); err == nil && code != 0 {
		exit := &ExitError{Code: code}
		if err = exit; status.Signaled() {
			exit.Signal = status.Signal()
		}
	}
	if cause != nil && err != nil {
		return fmt.Errorf("%w (%w)", cause, err)
	}
	return cmp.Or(cause, err, copyErr)
}

// activity returns nil where the output need not be watched, and so can go straight to its files.
func (c *Cmd) activity() *pump.Activity {
	if c.IdleTimeout == 0 && c.DonePattern == nil {
		return nil
	}
	return pump.NewActivity(c.DonePattern)
}

func (c *Cmd) awaitSilence(ctx context.Context, activity *pump.Activity) error {
	matched, err := activity.AwaitSilence(ctx, c.IdleTimeout, cmp.Or(c.DoneTimeout, DefaultDoneTimeout))
	switch {
	case err != nil:
		return err
	case matched:
		return errFinished
	}
	return fmt.Errorf("%w: it wrote nothing for %s", ErrIdle, c.IdleTimeout)
}
