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
	composeService = "com.docker.compose.service"
	composeNumber  = "com.docker.compose.container-number"
)

var (
	// reuseLabels mark what Testcontainers for Java, Node and .NET keeps for the next test run.
	reuseLabels = []string{"org.testcontainers.hash", "org.testcontainers.container-hash", "org.testcontainers.reuse-hash"}
	// Compose names a replacement after the id of the container that it replaces.
	replacementName = regexp.MustCompile(`^([0-9a-f]{12})_`)
)

// containerCreate is what capture reads of a create's body.
type containerCreate struct {
	Image            string
	HostConfig       hostConfig
	NetworkingConfig struct{ EndpointsConfig map[string]struct{} }
}

// outlivesRuns reports whether a resource is meant to be there for later ones.
func (p *proxy) outlivesRuns(name string, labels sdk.Labels) bool {
	if labels.KeepAlive() || strings.HasPrefix(name, builderPrefix) {
		return true
	}
	if isReusable(labels) {
		return !p.request.OwnReusable
	}
	return p.ryuk.OptsOut(labels)
}

func isReusable(labels sdk.Labels) bool {
	return slices.ContainsFunc(reuseLabels, func(key string) bool { return labels[key] != "" })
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
	if err := p.holdJoined(name, labels, create); err != nil {
		return nil, err
	}
	kept := p.outlivesRuns(name, labels)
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
	p.chooseSocket(o, labels, !ours || p.request.Joined || isReusable(labels) || create.HostConfig.restarts())
	return o.withLabels(stamp.Container(labels, create.Image)).bytes(), nil
}

// replaced returns the id, or its start, of the container that Compose replaces by a create, if any.
func replaced(name string, labels sdk.Labels) string {
	old, replaces := labels[composeReplace]
	if match := replacementName.FindStringSubmatch(name); match != nil {
		old = match[1]
	}
	if !replaces || strings.Trim(old, "0123456789abcdef") != "" {
		return ""
	}
	return old
}

// succeed gives Compose's replacement for a container the owner that the container had, if any.
func (p *proxy) succeed(ctx context.Context, name string, labels sdk.Labels) error {
	old := replaced(name, labels)
	if old == "" {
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
	if p.request.Host == nil {
		return nil
	}
	// That label's run may have handed the container over, and be forgotten.
	successor := sdk.Resource{Ref: sdk.Ref{Kind: sdk.Sandbox}, Labels: maps.Clone(labels)}
	maps.DeleteFunc(successor.Labels, func(key, _ string) bool {
		return !slices.Contains([]string{sdk.LabelRun, composeProject, composeService, composeNumber}, key)
	})
	if successor.Labels[composeService] == "" {
		return nil
	}
	return p.request.Host.Tell(p.alive, sdk.CaptureEvent{Step: sdk.WillReplace, Resources: []sdk.Resource{found[0], successor}})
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
	if p.outlivesRuns(create.Name, labels) {
		return body, nil
	}
	p.claim(labels)
	return o.withLabels(labels).bytes(), nil
}
