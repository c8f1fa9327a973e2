package backup

import (
	"crypto/rand"
	"os"
	"path/filepath"

	"golang.org/x/sys/windows"
)

// namelessFile has a name on Windows, until its last handle is closed.
func namelessFile() (*os.File, error) {
	return os.OpenFile(filepath.Join(os.TempDir(), "reaper-will-"+rand.Text()), os.O_RDWR|os.O_CREATE|os.O_EXCL|windows.O_FILE_FLAG_DELETE_ON_CLOSE, 0o600)
}
