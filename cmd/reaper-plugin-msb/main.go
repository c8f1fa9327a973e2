// Command reaper-plugin-msb is reaper's backend for microsandbox.
package main

import (
	"github.com/reaper/reaper/plugins/msb"
	"github.com/reaper/reaper/sdk/plugin"
)

func main() { plugin.Serve(msb.Open) }
