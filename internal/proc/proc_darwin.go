package proc

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

func checkRunning(pid int) error {
	const zombie = 5 // SZOMB in sys/proc.h
	if errors.Is(unix.Kill(pid, 0), unix.ESRCH) {
		return ErrGone
	}
	// gopsutil would run ps for this.
	if info, err := unix.SysctlKinfoProc("kern.proc.pid", pid); err == nil && info.Proc.P_stat == zombie {
		return fmt.Errorf("%w: it is a zombie", ErrGone)
	}
	return nil
}

func bootID() string {
	id, _ := unix.Sysctl("kern.bootsessionuuid")
	return id
}
