package headroom

import (
	"path"
	"strconv"
	"strings"
	"syscall"
)

// tasksLeft counts this process's own threads as left. It reads with plain system calls, to start no more.
func tasksLeft(enough int) (left int, limit string) {
	left = enough
	if n := leftToUser(enough); n < left {
		left, limit = n, "`ulimit -u`"
	}
	for line := range strings.Lines(read("/proc/self/cgroup")) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) != 3 || fields[1] != "" && fields[1] != "pids" {
			continue
		}
		// In a container the path may be the host's, and the limit at the top.
		for group, more := path.Clean("/"+fields[2]), true; more; group, more = path.Dir(group), group != "/" {
			dir := path.Join("/sys/fs/cgroup", fields[1], group)
			if most, limited := number(read(dir + "/pids.max")); limited {
				used, _ := number(read(dir + "/pids.current"))
				if n := most - used + threadsOf(read("/proc/self/status")); n < left {
					left, limit = n, dir+"/pids.max"
				}
			}
		}
	}
	return left, limit
}

func leftToUser(enough int) int {
	const rlimitNproc = 6
	var limit syscall.Rlimit
	if syscall.Getuid() == 0 || syscall.Getrlimit(rlimitNproc, &limit) != nil || limit.Cur > 1<<30 {
		return enough
	}
	// The user has no more tasks than the machine, which is quick to ask.
	_, total, _ := strings.Cut(read("/proc/loadavg"), "/")
	if all, known := number(total); known && int(limit.Cur)-all >= enough {
		return enough
	}
	left, user := int(limit.Cur), "\nUid:\t"+strconv.Itoa(syscall.Getuid())+"\t"
	for _, name := range list("/proc") {
		if pid, isProcess := number(name); isProcess && pid != syscall.Getpid() {
			if status := read("/proc/" + name + "/status"); strings.Contains(status, user) {
				left -= threadsOf(status)
			}
		}
	}
	return left
}

func threadsOf(status string) int {
	_, rest, _ := strings.Cut(status, "\nThreads:")
	threads, _ := number(rest)
	return threads
}

// number reads the first word of some text.
func number(text string) (int, bool) {
	for word := range strings.FieldsSeq(text) {
		n, err := strconv.Atoi(word)
		return n, err == nil
	}
	return 0, false
}

func read(path string) string {
	fd, err := syscall.Open(path, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return ""
	}
	defer func() { _ = syscall.Close(fd) }()
	var text [4096]byte
	n, _ := syscall.Read(fd, text[:])
	return string(text[:max(n, 0)])
}

func list(dir string) (names []string) {
	fd, err := syscall.Open(dir, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer func() { _ = syscall.Close(fd) }()
	var entries [8192]byte
	for n, _ := syscall.ReadDirent(fd, entries[:]); n > 0; n, _ = syscall.ReadDirent(fd, entries[:]) {
		_, _, names = syscall.ParseDirent(entries[:n], -1, names)
	}
	return names
}
