package hosted

import (
	"embed"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/reaper/reaper/internal/test/rig"
)

//go:embed clients/*.mjs
var clients embed.FS

// SDKClient returns a command line that drives the server with its maker's npm SDK, unmodified.
// It takes one more argument: "tour" tries each call and checks the answers; "leak" makes two
// sandboxes, prints their ids on a line, and exits when its standard input closes.
// REAPER_TEST_HOSTED_SDKS names the folder in which the SDKs are installed.
func (s *Server) SDKClient(t testing.TB) []string {
	t.Helper()
	installed := os.Getenv("REAPER_TEST_HOSTED_SDKS")
	node, err := exec.LookPath("node")
	if installed == "" || err != nil {
		rig.Missing(t, "needs node, and REAPER_TEST_HOSTED_SDKS as .ci/install.d/hosted.sh sets it")
	}
	source, err := clients.ReadFile("clients/" + s.Target + ".mjs")
	rig.Check(t, err)
	dir := rig.TempDir(t)
	rig.Check(t, os.Symlink(filepath.Join(installed, "node_modules"), filepath.Join(dir, "node_modules")))
	script := filepath.Join(dir, "client.mjs")
	rig.Check(t, os.WriteFile(script, source, 0o600))
	return []string{node, script}
}
