package main

import (
	"cmp"
	"context"
	"runtime"
	"runtime/debug"

	"github.com/spf13/pflag"
)

// version is set by the linker in a release. Otherwise the go command's own stamp serves.
var version string

type build struct {
	Version  string `json:"version"`
	Commit   string `json:"commit,omitempty"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func versionCommand() command {
	return command{name: "version", summary: "Print the version.", define: func(*pflag.FlagSet) action { return printVersion }}
}

func printVersion(_ context.Context, s *session, operands []string) error {
	if err := noOperands(operands); err != nil {
		return err
	}
	b := build{Version: version, Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	if info, ok := debug.ReadBuildInfo(); ok {
		b.Version = cmp.Or(b.Version, info.Main.Version)
		for _, setting := range info.Settings {
			if setting.Key == "vcs.revision" {
				b.Commit = setting.Value
			}
		}
	}
	return show(s, b, func(t *table) {
		commit := ""
		if b.Commit != "" {
			commit = "commit " + b.Commit[:min(12, len(b.Commit))] + ", "
		}
		t.line("reaper %s (%s%s, %s)", b.Version, commit, b.Go, b.Platform)
	})
}
