//go:build unix

package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/reaper/reaper/internal/test/dockerrig"
	"github.com/reaper/reaper/internal/test/msbrig"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/internal/test/world"
	"github.com/reaper/reaper/sdk/conformance"
)

// pluginTest runs `reaper plugin test`, checks its exit status, and returns each case's result.
func pluginTest(t *testing.T, w *world.World, wantCode int, args ...string) map[string]conformance.Result {
	t.Helper()
	result := w.Try(append([]string{"plugin", "test", "--json"}, args...)...)
	if result.Code != wantCode {
		t.Fatalf("the exit status is %d, want %d:\n%s%s", result.Code, wantCode, result.Stdout, result.Stderr)
	}
	results := map[string]conformance.Result{}
	for _, r := range world.Decode[conformance.Report](t, result.Stdout).Results {
		results[r.Case] = r
	}
	return results
}

// expectCase wants a detail that holds some text, or none if the text is empty.
func expectCase(t *testing.T, got conformance.Result, outcome conformance.Outcome, detail string) {
	t.Helper()
	if got.Outcome != outcome || !strings.Contains(got.Detail, detail) || detail == "" && got.Detail != "" {
		t.Errorf("got %+v, want it %s with the detail %q", got, outcome, detail)
	}
}

func expectOnlyTheBystander(t *testing.T, w *world.World) {
	t.Helper()
	left, err := filepath.Glob(filepath.Join(w.Dir, "things", "*"))
	rig.Check(t, err)
	if len(left) != 1 || filepath.Base(left[0]) != "bystander" {
		t.Errorf("the target holds %q, want only the bystander", left)
	}
}

func tempdirWorld(t *testing.T) *world.World {
	w := world.New(t)
	w.Install("tempdir", tempdirPlugin)
	w.Write("things/bystander/data", "")
	return w
}

func TestTheNodeExamplePassesPluginTest(t *testing.T) {
	t.Parallel()
	w := world.New(t)
	installNodePlugin(t, w)
	w.Write("things/bystander", "")
	if result := w.Try("plugin", "test", "tempfile"); result.Code != 1 || !strings.Contains(result.Stderr, "--create-cmd") {
		t.Errorf("with no way to make fixtures, got %+v", result)
	}
	results := pluginTest(t, w, 0, "tempfile", "--target", "things", "--unreachable", "missing",
		"--create-cmd", `: >"things/$FIXTURE_NAME"; echo bystander`,
		"--witness-cmd", `test -f "things/$FIXTURE_NAME"`,
		"--outage-cmd", `case $FIXTURE_STEP in start) mv things away ;; end) mv away things ;; esac`,
		"--unsupported", "labels, stopped,paused,set-deadline,exec,capture=it is only a file",
		"--unsupported", "create=its users make the files")
	expectCase(t, results["remove/neighbours"], conformance.Passed, "")
	expectCase(t, results["list/unreachable"], conformance.Passed, "")
	expectCase(t, results["create/taken"], conformance.Unsupported, "its users make the files")
	expectOnlyTheBystander(t, w)
}

func TestDockerPassesPluginTest(t *testing.T) {
	t.Parallel()
	dockerrig.NeedClients(t, "docker")
	w, _ := dockerWorld(t)
	results := pluginTest(t, w, 0, "docker", "--image", dockerrig.Image, "--kind", "sandbox",
		"--match", "^(capture/|list/labels|remove/id-wins)", // The backend's own tests run every case.
		"--create-cmd", `docker create --name "$FIXTURE_NAME" $(for l in $FIXTURE_LABELS; do echo "--label=$l"; done) "$FIXTURE_IMAGE"`,
		"--capture-cmd", `docker create --name "$FIXTURE_NAME" "$FIXTURE_IMAGE"`,
		"--witness-cmd", `docker container inspect "$FIXTURE_NAME"`)
	for _, name := range []string{"capture/stamps", "remove/id-wins"} {
		expectCase(t, results[name], conformance.Passed, "")
	}
	expectCase(t, results["list/labels"], conformance.Passed, "no fixture of kind volume")
}

func TestPluginTestStallsABackendAndPassesOnTheCommand(t *testing.T) {
	t.Parallel()
	home := msbrig.NewStandIn(t)
	w := world.New(t, "msb").With(home.Env()...).With("STANDIN=" + filepath.Dir(home.Program))
	results := pluginTest(t, w, 0, "msb", "--image", home.Rootfs, "--kind", "sandbox", "--match", "cancel", "--stall-cmd", `
		cd "$STANDIN" && case $FIXTURE_STEP in
		start) touch stall hanging ;;
		count) for pid in $(cat hanging); do [ ! -e "/proc/$pid" ] || echo; done | wc -l ;;
		end) rm stall ;;
		esac`, "--", "sleep", "600")
	expectCase(t, results["calls/cancel"], conformance.Passed, "")
	if calls := home.Calls(t); !slices.ContainsFunc(calls, func(call string) bool { return strings.HasSuffix(call, "-- sleep 600") }) {
		t.Errorf("no sandbox was given the command: %q", calls)
	}
}

func TestPluginTestSaysWhatItsCommandsFound(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		match, flag, value string
		code               int
		detail             string
	}{
		"the witness disagrees":    {"remove/twice", "--witness-cmd", "true", 1, "is still there"},
		"the witness is broken":    {"remove/twice", "--witness-cmd", "echo no route >&2; exit 2", 1, `--witness-cmd: exit status 2: "no route"`},
		"a create fails late":      {"remove/twice", "--create-cmd", `mkdir "things/$FIXTURE_NAME"; false`, 1, "--create-cmd: exit status 1"},
		"a create chooses a name":  {"remove/neighbours", "--create-cmd", `mkdir "things/chosen-$$" && printf 'name=chosen-%s\r\n' $$`, 0, "names each sandbox itself"},
		"a create leaves a child":  {"remove/twice", "--create-cmd", `mkdir "things/$FIXTURE_NAME"; sleep 600 &`, 0, ""},
		"an outage changes little": {"list/unreachable", "--outage-cmd", "true", 1, "during an outage gave success"},
		"a stall gives no count":   {"calls/cancel", "--stall-cmd", "echo some", 1, "is no count"},
		"a reason is untrue":       {"create/taken", "--unsupported", "create=too hard", 1, "contradicts"},
		"a reason is missing":      {"exec/streams", "--unsupported", "labels=none", 1, "--unsupported exec=REASON"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := tempdirWorld(t)
			results := pluginTest(t, w, c.code, "plugins/reaper-plugin-tempdir", "--target", "things", "--match", c.match, c.flag, c.value)
			expectCase(t, results[c.match], []conformance.Outcome{conformance.Passed, conformance.Failed}[c.code], c.detail)
			expectOnlyTheBystander(t, w)
		})
	}
}

func TestAnInterruptedPluginTestRemovesItsFixtures(t *testing.T) {
	t.Parallel()
	w := tempdirWorld(t)
	suite := w.Start(w.Command("reaper", "plugin", "test", "tempdir", "--target", "things", "--witness-cmd", ": >asked; exec sleep 600"))
	suite.Await("a fixture exists", func() bool { return w.Exists("asked") })
	suite.SignalGroup(syscall.SIGINT)
	if result := suite.Wait(); result.Code != 1 || !strings.Contains(result.Stderr, "interrupted") {
		t.Errorf("got %+v", result)
	}
	expectOnlyTheBystander(t, w)
	w.AwaitNothingLeft()
}

func TestPluginTestRefusesAWrongCall(t *testing.T) {
	t.Parallel()
	w := tempdirWorld(t)
	rig.Check(t, os.Chmod(w.Write("junk", "#!/bin/sh\necho hello\n"), 0o700))
	for _, c := range []struct {
		args    string
		code    int
		message string
	}{
		{"", 2, "name one plugin"},
		{"tempdir junk", 2, "name one plugin"},
		{"absent", 2, w.Plugins},
		{"things", 2, "neither a file nor a backend"},
		{"tempdir --match (", 2, "missing closing"},
		{"tempdir --match no-such-case", 2, "no case matches"},
		{"tempdir --unsupported labels", 2, "FEATURE=REASON"},
		{"tempdir --unsupported removal=hard", 2, `no feature "removal"`},
		{"tempdir --timeout 0", 2, "more than 0"},
		{"tempdir --kind volume", 1, `declares ["sandbox"]`},
		{"tempdir --target missing", 1, "missing"},
		{"junk", 1, "no reaper plugin"},
	} {
		result := w.Try(append([]string{"plugin", "test"}, strings.Fields(c.args)...)...)
		if result.Code != c.code || !strings.Contains(result.Stderr, c.message) {
			t.Errorf("%q gave %+v, want status %d and %q", c.args, result, c.code, c.message)
		}
	}
}
