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
func Path(path string) error { return check(path, func(string) bool { return false }) }

// check passes over the exempt folders, and the files in them.
func check(path string, exempt func(folder string) bool) error {
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	var checked []string
	if !exempt(filepath.Dir(target)) {
		checked = []string{target, filepath.Dir(target)}
	}
	if !exempt(filepath.Dir(path)) {
		checked = append(checked, filepath.Dir(path))
	}
	for _, p := range checked {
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
