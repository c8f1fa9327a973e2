package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/pflag"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/sdk"
	"github.com/reaper/reaper/sdk/conformance"
)

func pluginTestCommand() command {
	return command{
		name: "test", operands: "PATH_OR_NAME [--target T] [-- COMMAND...]",
		summary: "Check that a plugin, in any language, keeps the backend contract.",
		details: "The suite makes and removes real resources, named reaper-test-…, and touches no others. COMMAND is\n" +
			"what its sandboxes run. A feature that the plugin lacks fails until --unsupported says why: labels,\n" +
			"create, set-deadline, exec, capture, stopped, paused or unreachable.\n\n" +
			"Each CMD is a shell command. A fixture is described to it by FIXTURE_KIND, FIXTURE_NAME, FIXTURE_ID,\n" +
			"FIXTURE_STATE, FIXTURE_IMAGE and FIXTURE_LABELS (K=V, one a line). One that creates prints the\n" +
			"line name=NAME if the backend has chosen another name.",
		examples: []string{
			`reaper plugin test ./reaper-plugin-tempdir --target /tmp/dirs --unreachable /tmp/missing \`,
			`  --witness-cmd 'test -d "/tmp/dirs/$FIXTURE_NAME"' \`,
			`  --unsupported 'labels,stopped,paused,set-deadline,exec,capture=it is only a directory'`,
			"reaper plugin test docker --image nginx --match ^remove/",
		},
		define: definePluginTest,
	}
}

func definePluginTest(flags *pflag.FlagSet) action {
	config := conformance.Config{Unsupported: map[conformance.Feature]string{}}
	flags.StringVar(&config.Plugin.Open.Target, "target", "", "open `T`, as in NAME:T (default: the ambient target)")
	flags.StringVar(&config.Image, "image", "", "start sandboxes from `IMAGE`")
	kinds := flags.StringSlice("kind", nil, "make fixtures of `KIND`; repeatable (default: every declared kind but image)")
	flags.StringVar(&config.Unreachable, "unreachable", "", "nothing answers at the target `T`")
	flags.Var(reasons(config.Unsupported), "unsupported", "`FEATURE=REASON` says why the backend lacks a feature, or several with commas between; repeatable")
	hooks := hookFlags(flags)
	flags.Func("match", "run only the cases whose names match `REGEXP`", func(pattern string) (err error) {
		config.Match, err = regexp.Compile(pattern)
		return err
	})
	durationVar(flags, &config.Timeout, "timeout", 2*time.Minute, "give each case `D`, and its cleanup as long")

	return func(ctx context.Context, s *session, operands []string) error {
		if dash := flags.ArgsLenAtDash(); dash >= 0 {
			operands, config.Command = operands[:dash], operands[dash:]
		}
		if len(operands) != 1 {
			return usageError("name one plugin, by its backend or by the path of its executable")
		}
		if config.Timeout == 0 {
			return usageError("--timeout must be more than 0")
		}
		engine, err := s.open(ctx)
		if err != nil {
			return err
		}
		if config.Plugin.Path, err = findPlugin(engine, operands[0]); err != nil {
			return err
		}
		config.Plugin.Open.CacheDir, config.Plugin.Logger = engine.Settings().CacheDir, s.options.Logger
		for _, kind := range *kinds {
			config.Kinds = append(config.Kinds, sdk.Kind(kind))
		}
		hooks.attach(&config)
		return testPlugin(ctx, s, config)
	}
}

func findPlugin(engine *core.Engine, pathOrName string) (string, error) {
	plugins := engine.Plugins()
	if i := slices.IndexFunc(plugins, func(p core.Plugin) bool { return p.Name == pathOrName && p.Path != "" }); i >= 0 {
		return plugins[i].Path, nil
	}
	if info, err := os.Stat(pathOrName); err == nil && !info.IsDir() {
		return pathOrName, nil
	}
	return "", usageError(fmt.Sprintf("%q is neither a file nor a backend with a plugin in %s",
		pathOrName, strings.Join(engine.Settings().PluginDirs, " or ")))
}

func testPlugin(ctx context.Context, s *session, config conformance.Config) error {
	report, err := conformance.Run(ctx, config)
	if errors.Is(err, conformance.ErrConfig) {
		return usageError(err.Error())
	} else if err != nil {
		return err
	}
	err = show(s, report, func(t *table) {
		for line := range strings.SplitSeq(report.String(), "\n") {
			t.line("%s", line)
		}
		if undeclared := report.Undeclared(); len(undeclared) > 0 {
			t.line("If that is right, say why, and the suite passes over them:")
			t.line("  %s", withReason(os.Args, undeclared))
		}
	})
	switch {
	case ctx.Err() != nil:
		return errors.New("interrupted, so the failures say nothing of the plugin")
	case err == nil && report.Err() != nil:
		return exitError{status: statusFailure}
	}
	return err
}

// withReason returns a call of `plugin test` again, with a reason for some features.
func withReason(call []string, features []conformance.Feature) string {
	reason := strings.ReplaceAll(strings.Trim(fmt.Sprint(features), "[]"), " ", ",") + "=the backend has no such thing"
	end := slices.Index(call, "--")
	if end < 0 {
		end = len(call)
	}
	return shellescape.QuoteCommand(slices.Insert(slices.Clone(call), end, "--unsupported", reason))
}

// reasons collects --unsupported.
type reasons map[conformance.Feature]string

func (reasons) Type() string   { return "reason" }
func (reasons) String() string { return "" }

func (r reasons) Set(s string) error {
	features, reason, _ := strings.Cut(s, "=")
	if strings.TrimSpace(reason) == "" {
		return errors.New("write FEATURE=REASON, such as 'paused=the service cannot pause'")
	}
	for feature := range strings.SplitSeq(features, ",") {
		r[conformance.Feature(strings.ToLower(strings.TrimSpace(feature)))] = reason
	}
	return nil
}
