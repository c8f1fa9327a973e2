package capture

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/client"

	"github.com/reaper/reaper/plugins/docker/internal/stamp"
	"github.com/reaper/reaper/sdk"
)

const (
	builderPrefix  = "buildx_buildkit_"
	composeReplace = "com.docker.compose.replace"
)

var (
	// reuseLabels mark what Testcontainers for Java, Node and .NET keeps for the next test run.
	reuseLabels = []string{"org.testcontainers.hash", "org.testcontainers.container-hash", "org.testcontainers.reuse-hash"}
	// Compose names a replacement after the id of the container that it replaces.
	replacementName = regexp.MustCompile(`^([0-9a-f]{12})_`)
)

// containerCreate is what capture reads of a create's body.
type containerCreate struct {
	Image      string
	HostConfig hostConfig
}

// outlivesRuns reports whether a resource is meant to be there for later ones.
func outlivesRuns(name string, labels sdk.Labels) bool {
	return labels.KeepAlive() || strings.HasPrefix(name, builderPrefix) ||
		slices.ContainsFunc(reuseLabels, func(key string) bool { return labels[key] != "" })
}

// claim adds the run's labels, unless the client has named another run, such as one nested in it.
func (p *proxy) claim(labels sdk.Labels) {
	if run := labels[sdk.LabelRun]; run == "" || run == p.request.Labels[sdk.LabelRun] {
		maps.Copy(labels, p.request.Labels)
	}
}

func parseCreate(body []byte) (object, sdk.Labels, error) {
	o, err := parseObject(body)
	if err != nil {
		return nil, nil, err
	}
	labels, err := o.labels()
	return o, labels, err
}

func (p *proxy) stampContainer(r *http.Request, body []byte) ([]byte, error) {
	o, labels, err := parseCreate(body)
	if err != nil {
		return nil, err
	}
	var create containerCreate
	if err := json.Unmarshal(body, &create); err != nil {
		return nil, fmt.Errorf("its body is malformed: %w", err)
	}
	name := strings.TrimPrefix(r.URL.Query().Get("name"), "/")
	kept := outlivesRuns(name, labels)
	if _, replaces := labels[composeReplace]; replaces && !kept {
		if err := p.succeed(r.Context(), name, labels); err != nil {
			return nil, engineError{err}
		}
	} else if !kept {
		p.claim(labels)
	}
	ours := !kept && labels.Contain(p.request.Labels)
	if ours && p.captures(sdk.Volume) {
		if err := p.createVolumes(r.Context(), create.HostConfig); err != nil {
			return nil, engineError{err}
		}
	}
	if !ours || p.request.Joined || !p.engine.SameMachine || create.HostConfig.restarts() {
		p.mountRealSocket(o)
	}
	return o.withLabels(stamp.Container(labels, create.Image)).bytes(), nil
}

// succeed gives Compose's replacement for a container the owner that the container had, if any.
func (p *proxy) succeed(ctx context.Context, name string, labels sdk.Labels) error {
	old := labels[composeReplace]
	if match := replacementName.FindStringSubmatch(name); match != nil {
		old = match[1]
	}
	if old == "" || strings.Trim(old, "0123456789abcdef") != "" {
		return nil
	}
	result, err := p.engine.API.ContainerInspect(ctx, old, client.ContainerInspectOptions{})
	if errdefs.IsNotFound(err) {
		return nil
	}
	if err != nil {
		return err
	}
	found, err := p.engine.Backend.List(ctx, sdk.Filter{Kind: sdk.Sandbox, Names: []string{result.Container.ID}})
	if err != nil || len(found) == 0 || labels[sdk.LabelRun] != "" {
		return err
	}
	if found[0].Labels.Contain(p.request.Labels) {
		p.claim(labels)
		return nil
	}
	for _, key := range stamp.Keys() {
		if value := found[0].Labels[key]; value != "" {
			labels[key] = value
		}
	}
	return nil
}

// stampNamed is for networks and volumes. The engine leaves the labels of a volume that exists.
func (p *proxy) stampNamed(_ *http.Request, body []byte) ([]byte, error) {
	o, labels, err := parseCreate(body)
	if err != nil {
		return nil, err
	}
	var create struct{ Name string }
	if err := json.Unmarshal(body, &create); err != nil {
		return nil, fmt.Errorf("its body is malformed: %w", err)
	}
	if outlivesRuns(create.Name, labels) {
		return body, nil
	}
	p.claim(labels)
	return o.withLabels(labels).bytes(), nil
}
