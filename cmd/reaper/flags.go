package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/internal/text"
	"github.com/reaper/reaper/sdk"
)

// The flags that several commands have.

// duration is a time.Duration that is never negative, and may be written in days.
type duration time.Duration

func durationVar(flags *pflag.FlagSet, value *time.Duration, name string, fallback time.Duration, usage string) {
	*value = fallback
	flags.Var((*duration)(value), name, usage)
}

func (*duration) Type() string { return "duration" }

func (d *duration) String() string {
	if *d == 0 {
		return "0"
	}
	return time.Duration(*d).String()
}

func (d *duration) Set(s string) error {
	parsed, err := text.ParseDuration(s)
	*d = duration(parsed)
	return err
}

// targets collects -b.
type targets []core.Target

func backendsFlag(flags *pflag.FlagSet, usage string) *targets {
	value := &targets{}
	flags.VarP(value, "backend", "b", usage)
	return value
}

func (*targets) Type() string   { return "backend" }
func (*targets) String() string { return "" }

func (t *targets) Set(s string) error {
	*t = append(*t, core.Target(s))
	return nil
}

func (t *targets) one() (core.Target, error) {
	if len(*t) != 1 {
		return "", usageError("name one backend with -b, such as -b docker")
	}
	return (*t)[0], nil
}

// labels collects --label.
type labels sdk.Labels

func labelsFlag(flags *pflag.FlagSet, usage string) sdk.Labels {
	value := labels{}
	flags.Var(value, "label", usage)
	return sdk.Labels(value)
}

func (labels) Type() string   { return "label" }
func (labels) String() string { return "" }

func (l labels) Set(s string) error {
	key, value, paired := strings.Cut(s, "=")
	// An empty value is most often a variable that was not set.
	if !paired || key == "" || value == "" {
		return errors.New("write KEY=VALUE, with neither empty")
	}
	if old, repeated := l[key]; repeated && old != value {
		return fmt.Errorf("%s is %q already, and nothing can match both", key, old)
	}
	l[key] = value
	return nil
}

func kindFlag(flags *pflag.FlagSet) *sdk.Kind {
	kind := new(sdk.Kind)
	flags.StringVar((*string)(kind), "kind", "", "`KIND` is sandbox, network, volume or image (default: sandbox, or the backend's only kind); kubernetes needs none")
	return kind
}

func runFlag(flags *pflag.FlagSet, usage string) *core.RunID {
	id := new(core.RunID)
	flags.StringVar((*string)(id), "run", "", usage)
	return id
}

// limit is --max-remove, which is nil until it is given.
type limit struct{ most *int }

func maxRemoveFlag(flags *pflag.FlagSet) *limit {
	value := &limit{}
	flags.Var(value, "max-remove", "remove nothing if there are more than `N` resources to remove")
	return value
}

func (*limit) Type() string   { return "int" }
func (*limit) String() string { return "" }

func (l *limit) Set(s string) error {
	most, err := strconv.Atoi(s)
	if err != nil || most < 0 {
		return errors.New("write a whole number, 0 or more")
	}
	l.most = &most
	return nil
}

// captureFlag declares --capture, and returns the way to read it.
func captureFlag(flags *pflag.FlagSet) func() ([]sdk.Kind, error) {
	names := flags.StringSlice("capture", nil, "also own the new `KINDS` that hold data: volume, image or both")
	return func() (kinds []sdk.Kind, err error) {
		for _, name := range *names {
			if sdk.Kind(name) != sdk.Volume && sdk.Kind(name) != sdk.Image {
				return nil, usageError("--capture takes volume, image or volume,image; the rest is captured by default")
			}
			kinds = append(kinds, sdk.Kind(name))
		}
		return kinds, nil
	}
}

// beginFlags declares what a new run can be given, and returns the way to read it.
func beginFlags(flags *pflag.FlagSet) func() (core.BeginOptions, error) {
	var options core.BeginOptions
	var deadline time.Duration
	backends := backendsFlag(flags, "own what carries the run's label on `NAME[:TARGET]`; repeatable")
	flags.StringVar(&options.Name, "name", "", "call the run `NAME`, which then stands for its id")
	durationVar(flags, &deadline, "deadline", 0, "end the run after `D`, even if its owner lives")
	durationVar(flags, &options.Lease, "lease", 0, "let the run outlast its machine by at most `D` (REAPER_LEASE)")
	durationVar(flags, &options.KeepOnFailure, "keep-on-failure", 0, "after a failure, keep the run's resources for `D` (REAPER_KEEP_ON_FAILURE)")
	durationVar(flags, &options.Linger, "linger", 0, "keep them for `D` in any case, for the next run of this name to resume (REAPER_LINGER)")
	return func() (core.BeginOptions, error) {
		for name, period := range map[string]*time.Duration{"keep-on-failure": &options.KeepOnFailure, "linger": &options.Linger} {
			if flags.Changed(name) && *period == 0 {
				*period = core.KeepNothing
			}
		}
		if flags.Changed("deadline") && deadline == 0 {
			return options, usageError("--deadline must be more than 0; leave it out for none")
		}
		if options.Backends = *backends; deadline > 0 {
			options.Deadline = time.Now().Add(deadline)
		}
		return options, nil
	}
}
