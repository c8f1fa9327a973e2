package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/pflag"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/internal/project"
	"github.com/reaper/reaper/sdk"
)

type diagnosis struct {
	core.Settings
	Runs        map[core.Verdict]int `json:"runs"`
	LedgerError string               `json:"ledgerError,omitempty"`
	RunError    string               `json:"runError,omitempty"`
	Backends    []backendHealth      `json:"backends"`
	Project     project.File         `json:"project,omitzero"`
	Warnings    []string             `json:"warnings,omitempty"`
}

type backendHealth struct {
	Backend      core.Target       `json:"backend"`
	Answers      bool              `json:"answers"`
	Endpoint     string            `json:"endpoint,omitempty"`
	Identity     string            `json:"identity,omitempty"`
	Kinds        []sdk.Kind        `json:"kinds,omitempty"`
	Capabilities *sdk.Capabilities `json:"capabilities,omitempty"`
	Notes        []string          `json:"notes,omitempty"`
	Error        string            `json:"error,omitempty"`

	err error
}

func doctorCommand() command {
	return command{
		name: "doctor", operands: "[-b BACKEND]...",
		summary: "Show the settings, each backend's endpoint, and whether it answers.",
		details: "It also begins a run, and takes it back. The exit status is 1 if the ledger cannot be read, a backend\n" +
			"named with -b or in .reaper.toml does not answer, or `reaper run` would fail with those backends.",
		examples: []string{"reaper doctor", "reaper doctor -b docker -b remote-api:e2b"},
		define: func(flags *pflag.FlagSet) action {
			named := backendsFlag(flags, "check only `NAME[:TARGET]`; repeatable")
			return func(ctx context.Context, s *session, operands []string) error {
				if err := noOperands(operands); err != nil {
					return err
				}
				file, warning, projectErr := findProject()
				if len(*named) == 0 {
					for _, backend := range file.Settings["backends"] {
						*named = append(*named, core.Target(backend))
					}
				}
				s.children = 1 + len(*named)
				engine, err := s.open(ctx)
				if err != nil {
					return err
				}
				d, err := diagnose(ctx, engine, *named)
				if d.Project = file; warning != "" {
					d.Warnings = append(d.Warnings, warning)
				}
				return errors.Join(projectErr, err, show(s, d, d.print))
			}
		},
	}
}

func diagnose(ctx context.Context, engine *core.Engine, named []core.Target) (diagnosis, error) {
	d := diagnosis{Settings: engine.Settings(), Runs: map[core.Verdict]int{core.Alive: 0, core.Over: 0, core.Unknown: 0}}
	runs, err := engine.Verdicts(ctx)
	if err != nil {
		d.LedgerError = err.Error()
	}
	for _, run := range runs {
		if d.Runs[run.Verdict]++; engine.Unwatched(run.ID) {
			d.Warnings = append(d.Warnings, fmt.Sprintf("the watchdog of run %s has died. The next `reaper track` in that run replaces it.", run.ID))
		}
	}
	if trace := rightsizeTrace(d.CacheDir, runs); trace != "" && !d.SharedLedger && d.Mode != core.ModeOff {
		d.Warnings = append(d.Warnings, "rightsize uses this cache folder too ("+trace+"). Its sweep removes a dead run's tracked names "+
			"even if they are kept, a live run's, older than the run, or on another engine. Set REAPER_CACHE_DIR to a folder of reaper's own.")
	}
	backends := named
	if len(named) == 0 {
		for _, plugin := range engine.Plugins() {
			backends = append(backends, core.Target(plugin.Name))
		}
	}
	d.Backends = make([]backendHealth, len(backends))
	var checking sync.WaitGroup
	for i, backend := range backends {
		checking.Go(func() { d.Backends[i] = checkBackend(ctx, engine, backend) })
	}
	checking.Wait()
	for _, health := range d.Backends[:len(named)] {
		if errors.Is(health.err, core.ErrInvalid) {
			err = errors.Join(err, health.err)
		} else if !health.Answers {
			err = errors.Join(err, fmt.Errorf("%s does not answer", health.Backend))
		}
	}
	if err == nil {
		if err = engine.Rehearse(ctx, named...); err != nil {
			d.RunError, err = err.Error(), errors.New("`reaper run` would fail")
		}
	}
	return d, err
}

// rightsizeTrace returns what shows that a rightsize library has run here, or "". Its records go
// when it exits, but its watchdog's script, its registries and its msb stay.
func rightsizeTrace(cacheDir string, runs []core.RunStatus) string {
	for _, run := range runs {
		if run.Foreign && run.OwnerPID != 0 {
			return "run " + string(run.ID)
		}
	}
	for _, pattern := range []string{"reaper/watchdog-*", "reuse", "checkpoints", "msb"} {
		if found, _ := fs.Glob(os.DirFS(cacheDir), pattern); len(found) > 0 {
			return found[0]
		}
	}
	return ""
}

func checkBackend(ctx context.Context, engine *core.Engine, backend core.Target) backendHealth {
	about, err := engine.Describe(ctx, backend)
	health := backendHealth{Backend: backend, Answers: err == nil, Endpoint: about.Endpoint, Identity: about.Identity, Kinds: about.Kinds, Notes: about.Notes}
	if err != nil {
		health.Error, health.err = err.Error(), err
	} else {
		health.Capabilities = &about.Capabilities
	}
	return health
}

func (d diagnosis) print(t *table) {
	store := "files"
	if d.SharedLedger {
		store = "shared"
	}
	t.row("mode", string(d.Mode))
	t.row("host", d.Host)
	t.row("cache", d.CacheDir)
	t.row("plugins", strings.Join(d.PluginDirs, ", "))
	t.row("ledger", store+": "+cmp.Or(d.LedgerError, fmt.Sprintf("%d alive, %d over, %d unknown", d.Runs[core.Alive], d.Runs[core.Over], d.Runs[core.Unknown])))
	if d.RunError != "" {
		t.row("run", d.RunError)
	}
	if d.Project.Path != "" {
		t.row("project", d.Project.Path)
	}
	for _, key := range slices.Sorted(maps.Keys(d.Project.Settings)) {
		t.row("  "+key, strings.Join(d.Project.Settings[key], ", "))
	}
	t.line("")
	t.header("BACKEND", "ANSWERS", "ENDPOINT")
	for _, health := range d.Backends {
		t.row(string(health.Backend), yesOrNo(health.Answers), because(health.Endpoint, health.Error))
	}
	for _, health := range d.Backends {
		for i, note := range health.Notes {
			if i == 0 {
				t.line("")
			}
			t.line("%s: %s", health.Backend, note)
		}
	}
	for _, warning := range d.Warnings {
		t.line("")
		t.line("warning: %s", warning)
	}
}
