package deadline_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/reaper/reaper/core/internal/deadline"
	"github.com/reaper/reaper/core/internal/dispatch"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/sdk"
)

// strictProvider counts in hours, and refuses a lifetime of over two days where others clamp it.
type strictProvider struct {
	sdk.Backend
	deadline time.Time
}

func (p *strictProvider) SetDeadline(_ context.Context, req sdk.DeadlineRequest) (time.Time, error) {
	if lifetime := time.Until(req.Deadline); lifetime <= 48*time.Hour {
		p.deadline = time.Now().Add(max(lifetime.Truncate(time.Hour), time.Hour))
	}
	return p.deadline, nil
}

func (p *strictProvider) open(context.Context, sdk.OpenRequest) (sdk.Backend, sdk.Description, error) {
	return p, sdk.Description{Capabilities: sdk.Capabilities{SetDeadline: true, DeadlineStep: time.Hour}}, nil
}

func TestMoves(t *testing.T) {
	in := func(hours float64) time.Time {
		if hours == 0 {
			return time.Time{}
		}
		return time.Now().Add(time.Duration(hours * float64(time.Hour)))
	}
	for name, c := range map[string]struct {
		move                    func(context.Context, *dispatch.Conn, sdk.Resource, time.Time) (time.Time, error)
		has, hard, wanted, gets float64
	}{
		"set shortens":                        {deadline.Set, 9, 0, 2.5, 2},
		"set stops at the hard deadline":      {deadline.Set, 1, 3.5, 9, 3},
		"set does not overshoot it by a step": {deadline.Set, 0.25, 0.5, 9, 0.25},
		"set leaves the overdue":              {deadline.Set, 0.25, -1, 9, 0.25},
		"extend does not shorten":             {deadline.Extend, 9, 0, 2.5, 9},
		"nor does its rounding":               {deadline.Extend, 2.25, 0, 2.5, 2.25},
		"extend adds no deadline":             {deadline.Extend, 0, 0, 2.5, 0},
		"never is the hard deadline":          {deadline.Extend, 1, 5.5, 0, 5},
		"never is what the provider accepts":  {deadline.Extend, 1, 0, 0, 23},
	} {
		provider := &strictProvider{deadline: in(c.has)}
		pool := dispatch.NewPool(dispatch.Catalog{InProcess: map[string]sdk.Opener{"strict": provider.open}, CallTimeout: time.Minute, Logger: hclog.NewNullLogger()})
		conn, err := pool.Open(t.Context(), dispatch.Target{Backend: "strict"}, "")
		rig.Check(t, err)
		sandbox := sdk.Resource{Deadline: provider.deadline, Labels: sdk.Labels{sdk.LabelDeadline: strconv.FormatInt(in(c.hard).Unix(), 10)}}
		got, err := c.move(t.Context(), conn, sandbox, in(c.wanted))
		if err != nil || !got.Equal(provider.deadline) || got.Sub(in(c.gets)).Abs() > 5*time.Minute {
			t.Errorf("%s: got %s (%v), the provider has %s, want %s", name, got, err, provider.deadline, in(c.gets))
		}
	}
}

func TestAJobsSandboxOutlastsItsDeadline(t *testing.T) {
	run := ledger.Run{Deadline: time.Now(), Job: &ledger.Job{LostAfter: time.Hour}}
	if got := deadline.Wanted(&dispatch.Conn{}, run); got.Sub(run.Deadline) != time.Hour {
		t.Errorf("the provider would delete it at %s, and the job expires at %s", got, run.Deadline)
	}
}
