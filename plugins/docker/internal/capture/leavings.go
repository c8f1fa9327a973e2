package capture

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"sync"

	"github.com/hashicorp/go-hclog"
	"github.com/moby/moby/client"

	"github.com/reaper/reaper/sdk"
)

var startsWork = regexp.MustCompile(`^/containers/(.+)/(start|exec)$`)

// leavings are what clients have started that is not the run's, and so will not end with it.
type leavings struct {
	mu sync.Mutex
	// others has the containers that are not the run's, by id and by each name that a client gave.
	others map[string]sdk.Resource
	// started has those containers' ids, and execs has the container of each exec in one.
	started []string
	execs   map[string]sdk.Resource
}

// meet notes what a client's name for a container stands for now.
func (l *leavings) meet(name string, container sdk.Resource, owned bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.others == nil {
		l.others, l.execs = map[string]sdk.Resource{}, map[string]sdk.Resource{}
	}
	if delete(l.others, name); !owned && container.Kind == sdk.Sandbox {
		l.others[name], l.others[container.ID] = container, container
	}
}

// watcher returns what reads the answer to a call, or nil if the call can leave nothing.
func (l *leavings) watcher(call string) func(*http.Response) error {
	match := startsWork.FindStringSubmatch(call)
	if match == nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	container, isOther := l.others[match[1]]
	if !isOther {
		return nil
	}
	return func(resp *http.Response) error {
		body, err := peekBody(resp)
		l.mu.Lock()
		defer l.mu.Unlock()
		var exec struct{ ID string }
		if resp.StatusCode == http.StatusNoContent { // One that was running already gives 304.
			l.started = append(l.started, container.ID)
		} else if resp.StatusCode == http.StatusCreated && json.Unmarshal(body, &exec) == nil {
			l.execs[exec.ID] = container
		}
		return err
	}
}

// tellLeavings tells the host of those that still run. It is only news, so a failure is no error.
func (p *proxy) tellLeavings(ctx context.Context) {
	l := &p.leavings
	l.mu.Lock()
	started, execs := slices.Clone(l.started), maps.Clone(l.execs)
	l.mu.Unlock()
	var left []sdk.Resource
	var err error
	if len(started) > 0 {
		left, err = p.engine.Backend.List(ctx, sdk.Filter{Kind: sdk.Sandbox, Names: started})
		left = slices.DeleteFunc(left, func(c sdk.Resource) bool { return c.State == sdk.Stopped || c.State == "removing" || c.State == "dead" })
	}
	for _, id := range slices.Sorted(maps.Keys(execs)) {
		// The engine soon forgets an exec that has ended.
		if exec, err := p.engine.API.ExecInspect(ctx, id, client.ExecInspectOptions{}); err == nil && exec.Running {
			left = append(left, sdk.Resource{Ref: sdk.Ref{Kind: sdk.Exec, Name: execs[id].Name, ID: id}, State: sdk.Running, Labels: execs[id].Labels})
		}
	}
	if len(left) > 0 {
		err = p.request.Host.Tell(ctx, sdk.CaptureEvent{Step: sdk.DidLeave, Resources: left})
	}
	if err != nil {
		hclog.FromContext(ctx).Debug("cannot tell what a capture's clients left running", "error", err)
	}
}
