package capture

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/client"

	"github.com/reaper/reaper/sdk"
)

// volumeName matches neither a path nor a Windows drive letter.
var volumeName = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9_.-]+$`)

type hostConfig struct {
	PidMode, IpcMode, NetworkMode string
	Binds, VolumesFrom            []string
	VolumeDriver                  string
	RestartPolicy                 struct{ Name string }
	Mounts                        []struct {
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

// namedVolumes returns the volumes that are mounted by name, as the engine would make them.
func (h hostConfig) namedVolumes() (volumes []client.VolumeCreateOptions) {
	for _, bind := range h.Binds {
		if source, _, ok := strings.Cut(bind, ":"); ok {
			volumes = append(volumes, client.VolumeCreateOptions{Name: source, Driver: h.VolumeDriver})
		}
	}
	for _, m := range h.Mounts {
		if options := m.VolumeOptions; m.Type == "volume" {
			volumes = append(volumes, client.VolumeCreateOptions{
				Name: m.Source, Labels: options.Labels, Driver: options.DriverConfig.Name, DriverOpts: options.DriverConfig.Options,
			})
		}
	}
	return slices.DeleteFunc(volumes, func(v client.VolumeCreateOptions) bool { return !volumeName.MatchString(v.Name) })
}

// createVolumes makes the named volumes that the engine would otherwise make by itself, unlabelled.
func (p *proxy) createVolumes(ctx context.Context, host hostConfig) error {
	for _, volume := range host.namedVolumes() {
		labels := sdk.Labels{}
		maps.Copy(labels, volume.Labels)
		if p.outlivesRuns(volume.Name, labels) {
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
