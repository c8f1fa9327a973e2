package plugin_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/sdk"
	"github.com/reaper/reaper/sdk/plugin"
)

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestEveryFieldCrossesTheWire(t *testing.T) {
	t.Parallel()
	dir, ctx := rig.TempDir(t), t.Context()
	config := configFor("plugin", dir)
	config.Open = sdk.OpenRequest{Target: "target", Program: "program", CacheDir: "cache"}
	client := launch(t, config)
	equal(t, awaitNote(t, dir, "Open"), asJSON(config.Open))
	equal(t, client.Description(), description)

	rig.Check(t, client.RemoveByName(ctx, resource.Ref))
	equal(t, awaitNote(t, dir, "RemoveByName"), asJSON(resource.Ref))

	// More than gRPC's default limit on a request.
	filter := sdk.Filter{Kind: sdk.Volume, Names: slices.Repeat([]string{strings.Repeat("n", 1024)}, 5000), Labels: resource.Labels}
	listed, err := client.List(ctx, filter)
	rig.Check(t, err)
	equal(t, listed, []sdk.Resource{resource, {Ref: sdk.Ref{Name: "bare"}}})
	equal(t, awaitNote(t, dir, "List") == asJSON(filter), true)

	refs := []sdk.Ref{resource.Ref, {Name: "bare"}}
	examined, err := client.Examine(ctx, refs)
	rig.Check(t, err)
	equal(t, examined, []sdk.Ties{ties})
	equal(t, awaitNote(t, dir, "Examine"), asJSON(refs))

	// Far longer than the call timeout.
	stop := sdk.StopRequest{Ref: resource.Ref, Timeout: time.Hour}
	rig.Check(t, client.Stop(ctx, stop))
	equal(t, awaitNote(t, dir, "Stop"), asJSON(stop))

	removal, err := client.Remove(ctx, sdk.RemoveRequest{Ref: resource.Ref})
	rig.Check(t, err)
	equal(t, removal.Spared, resource.UsedBy)
	equal(t, removal.Ended, []sdk.Ref{resource.Ref})
	equal(t, awaitNote(t, dir, "Remove"), asJSON(sdk.RemoveRequest{Ref: resource.Ref}))

	resolved, err := client.Resolve(ctx, []string{resource.Name})
	rig.Check(t, err)
	equal(t, resolved, []sdk.Ref{resource.Ref})
	equal(t, awaitNote(t, dir, "Resolve"), asJSON([]string{resource.Name}))

	create := sdk.CreateRequest{
		Kind: sdk.Sandbox, Name: "n", Labels: resource.Labels, Image: "i", Command: []string{"a", ""}, State: sdk.Paused, Deadline: moment,
	}
	created, err := client.Create(ctx, create)
	rig.Check(t, err)
	equal(t, created, resource)
	equal(t, awaitNote(t, dir, "Create"), asJSON(create))

	move := sdk.DeadlineRequest{Ref: resource.Ref, Deadline: moment}
	moved, err := client.SetDeadline(ctx, move)
	rig.Check(t, err)
	equal(t, moved, moment.Add(-time.Minute))
	equal(t, awaitNote(t, dir, "SetDeadline"), asJSON(move))

	var stdout, stderr bytes.Buffer
	command := []string{"\x00\xff", strings.Repeat("0123456789", 100_000), "end"}
	code, err := client.Exec(ctx, sdk.ExecRequest{Sandbox: sdk.Ref{Name: "box"}, Command: command, Stdout: &stdout, Stderr: &stderr})
	rig.Check(t, err)
	equal(t, code, 42)
	equal(t, stdout.String() == strings.Join(command, ""), true)
	equal(t, stderr.String(), "box")

	request := sdk.CaptureRequest{Labels: resource.Labels, Kinds: []sdk.Kind{sdk.Volume}, Deadline: moment, Lease: time.Hour, Joined: true, OwnReusable: true}
	capture, err := client.Capture(ctx, request)
	rig.Check(t, err)
	equal(t, capture.Env, map[string]string{"SET": "x", "UNSET": ""})
	equal(t, awaitNote(t, dir, "Capture"), asJSON(request))
	rig.Check(t, capture.MoveDeadline(ctx, moment))
	equal(t, awaitNote(t, dir, "moved"), asJSON(moment))
	rig.Check(t, capture.Stop(ctx))
	awaitNote(t, dir, "stopped")
}

func TestEveryCallCarriesThePluginsVerdict(t *testing.T) {
	t.Parallel()
	client, _ := launchPuppet(t)
	ctx := t.Context()
	for order, want := range map[string]struct {
		verdict sdk.Verdict
		message string
	}{
		"gone":   {sdk.Verdict{Class: sdk.Gone}, "no such thing"},
		"retry":  {sdk.Verdict{Class: sdk.Transient, Wait: 2 * time.Second}, "later"},
		"busy":   {sdk.Verdict{Class: sdk.Transient, Wait: time.Minute}, "busy"},
		"broken": {sdk.Verdict{}, "broken ?"},
	} {
		ref := sdk.Ref{Name: order}
		listed, listErr := client.List(ctx, sdk.Filter{Kind: sdk.Kind(order)})
		equal(t, listed, nil)
		_, createErr := client.Create(ctx, sdk.CreateRequest{Name: order})
		_, deadlineErr := client.SetDeadline(ctx, sdk.DeadlineRequest{Ref: ref})
		_, execErr := client.Exec(ctx, sdk.ExecRequest{Sandbox: ref})
		_, startErr := client.Capture(ctx, sdk.CaptureRequest{Labels: sdk.Labels{"start": order}})
		capture, err := client.Capture(ctx, sdk.CaptureRequest{Labels: sdk.Labels{"stop": order}})
		rig.Check(t, err)
		examined, examineErr := client.Examine(ctx, []sdk.Ref{ref})
		equal(t, examined, nil)
		_, removeErr := client.Remove(ctx, sdk.RemoveRequest{Ref: ref})
		for _, err := range []error{
			client.RemoveByName(ctx, ref), listErr, createErr, deadlineErr, execErr, startErr, capture.Stop(ctx),
			examineErr, removeErr, client.Stop(ctx, sdk.StopRequest{Ref: ref}),
		} {
			wantError(t, err, want.verdict.Class, want.message)
			equal(t, client.Classify(err), want.verdict)
		}
	}
}

func TestAFailedOpenCarriesItsVerdictAndEndsThePlugin(t *testing.T) {
	t.Parallel()
	dir := rig.TempDir(t)
	note(dir, "on-open", "retry")
	_, err := plugin.Launch(t.Context(), configFor("plugin", dir))
	wantError(t, err, sdk.Transient, "later")
	awaitExit(t, pidOf(t, dir, "plugin"))
}

func TestWhatCannotBeAskedFailsForGood(t *testing.T) {
	t.Parallel()
	dir := rig.TempDir(t)
	note(dir, "on-open", "minimal")
	client := launch(t, configFor("plugin", dir))
	_, err := client.Create(t.Context(), sdk.CreateRequest{})
	wantError(t, err, sdk.Permanent, "does not implement")
	wantError(t, client.RemoveByName(t.Context(), sdk.Ref{Name: "\xff"}), sdk.Permanent, "UTF-8")
	rig.Check(t, client.RemoveByName(t.Context(), sdk.Ref{Name: "fine"}))
}

func TestCancellationReachesTheBackend(t *testing.T) {
	t.Parallel()
	client, dir := launchPuppet(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	result := make(chan error)
	go func() { result <- client.RemoveByName(ctx, sdk.Ref{Name: "wait"}) }()
	awaitNote(t, dir, "waiting")
	cancel()
	equal(t, errors.Is(<-result, context.Canceled), true)
	awaitNote(t, dir, "cancelled")
}

func TestAHungCallEndsAtItsDeadline(t *testing.T) {
	t.Parallel()
	client, _ := launchPuppet(t)
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	err := client.RemoveByName(ctx, sdk.Ref{Name: "hang"})
	wantError(t, err, sdk.Permanent, "did not answer in time")
	equal(t, errors.Is(err, context.DeadlineExceeded), true)
	rig.Check(t, client.RemoveByName(t.Context(), sdk.Ref{Name: "fine"}))
}

func TestACallWithNoDeadlineGetsOne(t *testing.T) {
	t.Parallel()
	config := configFor("plugin", rig.TempDir(t))
	config.CallTimeout = 100 * time.Millisecond
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	defer cancel()
	client, err := plugin.Launch(ctx, config)
	rig.Check(t, err)
	defer client.Close()
	wantError(t, client.RemoveByName(t.Context(), sdk.Ref{Name: "wait"}), sdk.Permanent)
}

func TestAWriteErrorEndsExec(t *testing.T) {
	t.Parallel()
	client, dir := launchPuppet(t)
	reader, writer := io.Pipe()
	rig.Check(t, reader.Close())
	_, err := client.Exec(t.Context(), sdk.ExecRequest{Sandbox: sdk.Ref{Name: "wait"}, Command: []string{"x"}, Stdout: writer})
	equal(t, errors.Is(err, io.ErrClosedPipe), true)
	awaitNote(t, dir, "cancelled")
}

func TestLogsKeepTheirLevelAndACleanExitAddsNoWarning(t *testing.T) {
	t.Parallel()
	var log lockedBuffer
	config := configFor("plugin", rig.TempDir(t))
	config.Logger = hclog.New(&hclog.LoggerOptions{Output: &log, Level: hclog.Info, DisableTime: true})
	client := launch(t, config)
	rig.Check(t, client.RemoveByName(t.Context(), sdk.Ref{Name: "log"}))
	rig.Check(t, client.Close())
	rig.Eventually(t, "the exit is logged", func() bool { return strings.Contains(log.String(), "exited") })
	lines := strings.Split(strings.TrimSpace(log.String()), "\n")
	if len(lines) != 3 ||
		!strings.HasPrefix(lines[0], "[INFO]") || !strings.Contains(lines[0], "for the record: box=b1") ||
		!strings.HasPrefix(lines[1], "[WARN]") || !strings.Contains(lines[1], "mind this") {
		t.Errorf("the log is:\n%s", log.String())
	}
}
