// Package reserve keeps some room in the cache folder, so that a run can be reaped when the disk is full.
package reserve

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
)

// The room comes in pieces, since whatever has filled the disk may take what is freed.
const (
	pieces    = 32
	pieceSize = 16 << 10
)

// Reserve is the folder of pieces.
type Reserve string

// In returns the reserve of a cache folder.
func In(cacheDir string) Reserve { return Reserve(filepath.Join(cacheDir, "reaper", "reserve")) }

func (r Reserve) piece(i int) string { return filepath.Join(string(r), strconv.Itoa(i)) }

// Fill makes the pieces that are missing. On a disk with too little room it takes only half of that.
func (r Reserve) Fill() {
	if info, err := os.Lstat(r.piece(pieces - 1)); err == nil && info.Size() == pieceSize || os.MkdirAll(string(r), 0o700) != nil {
		return
	}
	var made []string
	for i := range pieces {
		if info, err := os.Lstat(r.piece(i)); err == nil && info.Size() == pieceSize {
			continue
		}
		made = append(made, r.piece(i))
		var noise [pieceSize]byte
		_, _ = rand.Read(noise[:]) // Zeros would take no room on a disk that compresses.
		if os.WriteFile(r.piece(i), noise[:], 0o600) != nil {
			for _, path := range made[max(0, min(i/2-(i+1-len(made)), len(made)-1)):] {
				_ = os.Remove(path)
			}
			return
		}
	}
}

// Spend calls write, and again with one more piece freed for as long as the disk is full.
func (r Reserve) Spend(write func() error) error { return r.spend(os.Remove, write) }

// SpendOn is Spend for a write that goes over the file at path. It moves the piece there, so that
// nothing else can take the room.
func (r Reserve) SpendOn(path string, write func() error) error {
	return r.spend(func(piece string) error { return os.Rename(piece, path) }, write)
}

func (r Reserve) spend(take func(piece string) error, write func() error) error {
	err := write()
	for i := pieces - 1; i >= 0 && IsFull(err); i-- {
		switch takeErr := take(r.piece(i)); {
		case errors.Is(takeErr, fs.ErrNotExist):
			if os.Remove(r.piece(i)) != nil { // It may be the folder that is missing, for want of room.
				continue
			}
		case takeErr != nil:
			_ = os.Remove(r.piece(i))
		}
		err = write()
	}
	return err
}

// IsFull reports whether a write has failed for lack of room.
func IsFull(err error) bool {
	if runtime.GOOS == "windows" {
		const handleDiskFull, diskFull = syscall.Errno(39), syscall.Errno(112)
		return errors.Is(err, handleDiskFull) || errors.Is(err, diskFull)
	}
	// By its words, since it may be those of a plugin that could not make its socket.
	return err != nil && (strings.Contains(err.Error(), syscall.ENOSPC.Error()) || errors.Is(err, syscall.EDQUOT))
}
