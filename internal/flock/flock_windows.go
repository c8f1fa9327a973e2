package flock

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/windows"

	"github.com/reaper/reaper/internal/sharing"
)

// lockedByte lies far past any content, because Windows refuses reads of a locked range.
func lockedByte() *windows.Overlapped { return &windows.Overlapped{OffsetHigh: 1 << 30} }

func openToLock(path string) (*os.File, error) {
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if errors.Is(err, windows.ERROR_SHARING_VIOLATION) || errors.Is(err, windows.ERROR_DELETE_PENDING) {
		return nil, ErrBusy // The last holder is removing it.
	}
	return f, err
}

func openToProbe(path string) (*os.File, error) { return os.Open(path) }

func tryLock(f *os.File, exclusive bool) error {
	flags := uint32(windows.LOCKFILE_FAIL_IMMEDIATELY)
	if exclusive {
		flags |= windows.LOCKFILE_EXCLUSIVE_LOCK
	}
	err := windows.LockFileEx(windows.Handle(f.Fd()), flags, 0, 1, 0, lockedByte())
	if errors.Is(err, windows.ERROR_LOCK_VIOLATION) {
		return ErrBusy
	}
	if err != nil {
		return &fs.PathError{Op: "lock", Path: f.Name(), Err: err}
	}
	return nil
}

func unlock(f *os.File) { _ = windows.UnlockFileEx(windows.Handle(f.Fd()), 0, 1, 0, lockedByte()) }

// idOf is constant: an open file cannot be replaced on Windows.
func idOf(*os.File) (FileID, error) { return 1, nil }

// Remove releases the lock and deletes the file, unless the next holder has it open by then.
func (l *Lock) Remove() {
	l.Release()
	// A probe, too, has it open for a moment.
	_ = sharing.Retry(func() error {
		err := os.Remove(l.File.Name())
		if err != nil {
			if held, _, _ := Probe(l.File.Name()); held {
				return nil
			}
		}
		return err
	})
}
