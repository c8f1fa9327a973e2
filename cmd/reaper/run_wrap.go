package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/internal/contain"
	"github.com/reaper/reaper/internal/relay"
	"github.com/reaper/reaper/internal/subcommand"
)

const (
	statusTimedOut   = 124
	statusOwnFailure = 125
)

// wrap stands between the caller and the command. Until the command starts, and once it is gone, a
// signal ends reaper itself, and the watchdog does the rest.
func (r runRequest) wrap(ctx context.Context, s *session, args []string) error {
	if os.Getpid() == 1 {
		status, err := relay.ActAsInit()
		if err != nil {
			return err
		}
		return exitError{status: contain.ExitCode(status)}
	}
	contain.DeclareWrapper()
	if err := r.closing.prepare(); err != nil {
		return err
	}
	if err := lookFor(args[0]); err != nil && !errors.Is(err, exec.ErrDot) {
		return startFailure(args[0], err)
	}
	life, stop, err := r.lifetime(ctx)
	if err != nil {
		return err
	}
	defer stop(nil)
	r.Command = args
	timed, cancel := r.withDeadline(life)
	defer cancel()
	if !r.closing.quiet {
		s.options.Resumed = sayResumed
	}
	run, err := r.enter(timed, s)
	if err != nil {
		return setUpFailure(cmp.Or(context.Cause(timed), err))
	}
	if r.join != nil { // A run of its own keeps the deadline, which `reaper extend` may move.
		life = timed
	}
	foreground := relay.OnTerminal()
	signals := relay.Catch(foreground)
	cmd, err := r.start(life, run, args, foreground)
	if err != nil {
		signals.Stop()
		return startFailure(args[0], err)
	}
	gone := make(chan struct{})
	go func() {
		defer close(gone)
		err = cmd.Wait()
	}()
	if r.killAfter > 0 {
		go r.endIfCancelled(life, signals, stop)
	}
	signals.Forward(cmd, gone)
	signals.Stop()

	closeRun := run.Close
	if signals.Caught() {
		run.Fail()
		closeRun = run.Abort
	}
	s.progress.start()
	_, closeErr := closeRun(ctx)
	closeErr = errors.Join(closeErr, s.close())
	left := newLeakReport(run.ID(), run.Brief(), run.Leftovers(), cmd.PID())
	left.Command = subcommand.Of(args) // A run that was joined has its own.
	result := r.closing.tell(left, fmt.Sprintf("that %q left", left.Command), exitFor(err, closeErr))
	if exit, failed := errors.AsType[*core.ExitError](err); failed && exit.Signal == syscall.SIGINT && closeErr == nil {
		signals.DieIfInterrupted()
	}
	return result
}

// lookFor tells a file on PATH that may not be run from one that is not there, as LookPath does not.
func lookFor(name string) error {
	_, err := exec.LookPath(name)
	if errors.Is(err, exec.ErrNotFound) {
		for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
			if info, err := os.Stat(filepath.Join(dir, name)); err == nil && info.Mode().IsRegular() {
				return &exec.Error{Name: name, Err: os.ErrPermission}
			}
		}
	}
	return err
}

// enter begins or joins the run, and puts its backends to work.
func (r runRequest) enter(ctx context.Context, s *session) (run *core.Run, err error) {
	s.children = 1 + len(r.Backends)
	engine, err := s.open(ctx)
	if err != nil {
		return nil, err
	}
	if r.join != nil {
		run, err = engine.Join(ctx, *r.join)
	} else {
		options := r.BeginOptions
		options.Backends = append([]core.Target{contain.Backend}, r.Backends...) // It saves a write to the ledger.
		options.Grace = cmp.Or(r.grace, core.NoGrace)
		run, err = engine.Begin(ctx, options)
	}
	if err != nil {
		return nil, err
	}
	for _, backend := range r.Backends {
		if r.noCapture {
			err = run.AddBackend(ctx, backend)
		} else if err = run.Capture(ctx, backend, r.kinds...); errors.Is(err, errors.ErrUnsupported) {
			s.options.Logger.Info("this backend cannot capture, so only labels and `reaper track` count", "backend", backend)
			err = nil
		}
		if err != nil {
			return nil, err
		}
	}
	return run, nil
}

func (r runRequest) start(ctx context.Context, run *core.Run, args []string, foreground bool) (*core.Cmd, error) {
	cmd := run.Command(ctx, args[0], args[1:]...)
	if errors.Is(cmd.Err, exec.ErrDot) {
		cmd.Err = nil // The user's own PATH names this folder.
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.Foreground = os.Stdin, os.Stdout, os.Stderr, foreground
	cmd.Grace, cmd.Spare, cmd.Main = r.grace, r.spare, true
	cmd.IdleTimeout, cmd.DonePattern, cmd.DoneTimeout = r.idleTimeout, r.donePattern, r.doneTimeout
	err := cmd.Start()
	// As shells do with a script that has no #! line.
	if errors.Is(err, syscall.ENOEXEC) && isText(cmd.Path) {
		return r.start(ctx, run, append([]string{"/bin/sh", "--", cmd.Path}, args[1:]...), foreground)
	}
	return cmd, err
}

func isText(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	head, err := io.ReadAll(io.LimitReader(file, 256))
	return err == nil && bytes.IndexByte(head, 0) < 0
}

func setUpFailure(err error) error {
	if errors.Is(err, core.ErrPastDue) {
		return exitFor(err, nil)
	}
	return err
}

func startFailure(name string, err error) error {
	status := contain.StartFailureCode(err)
	if status == 0 {
		return setUpFailure(err)
	}
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err) // The wrappers only repeat the name.
	}
	return exitError{status, fmt.Errorf("cannot run %q: %w", name, err)}
}

// exitFor turns how the command and the cleanup ended into a status, and what there is to say.
func exitFor(err, closeErr error) error {
	exit, failed := errors.AsType[*core.ExitError](err)
	switch {
	case errors.Is(err, core.ErrPastDue):
		return exitError{statusTimedOut, errors.Join(errors.New("the deadline has passed"), closeErr)}
	case errors.Is(err, core.ErrIdle):
		return exitError{statusTimedOut, errors.Join(err, closeErr)}
	case failed && errors.Is(err, core.ErrEnded):
		return exitError{exit.Code, errors.Join(err, closeErr)}
	case failed:
		return exitError{exit.Code, closeErr}
	case errors.As(err, new(ledger.Cause)), errors.Is(err, syscall.EPIPE):
		return closeErr
	}
	return errors.Join(err, closeErr)
}
