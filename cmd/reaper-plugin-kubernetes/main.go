// Command reaper-plugin-kubernetes is reaper's backend for Kubernetes clusters.
package main

import (
	"github.com/reaper/reaper/plugins/kubernetes"
	"github.com/reaper/reaper/sdk/plugin"
)

func main() { plugin.Serve(kubernetes.Open) }
