package main

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/pflag"

	"github.com/reaper/reaper/core"
)

func reconcileCommand() command {
	return command{
		name: "reconcile", operands: "-b BACKEND --label K=V... (--bound FILE | --bound-cmd CMD | --expired)",
		summary: "List a backend within a label scope, and remove what nothing is bound to.",
		details: "A resource is bound if its id or name stands anywhere in the text as a whole word, in any letter\n" +
			"case, or if a run that is not over covers it. A pipe into `--bound -` hides its writer's failure;\n" +
			"--bound-cmd does not.",
		examples: []string{
			"reaper reconcile -b remote-api:e2b --label env=prod --bound-cmd 'redis-cli -e hvals boxes' --dry-run",
			"reaper reconcile -b docker --label team=ci --expired",
		},
		define: func(flags *pflag.FlagSet) action {
			backends := backendsFlag(flags, "reconcile `NAME[:TARGET]`")
			readOptions := scopeFlags(flags)
			dryRun := flags.Bool("dry-run", false, "print the plan, and change nothing")
			limit := maxRemoveFlag(flags)
			return func(ctx context.Context, s *session, operands []string) error {
				options, err := readOptions()
				if err == nil {
					options.Backend, err = backends.one()
				}
				if err = errors.Join(err, noOperands(operands)); err != nil {
					return err
				}
				engine, err := s.openWithProgress(ctx)
				if err != nil {
					return err
				}
				options.DryRun, options.MaxRemove = *dryRun, limit.most
				result, err := engine.Reconcile(ctx, options)
				return showReconciliation(s, result, err)
			}
		},
	}
}

// scopeFlags declares what a reconcile looks at and keeps, and returns the way to read it.
func scopeFlags(flags *pflag.FlagSet) func() (core.ReconcileOptions, error) {
	var options core.ReconcileOptions
	var grace time.Duration
	options.Labels = labelsFlag(flags, "touch only what carries every `KEY=VALUE` given; repeatable")
	kind := kindFlag(flags)
	files := flags.StringArray("bound", nil, "keep what `FILE` names; - is standard input; repeatable")
	commands := flags.StringArray("bound-cmd", nil, "keep what the shell command `CMD` prints; repeatable")
	flags.BoolVar(&options.Expired, "expired", false, "remove what is past its reaper.deadline label instead")
	durationVar(flags, &grace, "grace", core.DefaultReconcileGrace, "keep what is younger than `D`, or of unknown age; 0 keeps nothing")
	flags.BoolVar(&options.AllowUnmatched, "allow-unmatched", false, "go on even if a bound list names no listed resource")
	return func() (core.ReconcileOptions, error) {
		switch bound := len(*files)+len(*commands) > 0; {
		case len(options.Labels) == 0:
			return options, usageError("give at least one --label, or the scope would be the whole backend")
		case bound == options.Expired:
			return options, usageError("give --bound or --bound-cmd, or else --expired")
		case bound:
			options.BoundLists = (&boundSources{files: *files, commands: *commands}).lists()
		}
		if options.Kind, options.Grace = *kind, grace; grace == 0 {
			options.Grace = core.NoGrace
		}
		return options, nil
	}
}
