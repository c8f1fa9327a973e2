// Command reaper-plugin-remote-api serves the remote-api backend to reaper.
package main

import (
	remoteapi "github.com/reaper/reaper/plugins/remote-api"
	"github.com/reaper/reaper/sdk/plugin"
)

func main() { plugin.Serve(remoteapi.Open) }
