package msb

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/reaper/reaper/internal/trust"
)

// findProgram prefers the msb that made the sandboxes, since another version may migrate its state.
func findProgram(recorded, cacheDir string) (string, error) {
	var candidates []string
	if filepath.IsAbs(recorded) {
		candidates = append(candidates, recorded)
	}
	candidates = append(candidates, os.Getenv("MSB_PATH"), "msb")
	for _, candidate := range append(candidates, installedByRightsize(cacheDir)...) {
		path, err := exec.LookPath(candidate)
		if err != nil {
			continue
		}
		if path, err = filepath.Abs(path); err != nil {
			return "", err
		}
		return path, trust.Program(path)
	}
	places := "on PATH or under " + filepath.Join(cacheDir, "msb")
	if recorded != "" {
		places = fmt.Sprintf("at %q, %s", recorded, places)
	}
	return "", fmt.Errorf("there is no msb program %s; install microsandbox, or set MSB_PATH", places)
}

// installedByRightsize lists the places of its downloads, newest version first.
func installedByRightsize(cacheDir string) []string {
	if cacheDir == "" {
		return nil
	}
	versions, _ := os.ReadDir(filepath.Join(cacheDir, "msb"))
	slices.SortFunc(versions, func(a, b os.DirEntry) int { return slices.Compare(numbers(b.Name()), numbers(a.Name())) })
	var paths []string
	for _, version := range versions {
		paths = append(paths, filepath.Join(cacheDir, "msb", version.Name(), "bin", "msb"))
	}
	return paths
}

func numbers(version string) []int {
	var major, minor, patch int
	_, _ = fmt.Sscanf(version, "%d.%d.%d", &major, &minor, &patch)
	return []int{major, minor, patch}
}
