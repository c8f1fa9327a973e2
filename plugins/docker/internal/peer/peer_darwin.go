package peer

import "golang.org/x/sys/unix"

func credentials(fd int) (Process, error) {
	user, err := unix.GetsockoptXucred(fd, unix.SOL_LOCAL, unix.LOCAL_PEERCRED)
	if err != nil {
		return Process{}, err
	}
	pid, _ := unix.GetsockoptInt(fd, unix.SOL_LOCAL, unix.LOCAL_PEERPID) // It fails once the peer has closed.
	return Process{max(pid, 0), int(user.Uid)}, nil
}

func userOf(pid int) (int, error) {
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return 0, err
	}
	return int(info.Eproc.Ucred.Uid), nil
}

// SharesLoopback reports whether the process has this one's loopback.
func (p Process) SharesLoopback() bool { return p.PID > 0 }
