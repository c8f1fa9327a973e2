// Command reaper-plugin-process serves the backend for process trees.
package main

import (
	"github.com/reaper/reaper/internal/contain"
	"github.com/reaper/reaper/plugins/process"
	"github.com/reaper/reaper/sdk/plugin"
)

func main() {
	contain.RunHelper()
	plugin.Serve(process.Open)
}
