package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/spf13/pflag"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/sdk"
)

type diagnosis struct {
	core.Settings
	Runs        map[core.Verdict]int `json:"runs"`
	LedgerError string               `json:"ledgerError,omitempty"`
	Backends    []backendHealth      `json:"backends"`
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
		summary:  "Show the settings, each backend's endpoint, and whether it answers.",
		details:  "The exit status is 1 if the ledger cannot be read, or a backend named with -b does not answer.",
		examples: []string{"reaper doctor", "reaper doctor -b docker -b remote-api:e2b"},
		define: func(flags *pflag.FlagSet) action {
			named := backendsFlag(flags, "check only `NAME[:TARGET]`; repeatable")
			return func(ctx context.Context, s *session, operands []string) error {
				if err := noOperands(operands); err != nil {
					return err
				}
				engine, err := s.open(ctx)
				if err != nil {
					return err
				}
				d, err := diagnose(ctx, engine, *named)
				return errors.Join(err, show(s, d, d.print))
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
		d.Runs[run.Verdict]++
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
	return d, err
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
	t.line("")
	t.row("BACKEND", "ANSWERS", "ENDPOINT")
	for _, health := range d.Backends {
		answers := "yes"
		if !health.Answers {
			answers = "no"
		}
		t.row(string(health.Backend), answers, because(health.Endpoint, health.Error))
	}
	for _, health := range d.Backends {
		for i, note := range health.Notes {
			if i == 0 {
				t.line("")
			}
			t.line("%s: %s", health.Backend, note)
		}
	}
}
