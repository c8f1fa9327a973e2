package conformance_test

import (
	"context"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/sdk"
	"github.com/reaper/reaper/sdk/conformance"
)

func run(t *testing.T, config conformance.Config) conformance.Report {
	t.Helper()
	if _, err := exec.LookPath("sh"); err != nil {
		rig.Missing(t, "the test plugin runs commands with sh")
	}
	report, err := conformance.Run(t.Context(), config)
	rig.Check(t, err)
	return report
}

func want(t *testing.T, report conformance.Report, name string, outcome conformance.Outcome, detail string) {
	t.Helper()
	i := slices.IndexFunc(report.Results, func(r conformance.Result) bool { return r.Case == name })
	if got := report.Results[i]; got.Outcome != outcome || !strings.Contains(got.Detail, detail) {
		t.Errorf("got %+v, want %s with %q", got, outcome, detail)
	}
}

func TestASoundBackendPassesAndIsLeftAsItWas(t *testing.T) {
	t.Parallel()
	p, config := start(t, "none")
	_, err := p.Create(t.Context(), sdk.CreateRequest{Name: "reaper-test-of-somebody-else"})
	rig.Check(t, err)
	for _, result := range run(t, config).Results {
		if result.Outcome != conformance.Passed || result.Detail != "" {
			t.Errorf("%+v", result)
		}
	}
	for kind, count := range map[sdk.Kind]int{sdk.Sandbox: 1, sdk.Network: 0, sdk.Volume: 0} {
		if left, _ := p.List(t.Context(), sdk.Filter{Kind: kind}); len(left) != count {
			t.Errorf("left %v, want %d of kind %s", left, count, kind)
		}
	}
}

func TestAFixtureThatWasRenamedIsRemoved(t *testing.T) {
	t.Parallel()
	p, config := start(t, "renames in secret")
	bystander, err := p.Create(t.Context(), sdk.CreateRequest{Name: "reaper-test-of-somebody-else"})
	rig.Check(t, err)
	config.Match = regexp.MustCompile("remove/twice")
	want(t, run(t, config), "remove/twice", conformance.Failed, "is missing after it was created")
	if left, _ := p.List(t.Context(), sdk.Filter{Kind: sdk.Sandbox}); len(left) != 1 || left[0].Ref != bystander.Ref {
		t.Errorf("left %v", left)
	}
}

func TestEveryCaseCatchesAFlaw(t *testing.T) {
	t.Parallel()
	flaws := []struct{ flaw, caughtBy, detail string }{
		{"has no stable identity", "open/endpoint", "with identity"},
		{"only claims to remove", "remove/removes", "still there"},
		{"removes by prefix", "remove/neighbours", `a.b-2" is missing`},
		{"removes by suffix", "remove/neighbours", `a.b" is missing`},
		{"removes by pattern", "remove/neighbours", `axb" is missing`},
		{"removes by prefix", "remove/lookalikes", "is missing"},
		{"removes by pattern", "remove/lookalikes", "is missing"},
		{"removes by id prefix", "remove/lookalikes", "is missing"},
		{"ignores the id", "remove/id-wins", "is missing"},
		{"never says gone", "remove/twice", "want a gone error"},
		{"refuses a second removal at once", "remove/concurrently", "busy"},
		{"lists one page", "list/names", "list"},
		{"fails on an empty list", "list/empty", "nothing found"},
		{"opens anything", "list/unreachable", "succeeded"},
		{"takes an outage for an empty list", "list/unreachable", "listing during an outage gave success"},
		{"calls every error gone", "list/unreachable", "gone error"},
		{"hides stopped", "list/stopped", "gave []"},
		{"hides paused", "list/paused", "gave []"},
		{"matches labels by prefix", "list/labels", "longer-value"},
		{"hands names to a shell", "names/hostile", "canary"},
		{"retries unknown errors", "errors/unknown", "transient error"},
		{"calls every error gone", "errors/unknown", "gone error"},
		{"ignores cancellation", "calls/cancel", "gave up a cancelled listing"},
		{"outlives its host", "host/exit", "was killed"},
		{"creates without labels", "create/reports", "labels"},
		{"replaces a namesake", "create/taken", "gave success"},
		{"only echoes a deadline", "deadline/moves", "after SetDeadline"},
		{"only echoes a deadline", "deadline/deletes", "deleted at its deadline"},
		{"merges the streams", "exec/streams", `stderr ""`},
		{"drops empty arguments", "exec/arguments", "received the arguments"},
		{"runs commands anywhere", "exec/absent", "want a gone error"},
		{"kills the background", "exec/background", ""},
		{"passes only ASCII", "journal/finished", "transcript is"},
		{"touches what it reads", "journal/producing", "changed"},
		{"only claims to stop", "journal/expired", "runs on"},
		{"runs commands anywhere", "journal/lost", "want lost"},
		{"splits arguments", "journal/hostile-id", "transcript is"},
		{"hides exit codes", "journal/prune", "pruning gave"},
		{"cuts output short", "journal/large", "ended at byte"},
		{"reads the whole journal", "journal/large", "a probe reads"},
		{"has no stat", "journal/age-gate", "is unavailable, want listed"},
		{"stamps nothing", "capture/stamps", "gave []"},
		{"hides the real endpoint", "capture/stamps", "want the real endpoint"},
		{"never stops capturing", "capture/stamps", "after it was stopped"},
		{"only claims to remove", "remover/exact", "still there"},
		{"removes by prefix", "remover/exact", "is missing"},
		{"ignores the id", "remover/exact", "is missing"},
		{"never says gone", "remover/exact", "want a gone error"},
		{"resolves an id to a name", "resolve/listed", "resolve to"},
		{"examines but has no Remove", "examine/ties", "must declare remove"},
		{"cannot examine what has gone", "examine/ties", "one has gone"},
		{"names ties in its own way", "examine/ties", "was not asked about"},
		{"only claims to stop", "examine/stop", "still running"},
		{"removes by prefix", "examine/stop", "gave []"},
		{"cannot stop what has gone", "examine/stop", "want success"},
	}
	// These show only as a wait in vain, so they run at once, and not as parallel tests do.
	slow := []string{"calls/cancel", "deadline/deletes", "exec/background", "host/exit"}
	var running sync.WaitGroup
	defer running.Wait()
	for _, f := range flaws {
		test := func() {
			t.Run(f.caughtBy+" "+f.flaw, func(t *testing.T) {
				_, config := start(t, f.flaw)
				config.Match = regexp.MustCompile(f.caughtBy)
				if slices.Contains(slow, f.caughtBy) {
					config.Timeout, config.Plugin.ExitTimeout = 5*time.Second, time.Second
				}
				report := run(t, config)
				want(t, report, f.caughtBy, conformance.Failed, f.detail)
				if report.Err() == nil {
					t.Error("the report has no error")
				}
			})
		}
		if slices.Contains(slow, f.caughtBy) {
			running.Go(test)
		} else {
			test()
		}
	}

	_, config := start(t, "none")
	config.Match = regexp.MustCompile("list/empty")
	for _, result := range run(t, config).Results {
		if !slices.ContainsFunc(flaws, func(f struct{ flaw, caughtBy, detail string }) bool { return f.caughtBy == result.Case }) {
			t.Errorf("no flaw shows that %s can fail", result.Case)
		}
	}
}

func TestNoSkipIsSilent(t *testing.T) {
	t.Parallel()
	p, config := start(t, "declares nothing")
	if _, err := conformance.Run(t.Context(), config); err == nil || !strings.Contains(err.Error(), "--create-cmd") {
		t.Errorf("with no way to make fixtures, got %v", err)
	}

	config.Create = func(ctx context.Context, req sdk.CreateRequest) (sdk.Ref, error) {
		made, err := p.Create(ctx, req)
		return made.Ref, err
	}
	config.Witness, config.Outage, config.Unreachable = nil, nil, ""
	config.Unsupported = map[conformance.Feature]string{conformance.Exec: "it has no shell", conformance.Labels: " "}
	report := run(t, config)
	want(t, report, "remove/removes", conformance.Passed, "")
	want(t, report, "list/paused", conformance.Passed, "")
	want(t, report, "exec/streams", conformance.Unsupported, "it has no shell")
	want(t, report, "examine/stop", conformance.Unsupported, "optional")
	want(t, report, "remover/exact", conformance.Unsupported, "optional")
	want(t, report, "list/labels", conformance.Failed, "--unsupported labels=REASON")
	want(t, report, "list/unreachable", conformance.Failed, "--unreachable")
	for _, part := range []string{"it has no shell", "16 unsupported", "no witness"} {
		if !strings.Contains(report.String(), part) {
			t.Errorf("the printed report lacks %q:\n%s", part, report)
		}
	}
}

func TestAReasonIsCheckedAgainstTheDeclaration(t *testing.T) {
	t.Parallel()
	_, config := start(t, "none")
	config.Match, config.CaptureClient = regexp.MustCompile("exec/streams|unreachable|capture"), nil
	config.Unsupported = map[conformance.Feature]string{conformance.Exec: "too hard", conformance.Unreachable: "never down"}
	report := run(t, config)
	want(t, report, "exec/streams", conformance.Failed, "contradicts")
	want(t, report, "list/unreachable", conformance.Failed, "not local")
	want(t, report, "capture/stamps", conformance.Failed, "--capture-cmd")
	want(t, report, "remove/twice", conformance.LeftOut, "does not match")

	config.Match = regexp.MustCompile("no-such-case")
	if _, err := conformance.Run(t.Context(), config); err == nil {
		t.Error("a run of no cases succeeded")
	}
	config.Match, config.Unsupported = nil, map[conformance.Feature]string{"removal": "too hard"}
	if _, err := conformance.Run(t.Context(), config); err == nil {
		t.Error("a mandatory behaviour was excused")
	}
}
