package contain

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/windows"

	"github.com/reaper/reaper/sdk"
)

// A job needs no keeper and no mark.
func prepare(*record)  {}
func keep()            {}
func ownDepth() uint64 { return 0 }

// DeclareWrapper changes nothing, since a job holds its orphans.
func DeclareWrapper() {}

// Windows does not show what another process has open.
func pipeAt(uintptr) pipeID { return 0 }

// start puts the first process in the job before it runs. Windows ends the job when its last handle
// is closed, and so when the starter dies.
func (t *Tree) start(spec Spec, command Command) error {
	_ = t.held.Close() // An open record could not be removed.
	job, err := createJob(t.record.ID)
	if err != nil {
		return fmt.Errorf("cannot make a Job Object: %w", err)
	}
	t.held = os.NewFile(uintptr(job), "job")
	cmd := command.marked(t.record)
	cmd.Env = withWayOut(cmd.Env, t.record)
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_SUSPENDED}
	if spec.Placement != SharedGroup {
		cmd.SysProcAttr.CreationFlags |= windows.CREATE_NEW_PROCESS_GROUP
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	if err := admit(job, cmd.Process.Pid, spec.Placement == ownSession); err != nil {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		return fmt.Errorf("cannot put the command in a Job Object: %w", err)
	}
	t.pid, t.process = cmd.Process.Pid, cmd.Process
	go t.watch(cmd)
	return nil
}

// Signal ends the first process for KILL and TERM. Windows has no other signals.
func (t *Tree) Signal(sig syscall.Signal) error {
	if sig == syscall.SIGTERM {
		sig = syscall.SIGKILL
	}
	if err := t.process.Signal(sig); !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	return nil
}

// SignalGroup is Signal on Windows.
func (t *Tree) SignalGroup(sig syscall.Signal) error { return t.Signal(sig) }

func end(ctx context.Context, r *record, starter firsthand) (unfinished []string, err error) {
	job, err := openJob(r.ID)
	if errors.Is(err, windows.ERROR_FILE_NOT_FOUND) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("cannot open its Job Object: %w", err)
	}
	defer func() { _ = windows.CloseHandle(job) }()
	if !starter.rootSeen.IsZero() {
		if err := awaitIdle(ctx, job, r.Grace); err != nil {
			return nil, err
		}
	}
	left, _ := membersOf(job) // Only a report depends on it.
	r.noteEnded(left)
	return nil, terminate(ctx, job)
}

// awaitIdle waits while the job as a whole computes, reads or writes.
func awaitIdle(ctx context.Context, job windows.Handle, grace time.Duration) error {
	var before accounts
	began := time.Now()
	for workedAt := began; time.Since(began) < grace && time.Since(workedAt) < lull; {
		now, err := accountsOf(job)
		if err != nil || now.active == 0 {
			return err
		}
		if now != before {
			before, workedAt = now, time.Now()
		}
		if err := pause(ctx, workedAt); err != nil {
			return err
		}
	}
	return nil
}

func terminate(ctx context.Context, job windows.Handle) error {
	for began := time.Now(); time.Since(began) < killPatience; {
		if now, err := accountsOf(job); err != nil || now.active == 0 {
			return err
		}
		if err := windows.TerminateJobObject(job, 128+uint32(syscall.SIGKILL)); err != nil {
			return fmt.Errorf("cannot end its Job Object: %w", err)
		}
		if err := pause(ctx, began); err != nil {
			return err
		}
	}
	return sdk.Retry(fmt.Errorf("it is not empty %s after it was terminated", killPatience), 0)
}

func running(r *record) bool {
	job, err := openJob(r.ID)
	if err != nil {
		return !errors.Is(err, windows.ERROR_FILE_NOT_FOUND)
	}
	defer func() { _ = windows.CloseHandle(job) }()
	now, err := accountsOf(job)
	return now.active > 0 || err != nil
}

func killDetached(child *os.Process) error { return child.Kill() }

func notes() []string {
	return []string{
		"containment: Job Object, ended with no TERM",
		"can escape: what a service starts on the tree's behalf (WMI, Task Scheduler, WSL)",
	}
}
