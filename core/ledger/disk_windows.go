package ledger

import (
	"os"

	"github.com/reaper/reaper/internal/sharing"
)

func openFile(path string, flags int) (file *os.File, err error) {
	err = sharing.Retry(func() error {
		file, err = os.OpenFile(path, flags, 0o600)
		return err
	})
	return file, err
}
