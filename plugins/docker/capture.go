package docker

import (
	"context"
	"os"
	"path/filepath"

	"github.com/hashicorp/go-hclog"
	"github.com/magiconair/properties"

	"github.com/reaper/reaper/internal/text"
	"github.com/reaper/reaper/plugins/docker/internal/capture"
	"github.com/reaper/reaper/sdk"
)

func (b *backend) Capture(ctx context.Context, req sdk.CaptureRequest) (sdk.Capture, error) {
	opened, err := capture.Start(ctx, capture.Engine{
		Backend: b, API: b.api, Endpoint: b.endpoint, Dial: b.dial,
		Settle: settle, Podman: b.podman.Load(), SameMachine: b.sameMachine,
	}, req)
	// Where Testcontainers escapes capture, Ryuk is all that cleans up after it.
	if path := testcontainersBypass(); path != "" {
		hclog.FromContext(ctx).Warn("Testcontainers escapes capture because tc.host is set; remove that line", "file", path)
	} else if err == nil {
		opened.Env["TESTCONTAINERS_RYUK_DISABLED"] = "true"
	}
	return opened, err
}

func captureNotes() []string {
	notes := []string{
		"capture misses a client that ignores DOCKER_HOST: docker -H or --context, Testcontainers' tc.host, podman itself",
		"capture misses what a container creates through a mounted real socket, such as /var/run/docker.sock",
		"capture misses pulled, loaded and buildx-built images, the classic builder's containers, and Swarm services",
		"capture misses the anonymous volumes of a container that Compose replaces",
	}
	if path := testcontainersBypass(); path != "" {
		notes = append(notes, "tc.host is set in "+path+", so Testcontainers escapes capture; remove that line")
	}
	return notes
}

// testcontainersBypass returns the file in which Testcontainers is told to ignore DOCKER_HOST, if any.
func testcontainersBypass() string {
	home, _ := os.UserHomeDir()
	path := filepath.Join(home, ".testcontainers.properties")
	data, _ := os.ReadFile(path)
	if setsHost(data) {
		return path
	}
	return ""
}

func setsHost(file []byte) bool {
	loader := properties.Loader{Encoding: properties.ISO_8859_1, DisableExpansion: true} // As Java saves it.
	if decoded, err := text.Decode(file); err == nil {
		loader.Encoding, file = properties.UTF8, []byte(decoded)
	}
	settings, err := loader.LoadBytes(file)
	return err == nil && settings.GetString("tc.host", "") != ""
}
