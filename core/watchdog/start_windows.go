package watchdog

import (
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/windows"

	"github.com/reaper/reaper/internal/contain"
)

// startOrphan starts cmd as the child of a process that never runs, and is ended at once, so that no
// walk down from this process finds it. It takes that parent's place outside the jobs, too.
func startOrphan(cmd *exec.Cmd, _ bool, heirlooms Heirlooms) (orphan, error) {
	standIn := exec.Command(cmd.Path, "version")
	standIn.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_SUSPENDED}
	if err := contain.Detach(standIn); err != nil {
		return orphan{}, err
	}
	defer func() { _, _ = standIn.Process.Kill(), standIn.Wait() }()
	parent, err := windows.OpenProcess(windows.PROCESS_CREATE_PROCESS|windows.PROCESS_DUP_HANDLE, false, uint32(standIn.Process.Pid))
	if err != nil {
		return orphan{}, os.NewSyscallError("OpenProcess", err)
	}
	defer func() { _ = windows.CloseHandle(parent) }()
	cmd.SysProcAttr = &syscall.SysProcAttr{ParentProcess: syscall.Handle(parent)}
	var will windows.Handle
	if heirlooms.Will != nil && windows.DuplicateHandle(windows.CurrentProcess(), windows.Handle(heirlooms.Will.Fd()), parent, &will, 0, true, windows.DUPLICATE_SAME_ACCESS) == nil {
		cmd.SysProcAttr.AdditionalInheritedHandles = []syscall.Handle{syscall.Handle(will)}
		cmd.Env = append(cmd.Env, heirloomPlaces{Will: uintptr(will)}.variable())
	}
	cmd.SysProcAttr.CreationFlags = windows.CREATE_NO_WINDOW | windows.CREATE_NEW_PROCESS_GROUP
	cmd.Env = contain.Unmarked(cmd.Env)
	if err := cmd.Start(); err != nil {
		return orphan{}, err
	}
	go func() { _ = cmd.Wait() }() // What went wrong is in its log.
	return orphan{kill: func() { _ = cmd.Process.Kill() }}, nil
}

func inherit(handle uintptr) *os.File { return os.NewFile(handle, "heirloom") }
