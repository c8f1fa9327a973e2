// Command reaper removes what a dead process left running. It holds flags and printing; every
// decision is package core's.
package main

import (
	"os"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/core/ledger/postgres"
)

func main() {
	core.Init(core.Options{OpenLedger: postgres.Open})
	os.Exit(execute(os.Args[1:]))
}

func root() command {
	return command{
		name:    "reaper",
		summary: "Remove what a dead process left running: containers, Kubernetes objects, microVMs, hosted sandboxes and process trees.",
		examples: []string{
			"reaper run -- npm test                     # no process outlives it",
			"reaper run -b docker -- docker compose up  # nor any container, even after kill -9",
			"reaper sweep --dry-run                     # what have dead runs left?",
		},
		children: []command{
			runCommand(),
			beginCommand(),
			trackCommand(),
			releaseCommand(),
			extendCommand(),
			endCommand(),
			sweepCommand(),
			reconcileCommand(),
			jobCommand(),
			lsCommand(),
			logCommand(),
			whyCommand(),
			scanCommand(),
			serveCommand(),
			serviceCommand(),
			pluginCommand(),
			doctorCommand(),
			versionCommand(),
			completionCommand(),
		},
	}
}
