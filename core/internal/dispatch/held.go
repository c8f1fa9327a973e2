package dispatch

import (
	"errors"
	"io"
	"maps"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"syscall"

	"github.com/reaper/reaper/internal/scratch"
	"github.com/reaper/reaper/internal/trust"
)

// Held is plugins that are kept open, so that an upgrade or an uninstall cannot take them from a run
// that has begun. One whose file has gone is run from a copy.
type Held struct {
	mu     sync.Mutex
	files  map[string]*os.File
	copies *scratch.Dir
}

// Hold opens the plugins that are installed now. On Windows that would make an upgrade fail.
func (c Catalog) Hold() {
	if runtime.GOOS == "windows" {
		return
	}
	held, files := c.Held, map[string]*os.File{}
	c.Held = nil
	for _, backend := range c.Backends() {
		if path, _ := c.Find(backend); path != "" && trust.Program(path) == nil {
			if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
				files[backend], _ = os.Open(path)
			}
		}
	}
	maps.DeleteFunc(files, func(_ string, file *os.File) bool { return file == nil })
	held.Adopt(files)
}

// Adopt holds plugins, by backend, that are open already.
func (h *Held) Adopt(files map[string]*os.File) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.files = files
}

// Files returns what is held, by backend.
func (h *Held) Files() map[string]*os.File {
	if h == nil {
		return nil
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.files
}

func (h *Held) copyOf(backend string) (_ string, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.copies == nil {
		if h.copies, err = scratch.New(); err != nil {
			return "", err
		}
	}
	path := filepath.Join(h.copies.Path, pluginPrefix+backend)
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	syscall.ForkLock.RLock() // A child that had it open for writing would keep it from being run.
	defer syscall.ForkLock.RUnlock()
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o700)
	if err != nil {
		return "", err
	}
	_, err = io.Copy(file, io.NewSectionReader(h.files[backend], 0, math.MaxInt64))
	if err = errors.Join(err, file.Close()); err != nil {
		_ = os.Remove(path)
	}
	return path, err
}

// Close lets go of the plugins, and removes their copies.
func (h *Held) Close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, file := range h.files {
		_ = file.Close()
	}
	if h.copies != nil {
		h.copies.Remove()
	}
	h.files, h.copies = nil, nil
}
