package core

import (
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/reaper/reaper/sdk"
)

// Environ returns env with the variables by which a child process works in the run, and reaches
// its captures.
func (r *Run) Environ(env []string) []string { return overlay(env, r.variables()) }

// variables has an empty value for each that is to be unset.
func (r *Run) variables() map[string]string {
	options := r.engine.options
	changes := map[string]string{
		runVariable: string(r.ID()), labelVariable: sdk.LabelRun + "=" + string(r.ID()),
		cacheVariable: options.CacheDir, modeVariable: string(options.Mode), ledgerVariable: options.Ledger,
		pluginsVariable: strings.Join(slices.DeleteFunc(slices.Clone(options.PluginDirs), func(dir string) bool { return !isDir(dir) }), string(os.PathListSeparator)),
	}
	if keep := r.stored.Keep.OnFailure; keep > 0 {
		changes[keepVariable] = keep.String()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.Copy(changes, r.env)
	return changes
}

func (r *Run) publish(backend Target, env map[string]string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for name, value := range env {
		if old, taken := r.env[name]; taken && old != value {
			return invalid("cannot capture %s: another capture has set %s, and a client can follow only one; capture one target, and track what is made at the other", backend, name)
		}
	}
	maps.Copy(r.env, env)
	return nil
}

// overlay sets variables in a copy of env, and unsets those whose value is empty.
func overlay(env []string, changes map[string]string) []string {
	env = slices.DeleteFunc(slices.Clone(env), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		if runtime.GOOS == "windows" {
			name = strings.ToUpper(name)
		}
		_, changed := changes[name]
		return changed
	})
	for _, name := range slices.Sorted(maps.Keys(changes)) {
		if changes[name] != "" {
			env = append(env, name+"="+changes[name])
		}
	}
	return env
}
