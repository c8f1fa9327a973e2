// Command reaper-plugin-files serves the tests' file-backed backend.
package main

import (
	"github.com/reaper/reaper/internal/test/filebackend"
	"github.com/reaper/reaper/sdk/plugin"
)

func main() { plugin.Serve(filebackend.Open) }
