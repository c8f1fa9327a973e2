// A test suite with real containers, which no crash or timeout leaves behind:
//
//	docker pull nginx:alpine
//	EXAMPLE_IMAGE=nginx:alpine go test ./examples/container-test
package containertest

import (
	"os"
	"strings"
	"testing"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/reapertest"
	"github.com/reaper/reaper/sdk"
)

func image(t *testing.T) string {
	name := os.Getenv("EXAMPLE_IMAGE")
	if name == "" {
		t.Skip("EXAMPLE_IMAGE names no image that keeps running and has a shell")
	}
	return name
}

func docker(t *testing.T, run *core.Run, args ...string) string {
	t.Helper()
	cmd := run.Command(t.Context(), "docker", args...)
	cmd.Stderr = t.Output()
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("docker %q: %v", args, err)
	}
	return strings.TrimSpace(string(output))
}

func TestWithAContainerThatTheRunCreates(t *testing.T) {
	t.Parallel()
	request := sdk.CreateRequest{Image: image(t)}
	run := reapertest.Begin(t)
	container, err := run.Create(t.Context(), "docker", request)
	if err != nil {
		t.Fatal(err)
	}
	if got := docker(t, run, "exec", container.Name, "sh", "-c", "echo $((6 * 7))"); got != "42" {
		t.Errorf("the container answered %q", got)
	}
}

func TestWithAContainerThatAnotherClientCreates(t *testing.T) {
	t.Parallel()
	name := image(t)
	run := reapertest.Begin(t)
	// From here on, the run owns whatever its commands create.
	if err := run.Capture(t.Context(), "docker"); err != nil {
		t.Fatal(err)
	}
	id := docker(t, run, "run", "--detach", name)
	if got := docker(t, run, "exec", id, "echo", "hello"); got != "hello" {
		t.Errorf("the container answered %q", got)
	}
}
