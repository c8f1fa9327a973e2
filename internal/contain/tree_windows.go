package contain

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/windows"

	"github.com/reaper/reaper/sdk"
)

// A job needs no keeper and no mark.
func prepare(*record)  {}
func keep()            {}
func ownDepth() uint64 { return 0 }

// start puts the first process in the job before it runs. Windows ends the job when its last handle
// is closed, and so when the starter dies.
func (t *Tree) start(spec Spec, command Command) error {
	_ = t.held.Close() // An open record could not be removed.
	job, err := createJob(t.record.ID)
	if err != nil {
		return fmt.Errorf("cannot make a Job Object: %w", err)
	}
	t.held = os.NewFile(uintptr(job), "job")
	cmd := command.marked(t.record.ID)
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

func end(ctx context.Context, r *record, _ time.Time) error {
	job, err := openJob(r.ID)
	if errors.Is(err, windows.ERROR_FILE_NOT_FOUND) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("cannot open its Job Object: %w", err)
	}
	defer func() { _ = windows.CloseHandle(job) }()
	for began := time.Now(); time.Since(began) < killPatience; {
		if active, err := activeProcesses(job); err != nil || active == 0 {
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
	active, err := activeProcesses(job)
	return active > 0 || err != nil
}

// Detach starts cmd outside every tree, on a hidden console of its own. With none at all, each of
// its children would open a window.
func Detach(cmd *exec.Cmd) error {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.CreationFlags |= windows.CREATE_NO_WINDOW | windows.CREATE_NEW_PROCESS_GROUP
	if mayBreakAway() {
		cmd.SysProcAttr.CreationFlags |= windows.CREATE_BREAKAWAY_FROM_JOB
	}
	cmd.Env = unmarked(cmd.Environ())
	return cmd.Start()
}

func killDetached(child *os.Process) error { return child.Kill() }

func notes() []string {
	return []string{
		"containment: Job Object, ended with no grace period",
		"can escape: a process started with CREATE_BREAKAWAY_FROM_JOB; what a service starts on the tree's behalf (WMI, Task Scheduler, WSL)",
	}
}
