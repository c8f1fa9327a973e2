//go:build unix

package manual

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/internal/test/dockerrig"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/internal/test/world"
)

func TestMain(m *testing.M) {
	code := m.Run()
	dockerrig.CloseShared()
	os.Exit(code)
}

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
	if engine.HasContainer(t, strings.TrimSpace(result.Stdout)) {
		t.Error("the container has outlived the tool")
	}

	doomed := w.Start(w.Command(tool, dockerrig.Image, "sh", "-c", `sleep 600 & echo "$CONTAINER"; wait`))
	doomed.Await("the command runs", func() bool { return doomed.Output().Stdout != "" })
	container := strings.TrimSpace(doomed.Output().Stdout)
	if !engine.HasContainer(t, container) {
		t.Fatal("the tool made no container")
	}
	doomed.Kill()
	w.AwaitNothingLeft()
	if engine.HasContainer(t, container) || !engine.HasContainer(t, bystander) {
		t.Errorf("want only the bystander left, and got %+v", engine.Containers(t))
	}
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
