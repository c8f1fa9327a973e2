package conformance

import (
	"time"

	"github.com/reaper/reaper/sdk"
)

func createReports(t *trial) {
	req := t.request(t.mainKind(), "made")
	if t.declares(Labels) {
		req.Labels = sdk.Labels{"reaper-test.owner": t.stem}
	}
	made, err := t.create(req)
	t.check(err, "create")
	t.wantPresent(made.Ref, "after Create returned it")
	t.wantLabels(made, req.Labels, "what Create returned")
	if listed := t.lookUp(made.Ref); listed.Ref != made.Ref {
		t.failf("Create returned %+v, but the listing has %+v", made.Ref, listed.Ref)
	}
}

func createRefusesTakenName(t *trial) {
	req := t.request(t.mainKind(), "taken")
	first := t.fixture(req)
	if first.Name != req.Name {
		t.notef("the backend chooses names, so none can be taken")
		return
	}
	if _, err := t.create(req); err == nil || isGone(err) {
		t.failf("creating a name that is taken gave %s", answer(err))
	}
	t.wantPresent(first, "after a create of its name failed")
}

func deadlineMoves(t *trial) {
	// The tolerance covers rounding, the calls' own time, and a server's clock that is a little off.
	tolerance := t.description.Capabilities.DeadlineStep + time.Minute
	wantNear := func(got, want time.Time, what string) {
		if got.Sub(want).Abs() > tolerance {
			t.failf("%s the deadline %s, want %s", what, got.Format(time.RFC3339), want.Format(time.RFC3339))
		}
	}
	now, req := time.Now(), t.request(t.description.DeadlineKind(), "deadline")
	req.Deadline = now.Add(6 * tolerance)
	ref := t.fixture(req)
	wantNear(t.lookUp(ref).Deadline, req.Deadline, "a new sandbox is listed with")
	for _, want := range []time.Time{now.Add(9 * tolerance), now.Add(3 * tolerance)} {
		wantNear(t.setDeadline(ref, want), want, "SetDeadline returned")
		wantNear(t.lookUp(ref).Deadline, want, "after SetDeadline, the sandbox is listed with")
	}
	t.wantPresent(ref, "before its deadline")
}

func deadlineDeletes(t *trial) {
	step := t.description.Capabilities.DeadlineStep
	if step > t.config.Timeout/4 {
		t.notef("no deadline was waited out, since the backend counts in steps of %s", step)
		return
	}
	ref := t.fixture(t.request(t.description.DeadlineKind(), "expiring"))
	t.setDeadline(ref, time.Now().Add(step+time.Second))
	t.eventually("the sandbox was deleted at its deadline", func() bool { return !t.exists(ref) })
}

func (t *trial) setDeadline(ref sdk.Ref, deadline time.Time) (got time.Time) {
	t.check(t.retrying(func() (err error) {
		got, err = t.client.SetDeadline(t.ctx, sdk.DeadlineRequest{Ref: ref, Deadline: deadline})
		return err
	}), "set a deadline")
	return got
}
