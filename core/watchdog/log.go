package watchdog

import (
	"os"
	"path/filepath"
	"syscall"

	"github.com/hashicorp/go-hclog"

	"github.com/reaper/reaper/core/ledger"
)

// maxLogSize bounds the log, and the one before it.
const maxLogSize = 1 << 20

// NewLogger returns the logger of a watchdog, which has no output of its own.
func NewLogger(cacheDir string) hclog.Logger {
	return hclog.New(&hclog.LoggerOptions{Name: "watchdog", Level: hclog.Warn, Output: logFile(cacheDir)}).
		With("pid", os.Getpid())
}

// logFile is the log in a cache folder. It is opened for each line, since every watchdog shares it and most write nothing.
type logFile string

func (l logFile) Write(line []byte) (int, error) {
	if err := ledger.NewFiles(string(l)).Check(); err != nil {
		return 0, err
	}
	path := filepath.Join(string(l), "reaper", "watchdog.log")
	// Whichever of these fails, opening the file tells.
	_ = os.Mkdir(filepath.Dir(path), 0o700)
	if info, err := os.Stat(path); err == nil && info.Size() > maxLogSize {
		_ = os.Rename(path, path+".1")
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE|syscall.O_NONBLOCK, 0o600)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	return file.Write(line)
}
