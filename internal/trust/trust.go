// Package trust refuses files that someone else could have written. Ledger files and plugins
// decide what is removed and executed.
package trust

import (
	"errors"
	"os"
	"path/filepath"
)

// ErrUntrusted is wrapped by every refusal.
var ErrUntrusted = errors.New("refused")

// Path checks a file, and the folders in which it could be replaced: its own, and its link's.
func Path(path string) error {
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	for _, p := range []string{target, filepath.Dir(target), filepath.Dir(path)} {
		info, err := os.Stat(p)
		if err != nil {
			return err
		}
		if err := Info(p, info); err != nil {
			return err
		}
	}
	return nil
}
