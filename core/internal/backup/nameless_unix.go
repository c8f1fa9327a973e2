//go:build unix && !linux

package backup

import "os"

func namelessFile() (*os.File, error) {
	file, err := os.CreateTemp("", "reaper-will")
	if err == nil {
		_ = os.Remove(file.Name())
	}
	return file, err
}
