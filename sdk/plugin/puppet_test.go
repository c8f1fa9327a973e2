package plugin_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/sdk"
)

// puppet is a backend that notes what it is asked, and does what a name tells it to.
type puppet struct{ dir string }

var (
	moment      = time.UnixMilli(1_700_000_000_123)
	errBusy     = errors.New("busy")
	description = sdk.Description{
		Endpoint: "resolved", Identity: "one", Program: "/bin/tool", Local: true,
		Kinds: []sdk.Kind{sdk.Sandbox, sdk.Volume}, Concurrency: 7, Settle: 3 * time.Second, ListLags: true, Notes: []string{"a note"},
		Capabilities: sdk.Capabilities{
			Labels: true, Create: true, CreateStates: []sdk.State{sdk.Paused}, SetDeadline: true,
			DeadlineStep: time.Minute, Exec: true, ExecOnHost: true, Capture: true, Examine: true, Remove: true, Resolve: true,
		},
	}
	resource = sdk.Resource{
		Ref: sdk.Ref{Kind: sdk.Volume, Name: "naïve $(x)", ID: "7"}, State: "odd", Labels: sdk.Labels{"a": "b", "empty": ""},
		Created: moment, Deadline: moment.Add(time.Hour), UsedBy: []sdk.Ref{{Kind: sdk.Sandbox, Name: "user"}},
	}
	ties = sdk.Ties{
		Ref: resource.Ref, Parts: []sdk.Ref{{Name: "part"}}, UsedBy: resource.UsedBy, WritesTo: []sdk.Ref{{Name: "data"}},
		WritesOutside: true, StopTimeout: 1500 * time.Millisecond,
	}
)

func asJSON[T any](value T) string {
	text, _ := json.Marshal(value)
	return string(text)
}

func (p puppet) open(ctx context.Context, req sdk.OpenRequest) (sdk.Backend, sdk.Description, error) {
	note(p.dir, "Open", asJSON(req))
	order, _ := os.ReadFile(filepath.Join(p.dir, "on-open"))
	d := description
	if string(order) == "change" {
		d.Identity = "two"
	}
	if string(order) == "minimal" {
		return struct{ sdk.Backend }{p}, sdk.Description{}, nil
	}
	return p, d, p.obey(ctx, string(order))
}

func (p puppet) obey(ctx context.Context, order string) error {
	switch order {
	case "gone":
		return fmt.Errorf("no such thing: %w", sdk.ErrGone)
	case "retry":
		return sdk.Retry(errors.New("later"), 2*time.Second)
	case "busy":
		return errBusy
	case "broken":
		return errors.New("broken \xff")
	case "panic":
		panic("out of cheese")
	case "wait":
		note(p.dir, "waiting", "")
		<-ctx.Done()
		note(p.dir, "cancelled", "")
		return ctx.Err()
	case "hang":
		note(p.dir, "waiting", "")
		time.Sleep(2 * rig.Patience)
	case "log":
		hclog.FromContext(ctx).Debug("too fine")
		hclog.FromContext(ctx).Info("for the record", "box", "b1")
		hclog.FromContext(ctx).Warn("mind this")
	case "fork":
		config := configFor("child", p.dir)
		child := exec.Command(config.Path, config.Args...)
		child.Stdout, child.Stderr = realStdout, realStderr
		note(p.dir, "cookie", os.Getenv("REAPER_PLUGIN"))
		return child.Start()
	}
	return nil
}

// go-plugin replaces os.Stdout and os.Stderr.
var realStdout, realStderr = os.Stdout, os.Stderr

func (p puppet) RemoveByName(ctx context.Context, ref sdk.Ref) error {
	note(p.dir, "RemoveByName", asJSON(ref))
	return p.obey(ctx, ref.Name)
}

func (p puppet) List(ctx context.Context, filter sdk.Filter) ([]sdk.Resource, error) {
	note(p.dir, "List", asJSON(filter))
	return []sdk.Resource{resource, {Ref: sdk.Ref{Name: "bare"}}}, p.obey(ctx, string(filter.Kind))
}

func (puppet) Classify(err error) sdk.Verdict {
	if errors.Is(err, errBusy) {
		return sdk.Verdict{Class: sdk.Transient, Wait: time.Minute}
	}
	return sdk.Classify(err)
}

func (p puppet) Examine(ctx context.Context, refs []sdk.Ref) ([]sdk.Ties, error) {
	note(p.dir, "Examine", asJSON(refs))
	return []sdk.Ties{ties}, p.obey(ctx, refs[0].Name)
}

func (p puppet) Stop(ctx context.Context, req sdk.StopRequest) error {
	note(p.dir, "Stop", asJSON(req))
	if deadline, _ := ctx.Deadline(); time.Until(deadline) < req.Timeout/2 {
		return errors.New("the call would end before the timeout")
	}
	return p.obey(ctx, req.Ref.Name)
}

func (p puppet) Remove(ctx context.Context, req sdk.RemoveRequest) (sdk.Removal, error) {
	note(p.dir, "Remove", asJSON(req))
	return sdk.Removal{Spared: resource.UsedBy, Ended: []sdk.Ref{resource.Ref}}, p.obey(ctx, req.Ref.Name)
}

func (p puppet) Resolve(ctx context.Context, names []string) ([]sdk.Ref, error) {
	note(p.dir, "Resolve", asJSON(names))
	return []sdk.Ref{resource.Ref}, p.obey(ctx, names[0])
}

func (p puppet) Create(ctx context.Context, req sdk.CreateRequest) (sdk.Resource, error) {
	note(p.dir, "Create", asJSON(req))
	return resource, p.obey(ctx, req.Name)
}

func (p puppet) SetDeadline(ctx context.Context, req sdk.DeadlineRequest) (time.Time, error) {
	note(p.dir, "SetDeadline", asJSON(req))
	return req.Deadline.Add(-time.Minute), p.obey(ctx, req.Ref.Name)
}

func (p puppet) Exec(ctx context.Context, req sdk.ExecRequest) (int, error) {
	for _, arg := range req.Command {
		_, _ = io.WriteString(req.Stdout, arg)
	}
	_, _ = io.WriteString(req.Stderr, req.Sandbox.Name)
	return 42, p.obey(ctx, req.Sandbox.Name)
}

func (p puppet) Capture(ctx context.Context, req sdk.CaptureRequest) (sdk.Capture, error) {
	note(p.dir, "Capture", asJSON(req))
	for step := range strings.FieldsSeq(req.Labels["tell"]) {
		go func() {
			err := req.Host.Tell(context.WithoutCancel(ctx), sdk.CaptureEvent{Step: sdk.CaptureStep(step), Resources: []sdk.Resource{resource}})
			note(p.dir, "told-"+step, fmt.Sprint(err))
		}()
	}
	return sdk.Capture{Env: map[string]string{"SET": "x", "UNSET": ""}, Stop: func(ctx context.Context) error {
		note(p.dir, "stopped", "")
		return p.obey(ctx, req.Labels["stop"])
	}, MoveDeadline: func(_ context.Context, deadline time.Time) error {
		note(p.dir, "moved", asJSON(deadline))
		return nil
	}}, p.obey(ctx, req.Labels["start"])
}

func (p puppet) Close() error {
	note(p.dir, "closed", "")
	return nil
}
