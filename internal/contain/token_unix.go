//go:build unix

package contain

import (
	"io"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// macOS hides the environment of its own programs, such as /bin/sh, but not their open files. So
// there a mark is also a token: a file that is open at a known descriptor and a telling offset. It
// lasts through fork, exec and a rewritten title, until a process closes what it has inherited.
type token struct {
	descriptor int
	offset     int64
}

// leastOffset is past the end of any program.
const leastOffset = 1 << 40

// detachedToken marks a detached process. Those of trees come above it, which is clear of what
// scripts use, and within the 256 descriptors that macOS allows by default.
var detachedToken = token{descriptor: 99, offset: leastOffset - 0x5eaf}

func (r *record) token() token {
	random, _ := strconv.ParseInt(r.ID[:10], 16, 64)
	return token{descriptor: r.Descriptor, offset: leastOffset + random}
}

func (t token) heldBy(pid int) bool {
	return t.descriptor != 0 && fileOffset(pid, t.descriptor) == t.offset
}

// open returns nil if there can be no token. Any file would do for one.
func (t token) open() *os.File {
	self, _ := os.Executable()
	file, err := os.Open(self)
	if err != nil {
		return nil
	}
	if _, err := file.Seek(t.offset, io.SeekStart); err != nil {
		_ = file.Close()
		return nil
	}
	return file
}

// withFile returns a command's extra files with one at a descriptor. A nil file is closed in the child.
func withFile(extra []*os.File, descriptor int, file *os.File) []*os.File {
	extra = append(slices.Clone(extra), make([]*os.File, max(descriptor-2-len(extra), 0))...)
	extra[descriptor-3] = file
	return extra
}

// withToken picks a descriptor for a tree's token, and returns the extra files that give a command
// the token with all that it would have inherited. The caller closes those that were opened.
func withToken(r *record, named []*os.File) (extra, opened []*os.File) {
	inherited := inheritableFiles()
	r.Descriptor = max(detachedToken.descriptor+1, len(named)+3)
	for slices.Contains(inherited, r.Descriptor) {
		r.Descriptor++
	}
	file := r.token().open()
	if file == nil {
		r.Descriptor = 0
		return named, nil
	}
	extra, opened = withFile(named, r.Descriptor, file), []*os.File{file}
	for _, fd := range inherited {
		if fd < len(named)+3 || fd > r.Descriptor || fd == detachedToken.descriptor && detachedToken.heldBy(os.Getpid()) {
			continue
		}
		if copied, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0); err == nil {
			extra[fd-3] = os.NewFile(uintptr(copied), "inherited")
			opened = append(opened, extra[fd-3])
		}
	}
	return extra, opened
}

func closeAll(files ...*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}
