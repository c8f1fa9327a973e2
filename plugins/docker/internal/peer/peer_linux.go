package peer

import (
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

func credentials(fd int) (Process, error) {
	found, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil {
		return Process{}, err
	}
	return Process{int(found.Pid), int(found.Uid)}, nil
}

func userOf(pid int) (int, error) {
	var stat unix.Stat_t
	err := unix.Stat("/proc/"+strconv.Itoa(pid), &stat)
	return int(stat.Uid), err
}

// SharesLoopback reports whether the process has this one's loopback, as one in a container does not.
func (p Process) SharesLoopback() bool {
	ours, _ := os.Readlink("/proc/self/ns/net")
	theirs, _ := os.Readlink("/proc/" + strconv.Itoa(p.PID) + "/ns/net")
	return p.PID > 0 && theirs == ours
}
