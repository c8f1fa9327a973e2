package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/spf13/pflag"

	"github.com/reaper/reaper/internal/project"
)

// keyVariables are the variables that win over a project's keys.
var keyVariables = map[string]string{"lease": "REAPER_LEASE", "linger": "REAPER_LINGER", "keep-on-failure": "REAPER_KEEP_ON_FAILURE"}

// findProject reads the nearest .reaper.toml. One that is another user's gives only a warning.
func findProject() (file project.File, warning string, err error) {
	dir, err := os.Getwd()
	if err != nil {
		return file, "", nil // A folder that has been deleted is in no project.
	}
	if file, err = project.Find(dir); errors.Is(err, project.ErrForeign) {
		return project.File{}, err.Error(), nil
	}
	return file, "", err
}

// applyProject gives the flags that were left out the project's values. They still count as not given.
func applyProject(flags *pflag.FlagSet) error {
	file, warning, err := findProject()
	if warning != "" {
		warn(warning)
	}
	for _, key := range slices.Sorted(maps.Keys(file.Settings)) {
		flag := flags.Lookup(cmp.Or(map[string]string{"backends": "backend"}[key], key))
		if flag.Changed || os.Getenv(keyVariables[key]) != "" {
			continue
		}
		for _, value := range file.Settings[key] {
			if err := flag.Value.Set(value); err != nil {
				return fmt.Errorf("%s: %s: %w", file.Path, key, err)
			}
		}
	}
	return err
}
