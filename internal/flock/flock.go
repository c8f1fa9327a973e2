// Package flock provides file locks that the kernel releases when their holder dies.
package flock

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/reaper/reaper/internal/sleep"
)

// ErrBusy means that someone else holds the lock.
var ErrBusy = errors.New("locked by another process")

// Lock is a held, exclusive lock. Keep it reachable: the garbage collector would release it.
type Lock struct {
	File *os.File
}

// Try takes the lock at path, creating the file, or fails with ErrBusy.
func Try(path string) (*Lock, error) {
	for {
		f, err := openToLock(path)
		if err != nil {
			return nil, err
		}
		if err := tryLock(f, true); err != nil {
			_ = f.Close()
			return nil, err
		}
		lock := &Lock{File: f}
		// The last holder may have removed the file between our open and our lock.
		current, err := lock.isCurrent()
		if current {
			return lock, nil
		}
		lock.Release()
		if err != nil {
			return nil, err
		}
	}
}

// Acquire waits for the lock at path.
func Acquire(ctx context.Context, path string) (*Lock, error) {
	for pause := 100 * time.Microsecond; ; pause = min(2*pause, 10*time.Millisecond) {
		lock, err := Try(path)
		if !errors.Is(err, ErrBusy) {
			return lock, err
		}
		if sleep.For(ctx, pause) != nil {
			return nil, fmt.Errorf("%s is %w: %w", path, ErrBusy, ctx.Err())
		}
	}
}

func (l *Lock) isCurrent() (bool, error) {
	held, err := l.File.Stat()
	if err != nil {
		return false, err
	}
	named, err := os.Stat(l.File.Name())
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil && os.SameFile(held, named), err
}

// Release unlocks before it closes, because a child between fork and exec shares the descriptor.
func (l *Lock) Release() {
	unlock(l.File)
	_ = l.File.Close()
}

// Probe reports whether the lock at path is held, and which file it is. It never blocks, never
// creates the file, and does not make the lock look held to another probe.
func Probe(path string) (held bool, file FileID, err error) {
	f, err := openToProbe(path)
	if err != nil {
		return false, 0, err
	}
	defer (&Lock{File: f}).Release()
	if err := tryLock(f, false); err != nil {
		if errors.Is(err, ErrBusy) {
			return true, 0, nil
		}
		return false, 0, err
	}
	file, err = idOf(f)
	return false, file, err
}

// FileID tells a lock file from one that has replaced it at the same path. It is never zero.
type FileID uint64

// ID identifies the locked file.
func (l *Lock) ID() (FileID, error) { return idOf(l.File) }
