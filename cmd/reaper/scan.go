package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/internal/story"
	"github.com/reaper/reaper/internal/text"
	"github.com/reaper/reaper/sdk"
)

func scanCommand() command {
	return command{
		name: "scan", operands: "-b BACKEND [--older-than D] [--remove GROUP [--yes]]",
		summary: "List what no run owns, in groups. It removes nothing unless --remove names one.",
		details: "A group is compose:PROJECT, testcontainers:SESSION, run:ID for a run that this ledger lacks, or none.\n" +
			"Images in no group are listed only with --kind image. No run owning a thing does not mean that nobody needs it.",
		examples: []string{"reaper scan -b docker --older-than 1d", "reaper scan -b docker --remove compose:shop"},
		define: func(flags *pflag.FlagSet) action {
			var options core.ScanOptions
			backends := backendsFlag(flags, "scan `NAME[:TARGET]`")
			flags.StringVar((*string)(&options.Kind), "kind", "", "list only this `KIND`")
			durationVar(flags, &options.OlderThan, "older-than", 0, "list only what is known to be older than `D`")
			doomed := flags.StringArray("remove", nil, "show the plan for removing `GROUP`, ask, and remove it; repeatable")
			yes := flags.BoolP("yes", "y", false, "do not ask")
			return func(ctx context.Context, s *session, operands []string) (err error) {
				options.Backend, err = backends.one()
				if err = errors.Join(err, noOperands(operands)); err != nil {
					return err
				}
				if *yes && len(*doomed) == 0 || s.json && len(*doomed) > 0 && !*yes {
					return usageError("--yes goes with --remove, and --remove with --json needs it")
				}
				engine, err := s.open(ctx)
				if err != nil {
					return err
				}
				groups, err := engine.Scan(ctx, options)
				if err != nil {
					return err
				}
				if len(*doomed) == 0 {
					return show(s, map[string][]core.Group{"groups": groups}, func(t *table) { t.groups(options.Backend, groups) })
				}
				chosen, err := membersOf(groups, *doomed)
				if err != nil {
					return err
				}
				return discard(ctx, s, core.DiscardOptions{Backend: options.Backend, Resources: chosen}, *yes)
			}
		},
	}
}

func (t *table) groups(target core.Target, groups []core.Group) {
	if len(groups) == 0 {
		t.line("Nothing on %s that no run owns.", target)
		return
	}
	backend := target.BackendName()
	var all []story.Item
	t.header("GROUP", "KIND", "NAME", "STATE", "AGE")
	for _, group := range groups {
		for _, r := range group.Resources {
			item := story.Item{Backend: backend, Ref: r.Ref}
			if len(r.UsedBy) > 0 {
				r.State = cmp.Or(r.State, "in use")
			}
			t.row(group.Name, item.Noun(), item.Label(), string(r.State), story.Age(r.Created))
			all = append(all, item)
		}
	}
	t.line("No run owns these: %s. Nothing was removed; --remove GROUP shows the plan, and asks.", story.Tally(all))
}

func membersOf(groups []core.Group, names []string) (members []sdk.Resource, err error) {
	var choices []string
	for _, group := range groups {
		if choices = append(choices, group.Name); slices.Contains(names, group.Name) {
			members = append(members, group.Resources...)
		}
	}
	for _, name := range names {
		if !slices.Contains(choices, name) {
			return nil, fmt.Errorf("there is no group %q%s\nthe groups are: %s", name, text.Suggest(name, choices), cmp.Or(strings.Join(choices, ", "), "(no group)"))
		}
	}
	return members, nil
}

func discard(ctx context.Context, s *session, options core.DiscardOptions, confirmed bool) error {
	if !s.json {
		planning := options
		planning.DryRun = true
		plan, err := s.engine.Discard(ctx, planning)
		if err = showReconciliation(s, plan, err); err != nil {
			return err
		}
		// Only what the plan has shown as going may go.
		going := map[sdk.Ref]bool{}
		for _, r := range plan.Resources {
			going[r.Ref] = r.Outcome == core.Removed
		}
		if options.Resources = slices.DeleteFunc(options.Resources, func(r sdk.Resource) bool { return !going[r.Ref] }); len(options.Resources) == 0 {
			return nil
		}
	}
	if !confirmed && !ask(ctx, "Remove them, with any data in them?") {
		return errors.New("nothing was removed; answer y, or pass --yes")
	}
	s.progress.start()
	result, err := s.engine.Discard(ctx, options)
	return showReconciliation(s, result, err)
}

func ask(ctx context.Context, question string) bool {
	fmt.Fprintf(os.Stderr, "%s [y/N] ", question)
	answered := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(os.Stdin).ReadString('\n') // No answer is a no.
		answered <- answer
	}()
	var answer string
	select {
	case answer = <-answered:
	case <-ctx.Done():
	}
	if !isTerminal(os.Stdin) || !strings.HasSuffix(answer, "\n") {
		fmt.Fprintln(os.Stderr)
	}
	return slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer)))
}
