package main

import (
	"cmp"
	"context"
	"strings"

	"github.com/spf13/pflag"

	"github.com/reaper/reaper/core"
)

func pluginCommand() command {
	return command{
		name: "plugin", summary: "List the backends, or test one.",
		children: []command{
			{name: "ls", summary: "List the plugins that a sweep would use, and start none.", define: func(*pflag.FlagSet) action { return listPlugins }},
			pluginTestCommand(),
		},
	}
}

func listPlugins(ctx context.Context, s *session, operands []string) error {
	if err := noOperands(operands); err != nil {
		return err
	}
	engine, err := s.open(ctx)
	if err != nil {
		return err
	}
	plugins := engine.Plugins()
	return show(s, map[string][]core.Plugin{"plugins": plugins}, func(t *table) {
		if len(plugins) == 0 {
			t.line("No reaper-plugin-NAME in %s.", strings.Join(engine.Settings().PluginDirs, " or "))
			return
		}
		t.header("BACKEND", "PLUGIN")
		for _, plugin := range plugins {
			t.row(plugin.Name, cmp.Or(plugin.Path, "(built in)"))
		}
	})
}
