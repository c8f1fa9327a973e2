package contain

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/reaper/reaper/internal/proc"
)

const descriptorFolder = "/proc/self/fd"

func procPath(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

func lookUp(pid int) (process, error) {
	stat, err := proc.ReadStat(pid)
	return process{
		processID: processID{pid: pid, start: stat.Start},
		parent:    stat.Parent, group: stat.Group,
		ended: stat.Ended(), exiting: stat.Exiting, stopped: stat.State == 'T',
	}, err
}

func processTable() ([]process, error) {
	if _, err := lookUp(os.Getpid()); err != nil {
		return nil, fmt.Errorf("cannot list processes (mount a /proc of this PID namespace): %w", err)
	}
	dir, err := os.Open("/proc")
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	names, err := dir.Readdirnames(0)
	if err != nil {
		return nil, err
	}
	table := make([]process, 0, len(names))
	for _, name := range names {
		if pid, err := strconv.Atoi(name); err == nil {
			if p, err := lookUp(pid); err == nil {
				table = append(table, p)
			}
		}
	}
	return table, nil
}

func environment(pid int) []byte {
	if asMacOS() && isSystemProgram(pid) {
		return nil
	}
	env, _ := os.ReadFile(procPath(pid, "environ"))
	return env
}

// programNames returns the name of a process's file, the one that it was started by, and the one
// that ps shows, which for a script is the script's. The kernel cuts that one short, so the
// script's is also taken from the arguments.
func programNames(pid int) []string {
	file, _ := os.Readlink(procPath(pid, "exe"))
	line, _ := os.ReadFile(procPath(pid, "cmdline"))
	comm, _ := os.ReadFile(procPath(pid, "comm"))
	args, shown := strings.Split(string(line), "\x00"), strings.TrimSuffix(string(comm), "\n")
	const longestShown = 15
	if i := slices.IndexFunc(args, func(arg string) bool { return strings.HasPrefix(filepath.Base(arg), shown) }); i >= 0 && len(shown) == longestShown {
		shown = filepath.Base(args[i])
	}
	var names []string
	for _, path := range []string{strings.TrimSuffix(file, " (deleted)"), args[0], shown} {
		if path != "" {
			names = append(names, filepath.Base(path))
		}
	}
	return names
}

// signalIfSame opens a pidfd first and checks the start time second, so the signal can only reach
// the process that was checked.
func signalIfSame(p processID, sig syscall.Signal) error {
	fd, err := unix.PidfdOpen(p.pid, 0)
	if errors.Is(err, unix.ESRCH) {
		return err
	}
	if err == nil {
		defer func() { _ = unix.Close(fd) }()
	}
	if !p.runs() {
		return unix.ESRCH
	}
	if err != nil {
		return unix.Kill(p.pid, sig) // The kernel is older than 5.3, or a sandbox forbids pidfds.
	}
	return unix.PidfdSendSignal(fd, sig, nil, 0)
}
