// Command reaper-plugin-docker is reaper's backend for Docker and Podman engines.
package main

import (
	"github.com/reaper/reaper/plugins/docker"
	"github.com/reaper/reaper/sdk/plugin"
)

func main() { plugin.Serve(docker.Open) }
