package proc

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// tick is USER_HZ, which is 100 on every architecture that Go supports.
const tick = 10 * time.Millisecond

// Stat is the part of /proc/PID/stat that reaper uses.
type Stat struct {
	State         byte
	Parent, Group int
	Threads       int
	Start         uint64
	// CPU includes that of the children that it has waited for.
	CPU time.Duration
	// ForkedOnly means that it has not called exec.
	ForkedOnly bool
	// Exiting means that its only thread is on its way out, and may have closed its files.
	Exiting bool
}

// Runnable reports a thread that is running, or waits for a processor or a disk.
func (s Stat) Runnable() bool { return s.State == 'R' || s.State == 'D' }

// AnyThreadRunnable is Runnable for a whole process.
func AnyThreadRunnable(pid int) bool {
	folder := strconv.Itoa(pid) + "/task/"
	threads, _ := os.ReadDir("/proc/" + folder)
	return slices.ContainsFunc(threads, func(thread os.DirEntry) bool {
		stat, _ := readStat(folder + thread.Name())
		return stat.Runnable()
	})
}

// Ended reports a zombie. A leader that has exited ahead of its other threads is not one.
func (s Stat) Ended() bool { return (s.State == 'Z' || s.State == 'X') && s.Threads <= 1 }

// ReadStat reads a process's status, a zombie's too, or fails with ErrGone.
func ReadStat(pid int) (Stat, error) {
	err := errors.New("/proc shows another PID namespace")
	if procIsOurs() {
		var stat Stat
		if stat, err = readStat(strconv.Itoa(pid)); err == nil {
			return stat, nil
		}
	}
	// With hidepid, another user's process is missing from /proc too. Signal 0 tells them apart.
	if pid > 0 && errors.Is(unix.Kill(pid, 0), unix.ESRCH) {
		return Stat{}, ErrGone
	}
	return Stat{}, fmt.Errorf("cannot read process %d: %w", pid, err)
}

var procIsOurs = sync.OnceValue(func() bool {
	link, _ := os.Readlink("/proc/self")
	return link == strconv.Itoa(os.Getpid())
})

func readStat(name string) (Stat, error) {
	fd, err := unix.Open("/proc/"+name+"/stat", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return Stat{}, err
	}
	defer func() { _ = unix.Close(fd) }()
	var line [1024]byte
	n, err := unix.Read(fd, line[:])
	if err != nil {
		return Stat{}, err
	}
	return parseStat(line[:n])
}

func parseStat(line []byte) (Stat, error) {
	// The command's name comes first, and may hold spaces and brackets.
	fields := strings.Fields(string(line[bytes.LastIndexByte(line, ')')+1:]))
	if len(fields) < 20 {
		return Stat{}, errors.New("its stat line is too short")
	}
	stat := Stat{State: fields[0][0]}
	var errs [4]error
	stat.Parent, errs[0] = strconv.Atoi(fields[1])
	stat.Group, errs[1] = strconv.Atoi(fields[2])
	stat.Threads, errs[2] = strconv.Atoi(fields[17])
	stat.Start, errs[3] = strconv.ParseUint(fields[19], 10, 64)
	const forkedOnly, exiting = 0x40, 0x4 // PF_FORKNOEXEC and PF_EXITING
	flags, _ := strconv.ParseUint(fields[6], 10, 64)
	stat.ForkedOnly, stat.Exiting = flags&forkedOnly != 0, flags&exiting != 0 && stat.Threads <= 1
	for _, field := range fields[11:15] {
		ticks, _ := strconv.Atoi(field)
		stat.CPU += time.Duration(ticks) * tick
	}
	return stat, errors.Join(errs[:]...)
}

func startOf(pid int) (uint64, error) {
	stat, err := ReadStat(pid)
	if err == nil && stat.Ended() {
		return 0, fmt.Errorf("%w: it is a zombie", ErrGone)
	}
	return stat.Start, err
}

func ownStart() (uint64, error) {
	stat, err := readStat("self")
	if err != nil {
		return 0, fmt.Errorf("cannot read /proc/self/stat (is /proc mounted?): %w", err)
	}
	return stat.Start, nil
}

func bootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return string(bytes.TrimSpace(id))
}

func namespace() string {
	pids, _ := os.Readlink("/proc/self/ns/pid")
	clock, _ := os.Readlink("/proc/self/ns/time")
	return pids + clock
}

// wallTime avoids gopsutil, whose start times are truncated twice and so up to 2 s early.
func wallTime(start uint64) time.Time { return BootTime().Add(time.Duration(start) * tick) }

// BootTime returns when the machine started, by the wall clock as it is set now.
func BootTime() time.Time {
	var up unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &up) // Fails only before Linux 2.6.39.
	return time.Now().Add(-time.Duration(up.Nano())).Round(0)
}
