package core

import (
	"debug/buildinfo"
	"os/exec"
	"path/filepath"

	"github.com/reaper/reaper/internal/trust"
)

const commandPackage = "github.com/reaper/reaper/cmd/reaper"

// findProgram returns the real path of the reaper command, or nothing if none is installed.
func findProgram(named string) (string, error) {
	if named != "" {
		path, err := locate(named)
		if err != nil {
			return "", invalid("Options.Program is not the reaper command: %w", err)
		}
		return path, nil
	}
	path, err := locate("reaper")
	if err != nil || trust.Program(path) != nil {
		return "", nil
	}
	// Other programs go by that name too.
	if build, err := buildinfo.ReadFile(path); err != nil || build.Path != commandPackage {
		return "", nil
	}
	return path, nil
}

func locate(command string) (string, error) {
	path, err := exec.LookPath(command)
	if err == nil {
		path, err = filepath.Abs(path)
	}
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}
