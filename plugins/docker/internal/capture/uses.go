package capture

import (
	"encoding/json"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/reaper/reaper/sdk"
)

// Which requests use something that exists, or make something under a name.

var (
	usesContainer = regexp.MustCompile(`^/containers/(.+)/(?:start|restart|unpause|exec|attach|attach/ws)$`)
	joinsNetwork  = regexp.MustCompile(`^/networks/(.+)/connect$`)
	// builtinNetworks are no run's, and most creates name one.
	builtinNetworks = []string{"", "default", "bridge", "host", "none"}
)

// holdUsed holds what a request other than a create is about to use.
func (p *proxy) holdUsed(r *http.Request, call string) error {
	if !p.holds() || r.Method != http.MethodPost && !strings.HasSuffix(call, "/attach/ws") {
		return nil
	}
	var used []sdk.Ref
	if match := usesContainer.FindStringSubmatch(call); match != nil {
		used = []sdk.Ref{{Kind: sdk.Sandbox, Name: match[1]}}
	} else if match := joinsNetwork.FindStringSubmatch(call); match != nil {
		body, err := readBody(r)
		if err != nil {
			return holdError{err}
		}
		setBody(r, body)
		var connect struct{ Container string }
		if json.Unmarshal(body, &connect) == nil && connect.Container != "" { // Else the engine refuses it.
			used = append(networks(match[1]), sdk.Ref{Kind: sdk.Sandbox, Name: connect.Container})
		}
	}
	_, err := p.holdNamed(used)
	return err
}

// holdJoined holds what a new container will depend on, and announces the names that it will take.
func (p *proxy) holdJoined(name string, labels sdk.Labels, create containerCreate) error {
	if p.request.Host == nil {
		return nil
	}
	host := create.HostConfig
	containers := []string{replaced(name, labels)}
	for _, mode := range []string{host.PidMode, host.IpcMode, host.NetworkMode} {
		if other, joins := strings.CutPrefix(mode, "container:"); joins {
			containers = append(containers, other)
		}
	}
	for _, from := range host.VolumesFrom {
		other, _, _ := strings.Cut(from, ":")
		containers = append(containers, other)
	}
	used := networks(append(slices.Sorted(maps.Keys(create.NetworkingConfig.EndpointsConfig)), host.NetworkMode)...)
	for _, other := range containers {
		if other != "" {
			used = append(used, sdk.Ref{Kind: sdk.Sandbox, Name: other})
		}
	}
	for _, volume := range host.namedVolumes() {
		used = append(used, sdk.Ref{Kind: sdk.Volume, Name: volume.Name})
	}
	absent, err := p.holdNamed(used)
	if err != nil {
		return err
	}
	// The engine makes the volumes that are absent.
	made := slices.DeleteFunc(absent, func(ref sdk.Ref) bool { return ref.Kind != sdk.Volume })
	return p.awaitRemovals(append(made, sdk.Ref{Kind: sdk.Sandbox, Name: name}))
}

func networks(names ...string) (refs []sdk.Ref) {
	for _, name := range names {
		if !slices.Contains(builtinNetworks, name) && !strings.HasPrefix(name, "container:") {
			refs = append(refs, sdk.Ref{Kind: sdk.Network, Name: name})
		}
	}
	return refs
}

// announcing adds to the stamper of a network or a volume the wait for a removal of its name.
func (p *proxy) announcing(kind sdk.Kind, stamp stamper) stamper {
	return func(r *http.Request, body []byte) ([]byte, error) {
		var create struct{ Name string }
		if p.request.Host != nil && json.Unmarshal(body, &create) == nil {
			if err := p.awaitRemovals([]sdk.Ref{{Kind: kind, Name: create.Name}}); err != nil {
				return nil, err
			}
		}
		return stamp(r, body)
	}
}
