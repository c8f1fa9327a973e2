//go:build unix

package contain

import (
	"os"
	"os/exec"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/reaper/reaper/internal/proc"
)

func (p Placement) attributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: p == OwnGroup, Setsid: p == ownSession}
}

// startChild makes the first process a child of this one.
func (t *Tree) startChild(command Command, attributes *syscall.SysProcAttr) error {
	cmd := command.marked(t.record)
	cmd.SysProcAttr = attributes
	if err := cmd.Start(); err != nil {
		return err
	}
	t.pid = cmd.Process.Pid
	t.record.Root = identifyChild(t.pid)
	go t.watch(cmd)
	return nil
}

// identifyChild also works on a child that has exited, as long as it has not been waited for.
func identifyChild(pid int) proc.Identity {
	child, err := lookUp(pid)
	if err != nil {
		return proc.Identity{}
	}
	id, _ := proc.Self()
	id.PID, id.Start = pid, child.start
	return id
}

// Signal signals the first process.
func (t *Tree) Signal(sig syscall.Signal) error { return idOf(t.record.Root).signal(sig) }

// SignalGroup signals the first process and the group that it leads, as a terminal would.
func (t *Tree) SignalGroup(sig syscall.Signal) error {
	root := idOf(t.record.Root)
	table, err := processTable()
	if err != nil || !root.runs() {
		return err
	}
	err = root.signal(sig)
	for _, p := range table {
		if p.group == root.pid && p.pid != root.pid {
			_ = p.signal(sig)
		}
	}
	return err
}

// Detach starts cmd in its own session and outside every tree. It inherits only the files that cmd
// names.
func Detach(cmd *exec.Cmd) error {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Setsid, cmd.SysProcAttr.Setpgid = true, false
	cmd.Env = Unmarked(cmd.Environ())
	named := cmd.ExtraFiles
	defer func() { cmd.ExtraFiles = named }()
	cmd.ExtraFiles = named[:len(named):len(named)]
	for _, fd := range inheritableFiles() {
		for len(cmd.ExtraFiles)+3 <= fd {
			cmd.ExtraFiles = append(cmd.ExtraFiles, nil) // A nil file is closed in the child.
		}
	}
	return startOutside(cmd)
}

// inheritableFiles returns the descriptors above the standard three that a child would inherit.
func inheritableFiles() []int {
	dir, err := os.Open(descriptorFolder)
	if err != nil {
		return nil
	}
	defer dir.Close()
	// On macOS, ReadDir would stat each, and stop at a kqueue, whose stat fails.
	names, _ := dir.Readdirnames(0)
	var fds []int
	for _, name := range names {
		fd, _ := strconv.Atoi(name)
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && fd > 2 && flags&unix.FD_CLOEXEC == 0 {
			fds = append(fds, fd)
		}
	}
	return fds
}

// killDetached kills a detached child, and the process group that it leads.
func killDetached(child *os.Process) error {
	table, _ := processTable()
	// It fails once the child has been waited for, so until here the group's id was the child's.
	if err := child.Kill(); err != nil {
		return err
	}
	for _, p := range table {
		if p.group == child.Pid {
			_ = p.signal(syscall.SIGKILL)
		}
	}
	return nil
}
