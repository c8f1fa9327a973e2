package docker

import (
	"context"

	"github.com/hashicorp/go-hclog"

	"github.com/reaper/reaper/internal/tcprops"
	"github.com/reaper/reaper/plugins/docker/internal/capture"
	"github.com/reaper/reaper/sdk"
)

func (b *backend) Capture(ctx context.Context, req sdk.CaptureRequest) (sdk.Capture, error) {
	// Where Testcontainers escapes capture, Ryuk is all that cleans up after it.
	settings := readTestcontainers()
	if settings.escapes() && req.Socket == nil {
		hclog.FromContext(ctx).Warn("Testcontainers escapes capture because tc.host is set; remove that line", "file", tcprops.Path())
	}
	return capture.Start(ctx, capture.Engine{
		Backend: b, API: b.api, Endpoint: b.endpoint, Dial: b.dial, Peek: b.peek, Now: b.engineNow, CacheDir: b.cacheDir,
		Settle: settle, Podman: b.podman.Load(), Testcontainers: settings.host == "", SameMachine: b.sameMachine,
	}, req)
}

func captureNotes() []string {
	return append([]string{
		"capture misses a client that ignores DOCKER_HOST: docker -H or --context, Testcontainers' tc.host, podman itself",
		"capture misses what a container creates through a mounted real socket, such as /var/run/docker.sock or --use-api-socket, unless it has a Testcontainers session's label",
		"capture misses pulled and loaded images, those of a buildx builder that is not the engine's own, the classic builder's containers, and Swarm services",
		"capture misses the anonymous volumes of a container that Compose replaces",
	}, readTestcontainers().notes()...)
}
