//go:build linux

package release

import (
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reaper/reaper/internal/test/filebackend"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/internal/test/world"
	"github.com/reaper/reaper/sdk"
)

// compare surveys each build on a machine of its own.
func compare(t *testing.T, survey func(installation, facts), sample string) {
	t.Parallel()
	was, is := facts{}, facts{}
	survey(newMachine(t).install(released), was)
	survey(newMachine(t).install(current), is)
	expectKept(t, was, is, sample)
}

func TestNoCommandOrFlagHasGone(t *testing.T) {
	compare(t, func(i installation, f facts) { surveyHelp(i, f) }, "reaper job start: -b is --backend")
}

var (
	commandsSection = regexp.MustCompile(`\nCommands:\n((?:  .*\n)+)`)
	flagLine        = regexp.MustCompile(`(?m)^  (?:(-\w), |    )(--[\w-]+)( \S)?`)
)

func surveyHelp(i installation, f facts, path ...string) {
	help, name := i.do(append(slices.Clone(path), "--help")...), strings.Join(append([]string{"reaper"}, path...), " ")
	f.add("%s is a command", name)
	for _, flag := range flagLine.FindAllStringSubmatch(help, -1) {
		short, long, takesValue := flag[1], flag[2], flag[3] != ""
		f.add("%s: %s is a flag (with a value: %t)", name, long, takesValue)
		if short != "" {
			f.add("%s: %s is %s", name, short, long)
		}
	}
	if section := commandsSection.FindStringSubmatch(help); section != nil {
		for line := range strings.Lines(section[1]) {
			surveyHelp(i, f, append(slices.Clone(path), strings.Fields(line)[0])...)
		}
	}
}

func TestNoJSONFieldHasGone(t *testing.T) {
	compare(t, surveyJSON, "sweep: .runs[].resources[].outcome is a string")
}

// surveyJSON takes each command that prints JSON through cases that fill its optional fields.
func surveyJSON(i installation, f facts) {
	t := i.t
	ask := func(status int, name string, args ...string) string {
		t.Helper()
		output := i.exits(status, slices.Concat(strings.Fields(name), []string{"--json"}, args)...)
		f.addShape(t, name, output)
		return output
	}
	ask(0, "version")
	ask(0, "--version")
	ask(0, "plugin ls")
	ask(0, "plugin test", "files", "--match", "^(remove/twice|exec/streams)$", "--unsupported", "exec=it is only a file")

	faults := filebackend.Faults{Identity: "one", Stuck: map[string]bool{"stuck": true}}
	rig.Check(t, i.files.SetFaults(faults))
	parent := world.Decode[struct{ ID string }](t, ask(0, "begin", "--deadline", "1h")).ID
	child := i.with("REAPER_RUN=" + parent).begin()
	i.create(child.id, "db", "stuck", "released", "disowned")
	i.track(child.id, "--adopt", "--label", "team=ci")
	i.put(sdk.Labels{"team": "ci", sdk.LabelKeep: "true"}, "kept")
	_, err := i.files.Put(sdk.Resource{Ref: sdk.Ref{Name: "timed"}, State: sdk.Running, Labels: sdk.Labels{"team": "ci"}, Deadline: time.Now().Add(time.Hour)})
	rig.Check(t, err)
	ask(0, "release", "--run", child.id, "-b", "files", "released")
	ask(0, "release", "--run", child.id, "-b", "files", "--keep", "disowned")
	ask(0, "ls", child.id)
	ask(0, "doctor", "-b", "files", "-b", "process")
	ask(1, "doctor", "-b", "docker")
	i.Write("broken/owners", "")
	ask(1, "doctor", "-b", "files", "--cache-dir", "broken")

	child.owner.Kill()
	i.writeForeignRun("0000f0f0", "foreign")
	ask(0, "ls")
	ask(0, "sweep", "--dry-run")
	ask(1, "sweep")
	ask(0, "ls")
	faults.Stuck = nil
	rig.Check(t, i.files.SetFaults(faults))
	ask(0, "end", parent)

	i.put(sdk.Labels{"env": "test"}, "bound", "unbound")
	reconcile := []string{"-b", "files", "--label", "env=test", "--bound-cmd", "echo bound", "--grace", "0"}
	ask(0, "reconcile", append(reconcile, "--dry-run")...)
	ask(0, "reconcile", reconcile...)

	ask(0, "job start", "-b", "process", "--ttl", "1h", "--", "echo", "done")
	i.sweepUntilEmpty()
	ask(0, "job start", "-b", "process", "--ttl", "1h", "--", "sleep", "600")
	ask(0, "job ls")
	ask(0, "job prune", "-b", "process")
	ask(0, "log")
	ask(0, "log", "--summary")
	i.do("end", i.runs()[0])
}

func TestNoRouteOrMetricHasGone(t *testing.T) {
	compare(t, surveyServer, "/metrics has reaper_removals_total with the label outcome")
}

var (
	route     = regexp.MustCompile(` (/\w+)`)
	listening = regexp.MustCompile(`listen=(127\.0\.0\.1:\d+) `)
	series    = regexp.MustCompile(`(?m)^(reaper_\w+)(\{.*\})? `)
	label     = regexp.MustCompile(`(\w+)="`)
)

// surveyServer asks for each route that the summary of `reaper serve` names.
func surveyServer(i installation, f facts) {
	// A metric with labels appears only once it has counted something.
	rig.Check(i.t, i.files.SetFaults(filebackend.Faults{Stuck: map[string]bool{"stuck": true}}))
	dead := i.begin()
	i.create(dead.id, "db", "stuck")
	dead.owner.Kill()
	server := i.start("serve", "--every", "100ms", "--listen", "127.0.0.1:0")
	defer server.Kill()
	server.Await("it has finished a sweep", func() bool {
		log := server.Output().Stderr
		return listening.MatchString(log) && strings.Contains(log, "the sweep failed")
	})
	summary, _, _ := strings.Cut(i.do("serve", "--help"), "\n")
	for _, match := range route.FindAllStringSubmatch(summary, -1) {
		path := match[1]
		response, err := http.Get("http://" + listening.FindStringSubmatch(server.Output().Stderr)[1] + path)
		rig.Check(i.t, err)
		body, err := io.ReadAll(response.Body)
		response.Body.Close()
		rig.Check(i.t, err)
		f.add("%s answers %d", path, response.StatusCode)
		for _, metric := range series.FindAllStringSubmatch(string(body), -1) {
			f.add("%s has %s", path, metric[1])
			for _, key := range label.FindAllStringSubmatch(metric[2], -1) {
				f.add("%s has %s with the label %s", path, metric[1], key[1])
			}
		}
	}
}
