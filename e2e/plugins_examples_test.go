//go:build unix

package e2e

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/internal/rig"
	"github.com/reaper/reaper/internal/rig/dockerrig"
	"github.com/reaper/reaper/internal/rig/world"
)

// buildOutside copies an example to a module of its own, where nothing internal can be imported,
// and returns what a go command such as "build" makes of it.
func buildOutside(t *testing.T, example string, verb ...string) (executable string) {
	t.Helper()
	const reaper = "github.com/reaper/reaper"
	module, root := t.TempDir(), rig.Root()
	rig.Check(t, os.CopyFS(module, os.DirFS(filepath.Join(root, "examples", example))))
	// With reaper's own requirements and sums, the build needs no network.
	requirements, modErr := os.ReadFile(filepath.Join(root, "go.mod"))
	sums, sumErr := os.ReadFile(filepath.Join(root, "go.sum"))
	rig.Check(t, errors.Join(modErr, sumErr,
		os.WriteFile(filepath.Join(module, "go.mod"), requirements, 0o600), os.WriteFile(filepath.Join(module, "go.sum"), sums, 0o600)))
	executable = filepath.Join(module, example)
	for _, args := range [][]string{
		{"mod", "edit", "-module=example.com/" + example, "-require=" + reaper + "@v0.0.0", "-replace=" + reaper + "=" + root},
		append(verb, "-ldflags=-s -w", "-o", executable),
	} {
		cmd := exec.Command("go", args...)
		cmd.Dir = module
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("go %q: %v\n%s", args, err, output)
		}
	}
	return executable
}

// withoutReaper returns a world with an engine and the docker command, and no reaper or plugin.
func withoutReaper(t *testing.T) (*world.World, *dockerrig.Engine) {
	dockerrig.NeedClients(t, "docker")
	engine := dockerrig.Shared(t)
	return world.New(t).With("DOCKER_HOST="+engine.Host, "PATH="+os.Getenv("PATH")), engine
}

func TestTheEmbedderExampleLeavesNothing(t *testing.T) {
	t.Parallel()
	tool := buildOutside(t, "with-container", "build")
	w, engine := withoutReaper(t)
	bystander := dockerrig.Name("bystander")
	engine.Run(t, bystander, nil)

	result := w.Start(w.Command(tool, dockerrig.Image, "sh", "-c", `docker exec "$CONTAINER" echo "$CONTAINER"; exit 3`)).Wait()
	if result.Code != 3 || result.Stdout == "" {
		t.Fatalf("got %+v", result)
	}
	expectContainers(t, engine, map[string]bool{strings.TrimSpace(result.Stdout): false})

	doomed := w.Start(w.Command(tool, dockerrig.Image, "sh", "-c", `sleep 600 & echo "$CONTAINER"; wait`))
	doomed.Await("the command runs", func() bool { return doomed.Output().Stdout != "" })
	container := strings.TrimSpace(doomed.Output().Stdout)
	expectContainers(t, engine, map[string]bool{container: true})
	doomed.Kill()
	w.AwaitNothingLeft()
	expectContainers(t, engine, map[string]bool{container: false, bystander: true})
}

func TestTheTestSuiteExampleRemovesItsContainers(t *testing.T) {
	t.Parallel()
	w, engine := withoutReaper(t)
	suite := buildOutside(t, "container-test", "test", "-c")
	result := w.Start(w.With("EXAMPLE_IMAGE="+dockerrig.Image).Command(suite, "-test.v")).Wait()
	if result.Code != 0 || strings.Count(result.Stdout, "--- PASS") != 2 {
		t.Fatalf("got %+v", result)
	}
	w.AwaitNothingLeft()
	removed := 0
	for _, receipt := range world.Decode[struct{ Receipts []core.Receipt }](t, w.Reaper("log", "--json")).Receipts {
		if receipt.Backend == "docker" && receipt.Outcome == "removed" && !engine.HasContainer(t, receipt.Name) {
			removed++
		}
	}
	if removed != 2 {
		t.Errorf("%d containers were removed, want 2:\n%s", removed, w.Reaper("log"))
	}
}

// It runs the page's shell examples, but for the one that builds.
func TestThePluginPageWorksAsWritten(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile(filepath.Join(rig.Root(), "docs", "plugins.md"))
	rig.Check(t, err)
	w := world.New(t)
	rig.Check(t, os.Symlink(buildOutside(t, "reaper-plugin-tempdir", "build"), filepath.Join(w.Plugins, "reaper-plugin-tempdir")))
	var script string
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(string(page), -1)[1:] {
		script += block[1]
	}
	result := w.Start(w.Command("sh", "-ec", script)).Wait()
	if result.Code != 0 {
		t.Fatalf("got %+v", result)
	}
	for _, shown := range regexp.MustCompile("(?s)```text\n(.*?)```").FindAllStringSubmatch(string(page), -1) {
		for line := range strings.Lines(shown[1]) {
			if line != "…\n" && !strings.Contains(result.Stdout, line) {
				t.Errorf("the page shows %q, which is not in:\n%s", line, result.Stdout)
			}
		}
	}
	expectPaths(t, w, map[string]bool{"dirs/build-1": false, "dirs/build-2": false, "dirs/build-10": true})
}
