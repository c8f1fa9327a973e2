//go:build unix

package trust

import (
	"fmt"
	"io/fs"
	"os"
	"syscall"
)

// Info refuses a file or folder that another user owns, root aside, or that anyone may write. A
// sticky folder passes, since others cannot replace what is in it.
func Info(path string, info fs.FileInfo) error {
	if stat, ok := info.Sys().(*syscall.Stat_t); ok && stat.Uid != 0 && int(stat.Uid) != os.Geteuid() {
		return fmt.Errorf("%w: %s belongs to user %d; run reaper as that user, or chown it", ErrUntrusted, path, stat.Uid)
	}
	sticky := info.IsDir() && info.Mode()&fs.ModeSticky != 0
	if info.Mode().Perm()&0o002 != 0 && !sticky {
		return fmt.Errorf("%w: anyone may write %s; check it, then chmod o-w it", ErrUntrusted, path)
	}
	return nil
}
