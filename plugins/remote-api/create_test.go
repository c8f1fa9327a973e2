package remoteapi_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/reaper/reaper/internal/test/hosted"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/sdk"
)

func create(t *testing.T, b backend, lifetime time.Duration) sdk.Resource {
	t.Helper()
	made, err := b.Create(t.Context(), sdk.CreateRequest{Kind: sdk.Sandbox, Labels: ours, Deadline: time.Now().Add(lifetime)})
	rig.Check(t, err)
	return made
}

func setDeadline(t *testing.T, b backend, ref sdk.Ref, lifetime time.Duration) time.Time {
	t.Helper()
	got, err := b.SetDeadline(t.Context(), sdk.DeadlineRequest{Ref: ref, Deadline: time.Now().Add(lifetime)})
	rig.Check(t, err)
	return got
}

// wantLeft allows for rounding down to minutes, and for a slow machine.
func wantLeft(t *testing.T, deadline time.Time, want time.Duration) {
	t.Helper()
	if left := time.Until(deadline); left > want || left < want-2*time.Minute {
		t.Errorf("%s are left, want %s", left, want)
	}
}

func TestCreateSetsADeadlineThatDeletes(t *testing.T) {
	on(t, "e2b daytona", func(t *testing.T, server *hosted.Server) {
		made := create(t, open(t, server.Target), 5*time.Hour)
		wantLeft(t, made.Deadline, 5*time.Hour)
		server.Advance(5*time.Hour - 3*time.Minute)
		if box, _ := server.Get(made.ID); !box.Labels.Contain(ours) || box.State != sdk.Running {
			t.Errorf("before its deadline, the sandbox is %+v", box)
		}
		if server.Advance(3 * time.Minute); server.Has(made.ID) {
			t.Error("the sandbox outlived its deadline")
		}
	})
}

func TestCreateWithNoDeadlineOutlastsE2BsDefault(t *testing.T) {
	server := serve(t, "e2b")
	made, err := open(t, server.Target).Create(t.Context(), sdk.CreateRequest{Kind: sdk.Sandbox})
	rig.Check(t, err)
	if server.Advance(30 * time.Minute); !server.Has(made.ID) {
		t.Errorf("the sandbox was made at %s, and deleted at %s", made.Created, made.Deadline)
	}
}

func TestClampedDeadlineIsReadBack(t *testing.T) {
	on(t, "e2b daytona", func(t *testing.T, server *hosted.Server) {
		server.SetQuirks(hosted.Quirks{MaxLifetime: time.Hour})
		b := open(t, server.Target)
		made := create(t, b, 5*time.Hour)
		wantLeft(t, made.Deadline, time.Hour)
		wantLeft(t, setDeadline(t, b, made.Ref, 10*time.Minute), 10*time.Minute)
		wantLeft(t, setDeadline(t, b, made.Ref, 2*time.Hour), time.Hour)
	})
}

func TestIgnoredDeadlineIsReadBack(t *testing.T) {
	on(t, "e2b daytona", func(t *testing.T, server *hosted.Server) {
		server.SetQuirks(hosted.Quirks{IgnoreLifetime: true})
		b := open(t, server.Target)
		made := create(t, b, time.Hour)
		if moved := setDeadline(t, b, made.Ref, time.Hour); !made.Deadline.IsZero() || !moved.IsZero() {
			t.Errorf("reported the deadlines %s and %s, but there is none", made.Deadline, moved)
		}
	})
}

func TestTimerThatPausesIsNoDeadline(t *testing.T) {
	server := serve(t, "e2b")
	b := open(t, "e2b")
	for _, box := range []hosted.Box{{State: sdk.Paused}, {AutoPause: true, Deadline: time.Now().Add(time.Hour)}} {
		if got := setDeadline(t, b, refOf(server.Add(box)), time.Hour); !got.IsZero() {
			t.Errorf("%+v is said to be deleted at %s", box, got)
		}
	}
}

// Zero would turn Daytona's deadline off.
func TestLifetimeIsNeverZero(t *testing.T) {
	server := serve(t, "daytona")
	b := open(t, "daytona")
	made := create(t, b, time.Second)
	if made.Deadline.IsZero() || setDeadline(t, b, made.Ref, -time.Hour).IsZero() {
		t.Error("the sandbox has no deadline")
	}
	server.Advance(time.Minute)
	_, err := b.SetDeadline(t.Context(), sdk.DeadlineRequest{Ref: made.Ref, Deadline: time.Now().Add(time.Hour)})
	wantError(t, err, sdk.Gone)
}

func TestCreateIsRetriedOnlyIfItCannotHaveLanded(t *testing.T) {
	server := serve(t, "e2b")
	for status, class := range map[int]sdk.Class{429: sdk.Transient, 504: sdk.Permanent, 409: sdk.Permanent} {
		server.Fail("POST", status)
		_, err := open(t, "e2b").Create(t.Context(), sdk.CreateRequest{Kind: sdk.Sandbox})
		wantError(t, err, class, http.StatusText(status))
	}
}

func TestSandboxThatLostItsLabelsIsRemoved(t *testing.T) {
	server := serve(t, "e2b")
	b := open(t, edited(t, server, "labels: metadata, lifetime", "labels: tags, lifetime"))
	_, err := b.Create(t.Context(), sdk.CreateRequest{Kind: sdk.Sandbox, Labels: ours})
	wantError(t, err, sdk.Permanent, "dropped its labels")
	if left := server.Boxes(); len(left) > 0 {
		t.Errorf("left %+v", left)
	}
}

func TestCreateRefusesWhatTheProfileCannotSay(t *testing.T) {
	server := serve(t, "custom")
	b := open(t, server.Target)
	for says, req := range map[string]sdk.CreateRequest{
		"no lifetime section": {Deadline: time.Now().Add(time.Hour)}, "no command": {Command: []string{"true"}},
		"no image": {Image: "base"}, "create.states.paused": {State: sdk.Paused},
	} {
		req.Kind = sdk.Sandbox
		_, err := b.Create(t.Context(), req)
		wantError(t, err, sdk.Permanent, says)
	}
	if calls := server.Calls("POST"); len(calls) > 0 {
		t.Errorf("sent %s", strings.Join(calls, ", "))
	}
}
