package capture

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"github.com/reaper/reaper/sdk"
)

// For a project that is already up, `compose up` sends only listings. They differ in the labels
// that they ask for besides the project's:
//
//	containers  config-hash   its plan; but also `ps -a`, `top` and `down --remove-orphans`
//	networks    none          its plan; but also `down` with no file
//	containers  oneoff=False  what it then starts; sent only by `up`, `start`, `run` and `scale`
//
// So only the last is a use. The others just wait, lest a plan count on what is being removed.
const (
	composeProject = "com.docker.compose.project"
	composeHash    = "com.docker.compose.config-hash"
	composeOneOff  = "com.docker.compose.oneoff"
)

// listed is what capture reads of a container or a network in a listing.
type listed struct {
	ID, Name string
	Names    []string
	Labels   sdk.Labels
}

// A reaction acts on what a listing has of others. It reports whether that may have outdated the listing.
type reaction func(others []listed) (outdated bool, err error)

// forwarderFor returns the handler that passes a request on.
func (p *proxy) forwarderFor(r *http.Request, call string) http.Handler {
	if watch := p.leavings.watcher(call); watch != nil { //nolint:bodyclose // It is no response.
		return p.forwardThrough(watch)
	}
	if relist := p.ryuk.Relister(r, call, clientOf(r)); relist != nil { //nolint:bodyclose // Nor is this.
		return p.forwardThrough(relist)
	}
	if !p.holds() || r.Method != http.MethodGet || !strings.Contains(r.UserAgent(), "compose") {
		return p.forward
	}
	var react reaction
	switch project, rest := projectFilter(r); {
	case project == "":
		return p.forward
	case call == "/containers/json" && slices.Equal(rest, []string{composeOneOff + "=False"}):
		react = func(others []listed) (bool, error) { return p.holdProject(project, others) }
	case call == "/containers/json" && slices.Equal(rest, []string{composeHash}):
		react = func(others []listed) (bool, error) { return p.awaitListed(sdk.Sandbox, others) }
	case call == "/networks" && len(rest) == 0:
		react = func(others []listed) (bool, error) { return p.awaitListed(sdk.Network, others) }
	default:
		return p.forward
	}
	return p.forwardThrough(func(resp *http.Response) error { return p.review(resp, react) })
}

func (p *proxy) forwardThrough(modify func(*http.Response) error) http.Handler {
	forward := *p.forward
	forward.ModifyResponse = modify
	return &forward
}

// projectFilter returns the project that a listing asks for, and the other labels that it asks for.
func projectFilter(r *http.Request) (project string, rest []string) {
	var filters map[string]map[string]bool
	if json.Unmarshal([]byte(r.URL.Query().Get("filters")), &filters) != nil || len(filters) != 1 {
		return "", nil
	}
	for label := range filters["label"] {
		if name, ok := strings.CutPrefix(label, composeProject+"="); ok {
			project = name
		} else {
			rest = append(rest, label)
		}
	}
	return project, rest
}

// review reads the engine's own answer, so that a project which is all the run's costs no further call.
func (p *proxy) review(resp *http.Response, react reaction) error {
	body, err := peekBody(resp)
	var items []listed
	if err != nil || resp.StatusCode != http.StatusOK || json.Unmarshal(body, &items) != nil {
		return err
	}
	outdated, err := react(slices.DeleteFunc(items, func(item listed) bool { return p.owns(item.Labels) }))
	if err != nil || !outdated {
		return err
	}
	again, err := p.forward.Transport.RoundTrip(resp.Request) //nolint:bodyclose // It becomes resp.
	if err == nil {
		*resp = *again
	}
	return err
}

func (p *proxy) holdProject(project string, containers []listed) (bool, error) {
	if !slices.ContainsFunc(containers, func(c listed) bool { return !p.told.has(identity{kind: sdk.Sandbox, id: c.ID}) }) {
		return false, nil
	}
	return true, p.hold([]sdk.Filter{
		{Kind: sdk.Sandbox, Labels: sdk.Labels{composeProject: project, composeOneOff: "False"}},
		{Kind: sdk.Network, Labels: sdk.Labels{composeProject: project}},
		{Kind: sdk.Volume, Labels: sdk.Labels{composeProject: project}},
	})
}

func (p *proxy) awaitListed(kind sdk.Kind, others []listed) (bool, error) {
	var refs []sdk.Ref
	for _, item := range others {
		if item.Labels[sdk.LabelRun] == "" {
			continue
		}
		for _, name := range append(item.Names, item.Name) {
			refs = append(refs, sdk.Ref{Kind: kind, Name: strings.TrimPrefix(name, "/")})
		}
	}
	return len(refs) > 0, p.awaitRemovals(refs)
}
