package core

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/internal/contain"
	"github.com/reaper/reaper/internal/pump"
	"github.com/reaper/reaper/sdk"
)

// treePatience is the most that a ledger in trouble delays the end of a tree.
const treePatience = 2 * time.Second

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
		var stays bool
		stays, endErr = c.endTree(name, cause)
		finish()
		if stays && cause != nil {
			c.result = cause // The first process may run on, and has the streams.
			return
		}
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
	spec := contain.Spec{Name: name, Labels: r.Labels(), Grace: c.Grace, Spare: c.Spare, Helper: e.options.Program}
	if c.Foreground {
		spec.Placement = contain.SharedGroup
	}
	if !e.isOff() {
		spec.CacheDir, spec.Recorded = e.options.CacheDir, r.copyNow
		if _, err := r.enlist(ctx, contain.Backend, ledger.Entry{Kind: sdk.Sandbox, Name: name}); err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
	}
	var err error
	if c.tree, err = contain.Start(spec, command); err != nil {
		r.forgetTree(name)
		return cmp.Or(r.checkOpen(ctx), err) // Whoever ends the run takes the record of a tree that is starting.
	}
	c.streams.handedOver()
	return nil
}

// awaitEnd returns why the tree must be ended early, or nil when its first process has exited.
func (c *Cmd) awaitEnd(life context.Context) error {
	r := c.run
	// Whoever ended the run while the tree was starting may have looked for it too soon.
	if err := r.checkOpen(life); err != nil {
		return err
	}
	select {
	case <-c.tree.Exited():
		if status, _ := c.tree.Status(); contain.ExitCode(status) != 0 {
			r.rereadDeadline()
		}
		return r.pastDue() // The watchdog keeps the deadline too, and may have been first.
	case <-r.Done():
		return r.Err()
	case <-life.Done():
		return context.Cause(life)
	}
}

func (c *Cmd) endTree(name string, cause error) (stays bool, err error) {
	end := sync.OnceValue(func() error { return c.tree.End(context.Background()) })
	if stays = !c.tree.IsEmpty() && c.run.judgeTree(name, func() { _ = end() }) != ""; !stays {
		err = end()
	}
	if c.noteExit(cause); stays {
		c.run.forgetTree(name)
		return true, nil
	}
	if err != nil {
		c.run.unsettle()
		return false, fmt.Errorf("cannot end process tree %q: %w", name, err)
	}
	if programs := c.tree.Unfinished(); len(programs) > 0 {
		c.run.engine.options.Logger.Warn("the grace period ended programs that were still at work, so output may be missing",
			"programs", strings.Join(programs, ", "), "grace", c.Grace)
	}
	// Above 128, a shell tells of a child that was killed.
	if status, err := c.tree.Status(); c.tree.WasCutShort() || err != nil || contain.ExitCode(status) > 128 {
		c.run.unsettle()
	}
	if c.run.engine.isOff() { // There is no record to read them from.
		ref := sdk.Ref{Kind: sdk.Sandbox, Name: name}
		c.run.noteLeftovers(contain.Backend, []ResourceResult{{Ref: ref, Outcome: Removed, Tree: &ledger.Tree{Killed: c.tree.Killed()}}})
	}
	c.run.forgetTree(name)
	return false, nil
}

// judgeTree calls end, unless the tree was disowned or another run has it too: then it returns why
// it stays. With no answer from the ledger it does neither, and the tree is its starter's to end.
func (r *Run) judgeTree(name string, end func()) (stays ledger.Reason) {
	e := r.engine
	if e.isOff() {
		return ""
	}
	ctx, cancel := context.WithTimeout(context.Background(), treePatience)
	defer cancel()
	conn, err := e.open(ctx, contain.Backend, "")
	if err == nil {
		stays, err = e.sweeper.EndTree(ctx, r.ID(), conn, name, end)
	}
	if err != nil {
		e.options.Logger.Debug("the ledger cannot say whether a process tree is to stay", "run", r.ID(), "name", name, "error", err)
	}
	return stays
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
		var results []ResourceResult
		results, err = e.sweeper.ForgetTree(ctx, r.ID(), conn, name, r.Brief().Exit)
		r.noteLeftovers(contain.Backend, results)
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
