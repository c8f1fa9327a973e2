package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/pflag"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/internal/serve"
)

func serveCommand() command {
	return command{
		name: "serve", operands: "[--docker-socket PATH] [--every D] [--listen ADDR] [-b BACKEND]... [--reconcile BACKEND ...]",
		summary: "Sweep on an interval until stopped, and serve a page, /healthz and /metrics.",
		details: "It also reaps a run of this machine as soon as its owner dies, even if its watchdog died too.\n" +
			"With --docker-socket it stands in for Testcontainers' Ryuk; `reaper service install` sets that up.\n" +
			"A run from another host is reaped only at an endpoint that -b or this environment names.\n" +
			"--reconcile takes its scope from the flags that follow it below, as `reaper reconcile` does.",
		examples: []string{
			"reaper serve --docker-socket $XDG_RUNTIME_DIR/reaper/docker.sock",
			"reaper serve --ledger postgres://reaper@db/reaper -b docker:ssh://build -b remote-api:e2b",
			"reaper serve --every 5m --reconcile docker --label team=ci --expired",
		},
		define: func(flags *pflag.FlagSet) action {
			var options serve.Options
			durationVar(flags, &options.Every, "every", 30*time.Second, "begin a sweep every `D`")
			address := flags.String("listen", serve.DefaultAddress, "answer on `[HOST:]PORT`, or off; with no host, on loopback")
			backends := backendsFlag(flags, "reap only `NAME[:TARGET]`; repeatable; never overrides a recorded endpoint")
			dryRun := flags.Bool("dry-run", false, "log what would be removed, and change nothing")
			limit := maxRemoveFlag(flags)
			listen := socketFlags(flags)
			readReconcile := standingReconcileFlags(flags)
			return func(ctx context.Context, s *session, operands []string) (err error) {
				if options.Every == 0 {
					return usageError("--every must be more than 0")
				}
				options.Reconcile, err = readReconcile()
				if err = errors.Join(err, noOperands(operands)); err != nil {
					return err
				}
				options.Sweep = core.SweepOptions{Backends: *backends, DryRun: *dryRun, MaxRemove: limit.most}
				if options.Reconcile != nil {
					options.Reconcile.DryRun, options.Reconcile.MaxRemove = *dryRun, limit.most
				}
				if options.Standing, err = listen(*dryRun); err != nil {
					return err
				}
				if options.Standing != nil {
					defer options.Standing.Socket.Close()
				}
				return serveOn(ctx, s, *address, options)
			}
		},
	}
}

func serveOn(ctx context.Context, s *session, address string, options serve.Options) error {
	if !s.flags.Changed("log-level") {
		s.logLevel = logLevel(hclog.Info) // The log is its only output.
	}
	engine, err := s.open(ctx)
	if err != nil {
		return err
	}
	if options.Listener, err = serve.Listen(address); err != nil {
		return err
	}
	if options.Listener != nil {
		address = options.Listener.Addr().String()
	}
	options.Logger = s.logger()
	options.Logger.Info("serving", "listen", address, "every", options.Every, "host", engine.Settings().Host)
	return serve.Run(ctx, engine, options)
}

// socketFlags declares --docker-socket and what goes with it, and returns the way to listen there. Without
// them, that gives nil.
func socketFlags(flags *pflag.FlagSet) func(dryRun bool) (*serve.Standing, error) {
	var standing serve.Standing
	path := flags.String("docker-socket", "", "serve Docker's API on `PATH`, and stand in for Ryuk there")
	engine := flags.String("docker-engine", "", "pass that socket's calls to `TARGET` (default: the docker CLI's engine)")
	durationVar(flags, &standing.Runs.KeepOnFailure, "keep-on-failure", 0, "keep what a failed Testcontainers session leaves for `D` (REAPER_KEEP_ON_FAILURE)")
	return func(dryRun bool) (_ *serve.Standing, err error) {
		switch absolute, _ := filepath.Abs(*path); {
		case *path == "" && (flags.Changed("docker-socket") || flags.Changed("docker-engine") || flags.Changed("keep-on-failure")):
			return nil, usageError("give --docker-socket a path: --docker-engine and --keep-on-failure are for that socket")
		case *path == "":
			return nil, nil
		case dryRun:
			return nil, usageError("--dry-run cannot go with --docker-socket, whose clients count on a removal")
		case strings.TrimPrefix(cmp.Or(*engine, os.Getenv("DOCKER_HOST")), "unix://") == absolute:
			return nil, usageError("the socket cannot be its own engine; name the real one with --docker-engine")
		}
		standing.Backend = dockerAt(*engine)
		standing.Socket, err = serve.ListenUnix(*path)
		return &standing, err
	}
}

func dockerAt(engine string) core.Target {
	return core.Target(strings.TrimSuffix("docker:"+engine, ":"))
}

// standingReconcileFlags declares --reconcile and its scope. Without them, it reads as nil.
func standingReconcileFlags(flags *pflag.FlagSet) func() (*core.ReconcileOptions, error) {
	backend := flags.String("reconcile", "", "also reconcile `NAME[:TARGET]`, as often")
	scope := pflag.NewFlagSet("", pflag.ContinueOnError)
	scope.SortFlags = false
	readScope := scopeFlags(scope)
	flags.AddFlagSet(scope)
	return func() (_ *core.ReconcileOptions, err error) {
		if !flags.Changed("reconcile") {
			scope.VisitAll(func(flag *pflag.Flag) {
				if flag.Changed {
					err = usageError(fmt.Sprintf("--%s needs --reconcile BACKEND", flag.Name))
				}
			})
			return nil, err
		}
		// A pipe would be empty from the second time on, as if nothing were bound.
		for _, path := range scope.Lookup("bound").Value.(pflag.SliceValue).GetSlice() {
			if info, err := os.Stat(path); path == "-" || err == nil && !info.Mode().IsRegular() {
				return nil, usageError(fmt.Sprintf("--bound %s can be read only once; name a plain file, or use --bound-cmd", path))
			}
		}
		options, err := readScope()
		options.Backend = core.Target(*backend)
		return &options, err
	}
}
