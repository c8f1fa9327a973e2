package contain

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"

	"github.com/reaper/reaper/internal/proc"
)

// A tree's job lets nothing break away, since Git Bash would ask to at every start. But a new process
// joins the jobs of its parent, and may be given any parent. So a detached one becomes a child of the
// outermost tree's starter.

// outsideVariable holds that starter's pid and start time.
const outsideVariable = "REAPER_TREES_OUTSIDE"

// withWayOut returns the environment of a tree's first process.
func withWayOut(env []string, r *record) []string {
	outside := os.Getenv(outsideVariable)
	if outside == "" || os.Getenv(markerVariable) == "" {
		outside = fmt.Sprint(r.Starter.PID, " ", r.Starter.Start)
	}
	return append(env, outsideVariable+"="+outside)
}

func openOutsideParent() (windows.Handle, error) {
	var id proc.Identity
	if _, err := fmt.Sscan(os.Getenv(outsideVariable), &id.PID, &id.Start); err != nil || os.Getenv(markerVariable) == "" {
		return 0, errors.New("this process is in no tree")
	}
	parent, err := windows.OpenProcess(windows.PROCESS_CREATE_PROCESS|windows.PROCESS_DUP_HANDLE, false, uint32(id.PID))
	if err != nil {
		return 0, err
	}
	// The handle keeps the pid from passing to another after this check.
	if err := id.Check(); err != nil {
		_ = windows.CloseHandle(parent)
		return 0, err
	}
	return parent, nil
}

// Detach starts cmd outside every tree, on a hidden console of its own. With none at all, each of
// its children would open a window.
func Detach(cmd *exec.Cmd) error {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.CreationFlags |= windows.CREATE_NO_WINDOW | windows.CREATE_NEW_PROCESS_GROUP
	if parent, err := openOutsideParent(); err == nil {
		defer func() { _ = windows.CloseHandle(parent) }()
		cmd.SysProcAttr.ParentProcess = syscall.Handle(parent)
	} else if mayBreakAway() {
		cmd.SysProcAttr.CreationFlags |= windows.CREATE_BREAKAWAY_FROM_JOB
	}
	cmd.Env = Unmarked(cmd.Environ())
	return cmd.Start()
}

// mayBreakAway reports whether this process is in a job that lets its children leave. In one that
// does not, asking to leave would fail the start.
func mayBreakAway() bool {
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	err := windows.QueryInformationJobObject(0, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)), nil)
	return err == nil && limits.BasicLimitInformation.LimitFlags&windows.JOB_OBJECT_LIMIT_BREAKAWAY_OK != 0
}
