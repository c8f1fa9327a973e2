// Package durable makes changes to a folder outlast a power cut.
package durable

import (
	"errors"
	"os"
	"runtime"
	"syscall"
)

// SyncFolder writes a folder's entries to disk. It passes over a system that cannot sync folders,
// and keeps their entries by other means, as NTFS does.
func SyncFolder(dir string) error {
	if runtime.GOOS == "windows" {
		return nil
	}
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer folder.Close()
	if err := folder.Sync(); !errors.Is(err, syscall.EINVAL) && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	return nil
}
