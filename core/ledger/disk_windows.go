package ledger

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/windows"
)

func openFile(path string, flags int) (file *os.File, err error) {
	err = whileShared(func() error {
		file, err = os.OpenFile(path, flags, 0o600)
		return err
	})
	return file, err
}

// syncFolder does nothing: NTFS journals a folder's entries itself.
func syncFolder(string) error { return nil }

// whileShared repeats a change that Windows refuses while a reader has the file open.
func whileShared(change func() error) error {
	for pause := time.Millisecond; ; pause *= 2 {
		err := change()
		busy := errors.Is(err, windows.ERROR_SHARING_VIOLATION) || errors.Is(err, windows.ERROR_ACCESS_DENIED)
		if !busy || pause > time.Second {
			return err
		}
		time.Sleep(pause)
	}
}
