package capture

import (
	"cmp"
	"context"
	"maps"
	"path"
	"regexp"
	"runtime"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/client"

	"github.com/reaper/reaper/plugins/docker/internal/endpoint"
	"github.com/reaper/reaper/sdk"
)

// volumeName matches neither a path nor a Windows drive letter.
var volumeName = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9_.-]+$`)

type hostConfig struct {
	Binds         []string
	VolumeDriver  string
	RestartPolicy struct{ Name string }
	Mounts        []struct {
		Type, Source  string
		VolumeOptions struct {
			Labels       sdk.Labels
			DriverConfig struct {
				Name    string
				Options map[string]string
			}
		}
	}
}

func (h hostConfig) restarts() bool {
	return h.RestartPolicy.Name != "" && h.RestartPolicy.Name != "no"
}

// createVolumes makes the named volumes that the engine would otherwise make by itself, unlabelled.
func (p *proxy) createVolumes(ctx context.Context, host hostConfig) error {
	var volumes []client.VolumeCreateOptions
	for _, bind := range host.Binds {
		if source, _, ok := strings.Cut(bind, ":"); ok {
			volumes = append(volumes, client.VolumeCreateOptions{Name: source, Driver: host.VolumeDriver})
		}
	}
	for _, m := range host.Mounts {
		if options := m.VolumeOptions; m.Type == "volume" {
			volumes = append(volumes, client.VolumeCreateOptions{
				Name: m.Source, Labels: options.Labels, Driver: options.DriverConfig.Name, DriverOpts: options.DriverConfig.Options,
			})
		}
	}
	for _, volume := range volumes {
		labels := sdk.Labels{}
		maps.Copy(labels, volume.Labels)
		if !volumeName.MatchString(volume.Name) || outlivesRuns(volume.Name, labels) {
			continue
		}
		_, err := p.engine.API.VolumeInspect(ctx, volume.Name, client.VolumeInspectOptions{})
		if errdefs.IsNotFound(err) {
			p.claim(labels)
			volume.Labels = labels
			_, err = p.engine.API.VolumeCreate(ctx, volume)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// mountRealSocket gives a container that asks for the capture socket the engine's own. It is for
// containers that cannot reach this one, or that may be started when it is gone.
func (p *proxy) mountRealSocket(create object) {
	swap := func(source string) string {
		if p.isOwnSocket(source) {
			return p.realSocket()
		}
		return source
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

func (p *proxy) isOwnSocket(source string) bool {
	return path.Clean(strings.ReplaceAll(source, `\`, "/")) == path.Clean(p.address.Path)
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
