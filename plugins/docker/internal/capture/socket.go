package capture

import (
	"cmp"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"

	"github.com/reaper/reaper/plugins/docker/internal/endpoint"
	"github.com/reaper/reaper/sdk"
)

// chooseSocket decides which socket a container gets that asks for the one in its client's
// environment: the capture socket, unless it cannot reach that or may be started when that is gone.
// Testcontainers has been told the real socket's path, so it asks by that.
func (p *proxy) chooseSocket(create object, labels sdk.Labels, mayOutlast bool) {
	swap := func(source string) string {
		switch asks := samePath(source, p.address.Path) || labels["org.testcontainers"] == "true" && samePath(source, p.realSocket()); {
		case !asks:
			return source
		case mayOutlast || !p.mountable():
			return p.realSocket()
		}
		return p.address.Path
	}
	edit(create, "HostConfig", func(host object) object {
		edit(host, "Binds", func(binds []string) []string {
			for i, bind := range binds {
				if source, rest, ok := strings.Cut(bind, ":"); ok {
					binds[i] = swap(source) + ":" + rest
				}
			}
			return binds
		})
		edit(host, "Mounts", func(mounts []object) []object {
			for _, m := range mounts {
				edit(m, "Source", swap)
			}
			return mounts
		})
		return host
	})
}

func samePath(source, socket string) bool {
	return path.Clean(strings.ReplaceAll(source, `\`, "/")) == path.Clean(socket)
}

// probeMounts asks the engine whether it sees a new file beside the socket. The same host name does
// not show that: a container on the host's network has it too. The engine checks a create's mounts
// before it looks for the image, and no image has this digest, so nothing is made.
func (p *proxy) probeMounts() bool {
	if !p.engine.SameMachine || p.engine.Podman {
		return p.engine.SameMachine
	}
	file, err := os.CreateTemp(filepath.Dir(p.address.Path), "probe")
	if err != nil {
		return false
	}
	_ = file.Close()
	defer os.Remove(file.Name())
	_, err = p.engine.API.ContainerCreate(p.alive, client.ContainerCreateOptions{
		Config:     &container.Config{Image: "sha256:" + strings.Repeat("0", 64)},
		HostConfig: &container.HostConfig{Mounts: []mount.Mount{{Type: mount.TypeBind, Source: file.Name(), Target: "/probe"}}},
	})
	return errdefs.IsNotFound(err)
}

// realSocket returns the engine's socket as the engine's own machine names it.
func (p *proxy) realSocket() string {
	at := p.engine.Endpoint
	switch {
	case at.Scheme == endpoint.SSH:
		return cmp.Or(strings.TrimRight(at.Path, "/"), endpoint.SystemSocket)
	case at.Scheme == endpoint.Unix && runtime.GOOS == "linux" && !strings.Contains(at.Path, "/.docker/desktop/"):
		return at.Path
	}
	return endpoint.SystemSocket
}
