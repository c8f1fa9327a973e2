//go:build unix

package early

import "syscall"

func init() {
	var files syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files) == nil && files.Cur < 12 {
		_, _ = syscall.Write(2, []byte("reaper: too few open files are allowed; raise `ulimit -n`\n"))
		syscall.Exit(125)
	}
}
