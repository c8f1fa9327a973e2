package contain

import (
	"bytes"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/reaper/reaper/internal/proc"
)

const (
	// mostDescriptors bounds the look at a server that has thousands.
	mostDescriptors = 256
	// largeFile is more than a script or a program's settings, which are read but are no work.
	largeFile = 256 << 10
)

func observe(pid int) activity {
	stat, err := proc.ReadStat(pid)
	if err != nil {
		return activity{}
	}
	a := activity{
		runnable: stat.Runnable() || stat.Threads > 1 && proc.AnyThreadRunnable(pid),
		subshell: stat.ForkedOnly, cpu: stat.CPU, written: uint64(numberAfter("wchar:", procPath(pid, "io"))),
	}
	folder, err := os.Open(procPath(pid, "fd"))
	if err != nil {
		return a
	}
	defer folder.Close()
	descriptors, _ := folder.Readdirnames(mostDescriptors)
	for _, fd := range descriptors {
		a.addDescriptor(pid, fd)
	}
	return a
}

func (a *activity) addDescriptor(pid int, fd string) {
	path := procPath(pid, "fd/"+fd)
	file, ok := describe(path)
	var link unix.Stat_t // Its mode says how the file was opened.
	if !ok || unix.Lstat(path, &link) != nil {
		return
	}
	kind, writes := file.Mode&unix.S_IFMT, link.Mode&unix.S_IWUSR != 0
	switch {
	case kind == unix.S_IFIFO && writes:
		a.outputs = append(a.outputs, outputPipe{id: pipeOf(file), standard: fd == "1" || fd == "2", full: isFull(path)})
	// A nameless pipe elsewhere is a child's output, or the program's own affair.
	case kind == unix.S_IFIFO && (fd == "0" || isNamed(path)):
		a.input, a.unread = pipeOf(file), unreadIn(path)
	case kind == unix.S_IFSOCK && fd == "0":
		a.input = pipeOf(file)
	case kind == unix.S_IFREG && !writes && file.Size > largeFile:
		a.position += numberAfter("pos:", procPath(pid, "fdinfo/"+fd))
	}
}

// describe does not wait for a network file system.
func describe(path string) (file unix.Statx_t, ok bool) {
	err := unix.Statx(unix.AT_FDCWD, path, unix.AT_STATX_DONT_SYNC, unix.STATX_TYPE|unix.STATX_INO|unix.STATX_SIZE, &file)
	return file, err == nil
}

func pipeOf(file unix.Statx_t) pipeID {
	return pipeID(file.Ino ^ unix.Mkdev(file.Dev_major, file.Dev_minor)<<32)
}

func isNamed(descriptor string) bool {
	target, _ := os.Readlink(descriptor)
	return filepath.IsAbs(target)
}

// pipeAt identifies what this process has open, as observe would in another.
func pipeAt(fd uintptr) pipeID {
	file, _ := describe(descriptorFolder + "/" + strconv.Itoa(int(fd)))
	return pipeOf(file)
}

func unreadIn(pipe string) (unread int) {
	borrowPipe(pipe, unix.O_RDONLY, func(fd int) { unread, _ = unix.IoctlGetInt(fd, unix.TIOCINQ) })
	return unread
}

func isFull(pipe string) (full bool) {
	borrowPipe(pipe, unix.O_WRONLY, func(fd int) { full = wouldBlock(fd) })
	return full
}

// borrowPipe opens for a moment an end that another process has open already, and so changes nothing.
func borrowPipe(path string, mode int, use func(fd int)) {
	// The descriptor may be a device's by now, and opening one can have effects.
	pinned, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer func() { _ = unix.Close(pinned) }()
	path = descriptorFolder + "/" + strconv.Itoa(pinned)
	if file, _ := describe(path); file.Mode&unix.S_IFMT != unix.S_IFIFO {
		return
	}
	if fd, err := unix.Open(path, mode|unix.O_NONBLOCK|unix.O_CLOEXEC, 0); err == nil {
		use(fd)
		_ = unix.Close(fd)
	}
}

func numberAfter(label, path string) int64 {
	content, _ := os.ReadFile(path)
	_, rest, _ := bytes.Cut(content, []byte(label))
	line, _, _ := strings.Cut(string(rest), "\n")
	number, _ := strconv.ParseInt(strings.TrimSpace(line), 10, 64)
	return number
}
