package proc

import (
	"encoding/binary"
	"strings"

	"golang.org/x/sys/unix"
)

// ProfileOf reads a process's profile, but for its folder, which takes cgo.
func ProfileOf(pid int) (p Profile) {
	if info, err := unix.SysctlKinfoProc("kern.proc.pid", pid); err == nil {
		p.Parent = int(info.Eproc.Ppid)
	}
	// The count of arguments comes first, then the file, padding, the arguments and the environment.
	const countSize = 4
	if all, _ := unix.SysctlRaw("kern.procargs2", pid); len(all) > countSize {
		words := strings.FieldsFunc(string(all[countSize:]), func(r rune) bool { return r == 0 })
		end := min(1+int(binary.NativeEndian.Uint32(all)), len(words))
		p.Args, p.Env = words[min(1, end):end], words[end:]
	}
	return p
}
