//go:build unix

package flock

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

func openToLock(path string) (*os.File, error) {
	f, err := open(path, unix.O_RDWR|unix.O_CREAT)
	if errors.Is(err, unix.EISDIR) {
		return open(path, unix.O_RDONLY)
	}
	return f, err
}

func openToProbe(path string) (*os.File, error) { return open(path, unix.O_RDONLY|unix.O_NONBLOCK) }

// open bypasses os.OpenFile, whose attempt to register with the poller doubles a probe's cost.
func open(path string, flags int) (*os.File, error) {
	for {
		fd, err := unix.Open(path, flags|unix.O_CLOEXEC, 0o600)
		if err == nil {
			return os.NewFile(uintptr(fd), path), nil
		}
		if !errors.Is(err, unix.EINTR) {
			return nil, &fs.PathError{Op: "open", Path: path, Err: err}
		}
	}
}

func tryLock(f *os.File, exclusive bool) error {
	how := unix.LOCK_SH
	if exclusive {
		how = unix.LOCK_EX
	}
	err := unix.Flock(int(f.Fd()), how|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return ErrBusy
	}
	if err != nil {
		return &fs.PathError{Op: "lock", Path: f.Name(), Err: err}
	}
	return nil
}

func unlock(f *os.File) { _ = unix.Flock(int(f.Fd()), unix.LOCK_UN) }

func idOf(f *os.File) (FileID, error) {
	var stat unix.Stat_t
	err := unix.Fstat(int(f.Fd()), &stat)
	return FileID(max(stat.Ino, 1)), err
}

// Remove deletes the file and releases the lock.
func (l *Lock) Remove() {
	_ = os.Remove(l.File.Name())
	l.Release()
}
