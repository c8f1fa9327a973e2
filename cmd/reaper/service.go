package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/pflag"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/internal/serve"
	"github.com/reaper/reaper/internal/service"
	"github.com/reaper/reaper/internal/tcprops"
)

func serviceCommand() command {
	withService := func(do func(context.Context, *session, service.Service) error) action {
		return func(ctx context.Context, s *session, operands []string) error {
			mine, err := service.For(runtime.GOOS)
			if err = errors.Join(err, noOperands(operands)); err != nil {
				return err
			}
			return do(ctx, s, mine)
		}
	}
	return command{
		name: "service", summary: "Run `reaper serve` for this user, as Testcontainers' Ryuk.",
		children: []command{{
			name: "install", operands: "[--dry-run] [--docker-engine TARGET] [--keep-on-failure D]",
			summary: "Write and start a systemd user unit or a launchd agent, and point Testcontainers at it.",
			details: "It prints all that it writes. It leaves ~/.testcontainers.properties alone if that names an engine.\n" +
				"Run it again after an upgrade, or to change a flag. Running tests lose nothing.",
			examples: []string{"reaper service install --dry-run", "reaper service install --keep-on-failure 10m"},
			define: func(flags *pflag.FlagSet) action {
				var i installation
				flags.BoolVar(&i.dryRun, "dry-run", false, "print what would be written, and write nothing")
				flags.StringVar(&i.engine, "docker-engine", "", "pass calls to `TARGET` (default: the docker CLI's engine, as it is now)")
				durationVar(flags, &i.keep, "keep-on-failure", 0, "keep what a failed session leaves for `D`")
				return withService(i.install)
			},
		}, {
			name: "uninstall", summary: "Stop the service, and take back all that install wrote.",
			define: func(*pflag.FlagSet) action { return withService(uninstallService) },
		}, {
			name: "status", summary: "Say whether the service is installed, and answers. The exit status is 1 if it does not.",
			define: func(*pflag.FlagSet) action { return withService(showService) },
		}},
	}
}

type installation struct {
	dryRun bool
	engine string
	keep   time.Duration
}

func (i *installation) install(ctx context.Context, s *session, mine service.Service) error {
	command, err := i.commandLine(ctx, s, mine)
	if err != nil {
		return err
	}
	plan, err := mine.Plan(command)
	if err == nil {
		err = show(s, plan, func(t *table) { printPlan(t, plan, mine) })
	}
	if err != nil || i.dryRun {
		return err
	}
	if err = mine.Install(ctx, plan); err == nil && !s.json {
		fmt.Println("Installed. `reaper doctor -b docker` says which clients will find it.")
	}
	return err
}

// commandLine names all that this shell has chosen, since a service manager has none of its variables.
func (i *installation) commandLine(ctx context.Context, s *session, mine service.Service) ([]string, error) {
	engine, err := s.open(ctx)
	if err != nil {
		return nil, err
	}
	settings := engine.Settings()
	if settings.Mode == core.ModeOff {
		return nil, core.ErrOff
	}
	if settings.SharedLedger {
		return nil, usageError("the service uses this machine's own ledger, and no file is to hold the shared one's password; unset REAPER_LEDGER")
	}
	docker, err := engine.Describe(ctx, dockerAt(i.engine))
	if err != nil {
		return nil, fmt.Errorf("%w\nstart Docker first, or name its engine with --docker-engine", err)
	}
	if !docker.Local {
		return nil, fmt.Errorf("the engine at %s is on another machine, where no client would look for its ports; use `reaper run -b docker`", docker.Endpoint)
	}
	command := []string{stableProgram(s.options.Program), "serve", "--listen", serve.NoAddress, "--docker-socket", mine.Socket, "--docker-engine", docker.Endpoint, "--cache-dir", settings.CacheDir}
	if len(s.options.PluginDirs) > 0 || os.Getenv("REAPER_PLUGINS_DIR") != "" {
		for _, dir := range settings.PluginDirs {
			command = append(command, "--plugins-dir", dir)
		}
	}
	if i.keep > 0 {
		command = append(command, "--keep-on-failure", i.keep.String())
	}
	return command, nil
}

// stableProgram prefers the link on PATH, which a package manager moves at an upgrade, to the file behind it.
func stableProgram(file string) string {
	link, _ := exec.LookPath("reaper")
	if target, _ := filepath.EvalSymlinks(link); filepath.IsAbs(link) && target == file {
		return link
	}
	return file
}

func printPlan(t *table, plan service.Plan, mine service.Service) {
	printFile := func(heading string, file service.File) {
		t.line(heading, file.Path)
		for line := range strings.Lines(file.Content) {
			t.line("%s", strings.TrimRight("    "+strings.ReplaceAll(line, "\t", "  "), " \n"))
		}
		t.line("")
	}
	for _, file := range plan.Files {
		printFile("To write, as %s:", file)
	}
	t.line("To run:")
	for _, words := range plan.Commands {
		t.line("    %s", shellescape.QuoteCommand(words))
	}
	t.line("")
	if plan.Settings.Path != "" {
		printFile("To add to %s:", plan.Settings)
	}
	if plan.Obstacle != "" {
		t.line("%s, so it is left as it is.", plan.Obstacle)
		t.line("To use the service, set %s and %s there to %s.", tcprops.HostKey, tcprops.DockerKey, mine.Address())
	}
	t.line("Testcontainers for Node also needs DOCKER_HOST=%s.", mine.Address())
}

func uninstallService(ctx context.Context, s *session, mine service.Service) error {
	changed, err := mine.Uninstall(ctx)
	return errors.Join(err, show(s, map[string][]string{"changed": append([]string{}, changed...)}, func(t *table) {
		if len(changed) == 0 && err == nil {
			t.line("The service is not installed.")
		}
		for _, path := range changed {
			if _, statErr := os.Stat(path); statErr == nil {
				t.line("Took reaper's lines out of %s.", path)
			} else {
				t.line("Removed %s.", path)
			}
		}
		if os.Getenv("DOCKER_HOST") == mine.Address() {
			t.line("DOCKER_HOST still names its socket; unset that.")
		}
	}))
}

func showService(_ context.Context, s *session, mine service.Service) error {
	status := mine.Status()
	err := show(s, status, func(t *table) {
		t.row("installed", cmp.Or(strings.Join(status.Files, ", "), "no; see `reaper service install`"))
		t.row("socket", status.Socket)
		t.row("answers", yesOrNo(status.Answers))
		t.row("named in", cmp.Or(status.Settings, "no settings of Testcontainers"))
	})
	if err == nil && !status.Answers {
		return exitError{status: statusFailure}
	}
	return err
}
