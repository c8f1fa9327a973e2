// Package docker is reaper's backend for Docker and Podman engines: containers, networks, volumes
// and images.
package docker

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"os"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/moby/moby/client"

	"github.com/reaper/reaper/plugins/docker/internal/ancestry"
	"github.com/reaper/reaper/plugins/docker/internal/endpoint"
	"github.com/reaper/reaper/sdk"
)

const (
	settle      = 2 * time.Second
	concurrency = 32
)

type backend struct {
	api      *client.Client
	http     *http.Client
	endpoint endpoint.Endpoint
	dial     endpoint.Dialer
	podman   atomic.Bool
	// sameMachine means that the engine seems to be on this machine.
	sameMachine bool
	// ahead is how far the engine's clock is ahead of this machine's.
	ahead time.Duration
	// imageLabels maps an image's id to its sdk.Labels, which never change.
	imageLabels sync.Map
	// hosts maps a container's id to the []string of those whose namespaces it joins, which never change.
	hosts sync.Map
	// ancestors are the images that have been removed, or seen to be the base of another.
	ancestors ancestry.Book
	cacheDir  string
}

var (
	_ sdk.Opener   = Open
	_ sdk.Creator  = (*backend)(nil)
	_ sdk.Execer   = (*backend)(nil)
	_ sdk.Capturer = (*backend)(nil)
	_ sdk.Examiner = (*backend)(nil)
	_ sdk.Remover  = (*backend)(nil)
)

// Open connects to an engine. The target is an address as in DOCKER_HOST, or the name of a Docker
// context. An empty one means the docker CLI's engine, else a rootless or Podman socket.
func Open(ctx context.Context, req sdk.OpenRequest) (sdk.Backend, sdk.Description, error) {
	at, err := endpoint.Find(req.Target)
	if err != nil {
		return nil, sdk.Description{}, err
	}
	b, err := connect(at)
	if err != nil {
		return nil, sdk.Description{}, err
	}
	description, err := b.describe(ctx)
	if err != nil {
		_ = b.Close()
		return nil, sdk.Description{}, b.explain(err)
	}
	b.cacheDir = req.CacheDir
	b.ancestors = ancestry.Open(req.CacheDir, cmp.Or(description.Identity, description.Endpoint))
	return b, description, nil
}

func connect(at endpoint.Endpoint) (_ *backend, err error) {
	b := &backend{endpoint: at}
	if b.dial, err = at.Dialer(); err != nil {
		return nil, err
	}
	host, prefix := at.HTTPHost()
	b.http = &http.Client{Transport: b.dial.Transport(), CheckRedirect: client.CheckRedirect}
	b.api, err = client.New(
		client.WithHost("tcp://"+host+prefix),
		client.WithHTTPClient(b.http),
		client.WithHTTPResponseHook(func(resp *http.Response) {
			if resp.Header.Get("Libpod-Api-Version") != "" {
				b.podman.Store(true)
			}
		}),
	)
	return b, err
}

func (b *backend) describe(ctx context.Context) (sdk.Description, error) {
	if _, err := b.api.Ping(ctx, client.PingOptions{NegotiateAPIVersion: true}); err != nil {
		return sdk.Description{}, err
	}
	asked := time.Now()
	result, err := b.api.Info(ctx, client.InfoOptions{})
	if err != nil {
		return sdk.Description{}, err
	}
	b.ahead = clockLead(result.Info.SystemTime, asked, time.Now())
	hostname, _ := os.Hostname()
	b.sameMachine = b.endpoint.Scheme == endpoint.Unix && result.Info.Name == hostname &&
		!strings.HasPrefix(result.Info.DockerRootDir, "/var/snap/") // A snap has a /tmp of its own.
	if _, err := os.Stat(result.Info.DockerRootDir); b.podman.Load() && os.IsNotExist(err) {
		b.sameMachine = false // Podman, unlike Docker, cannot be asked whether it sees a file.
	}

	description := sdk.Description{
		Endpoint:    b.endpoint.String(),
		Identity:    result.Info.ID,
		Local:       b.endpoint.Local(),
		Kinds:       []sdk.Kind{sdk.Sandbox, sdk.Network, sdk.Volume, sdk.Image},
		Concurrency: b.concurrency(),
		Settle:      settle,
		Capabilities: sdk.Capabilities{
			Labels: true, Create: true, CreateStates: []sdk.State{sdk.Stopped, sdk.Paused}, Exec: true, Capture: true,
			Examine: true, Remove: true, Stand: runtime.GOOS != "windows",
		},
		Notes: captureNotes(),
	}
	if b.podman.Load() {
		description.Identity = "" // Podman makes one up for each request.
	}
	return description, nil
}

func (b *backend) concurrency() int {
	if b.endpoint.Scheme == endpoint.SSH {
		return endpoint.MaxLogins
	}
	return concurrency
}

// engineNow is the time by the engine's clock.
func (b *backend) engineNow() time.Time { return time.Now().Add(b.ahead) }

// clockLead returns the least lead that explains the time an engine gave between asked and answered.
func clockLead(engineTime string, asked, answered time.Time) time.Duration {
	at, err := time.Parse(time.RFC3339, engineTime)
	switch {
	case err == nil && at.After(answered):
		return at.Sub(answered)
	case err == nil && at.Before(asked.Add(-time.Second)): // It may have been cut to whole seconds.
		return at.Sub(asked)
	}
	return 0
}

// localTime converts from the engine's clock, since the host compares creation times with its own.
func (b *backend) localTime(t time.Time) time.Time {
	if t.Unix() <= 0 {
		return time.Time{}
	}
	return t.Add(-b.ahead)
}

func (b *backend) Close() error {
	b.http.CloseIdleConnections()
	return b.api.Close()
}

func (b *backend) List(ctx context.Context, filter sdk.Filter) (found []sdk.Resource, err error) {
	switch filter.Kind {
	case sdk.Sandbox:
		found, err = b.listContainers(ctx, filter)
	case sdk.Network:
		found, err = b.listNetworks(ctx, filter)
	case sdk.Volume:
		found, err = b.listVolumes(ctx, filter)
	case sdk.Image:
		found, err = b.listImages(ctx, filter)
	default:
		err = unknownKind(filter.Kind)
	}
	return found, b.explain(err)
}

func unknownKind(kind sdk.Kind) error {
	return fmt.Errorf("docker has no kind %q; use sandbox, network, volume or image", kind)
}
