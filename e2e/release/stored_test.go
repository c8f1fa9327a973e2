//go:build linux

package release

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/sdk"
)

// surveyLedger notes all that a build can tell of what is stored.
func surveyLedger(i installation) facts {
	f := facts{}
	for _, query := range []string{"ls", "log", "log --summary", "job ls"} {
		f.addValues(i.t, query, i.do(append(strings.Fields(query), "--json")...))
	}
	for _, id := range i.runs() {
		f.addValues(i.t, "ls "+id, i.do("ls", id, "--json"))
	}
	f.add("stdout is %q", i.exits(0, "job", "logs", "saved"))
	f.add("stderr is %q", i.exits(0, "job", "logs", "--stderr", "saved"))
	return f
}

// store fills the ledger with what does not depend on the machine or the day, and returns the run
// whose end takes it all.
func store(writer installation) (parent string) {
	const century = "36500d"
	writer.do("job", "start", "-b", "process", "--id", "saved", "--ttl", "1h", "--retain", century, "--",
		"sh", "-c", `printf 'out\377'; printf err >&2; exit 3`)
	writer.sweepUntilEmpty()

	parent = writer.do("begin", "--deadline", century)
	child := writer.with("REAPER_RUN="+parent).do("begin", "--deadline", century)
	writer.create(child, "listed", "released", "disowned")
	writer.track(child, "inherited", "namesake")
	writer.track(child, "--label", "team=ci")
	writer.track(child, "--adopt", "--label", "team=old")
	writer.track(child, "--adopt", "adopted")
	writer.track(child, "--kind", "network", "network")
	writer.track(parent, "inherited")
	writer.put(sdk.Labels{"team": "ci"}, "selected")
	writer.put(sdk.Labels{sdk.LabelRun: child}, "labelled", "inherited")
	writer.put(nil, "stranger")
	yesterday := time.Now().Add(-24 * time.Hour)
	for _, r := range []sdk.Resource{
		{Ref: sdk.Ref{Name: "adopted"}, Created: yesterday},
		{Ref: sdk.Ref{Name: "namesake"}, Created: yesterday},
		{Ref: sdk.Ref{Name: "selected-old"}, Created: yesterday, Labels: sdk.Labels{"team": "old"}},
		{Ref: sdk.Ref{Name: "network", Kind: sdk.Network}},
	} {
		_, err := writer.files.Put(r)
		rig.Check(writer.t, err)
	}
	writer.do("release", "--run", child, "-b", "files", "released", "inherited")
	writer.do("release", "--run", child, "-b", "files", "--keep", "disowned")
	listing := writer.do("ls", "--json")
	for _, mark := range []string{"adopted", "inherited", "disowned"} {
		if !strings.Contains(listing, `"mark":"`+mark+`"`) {
			writer.t.Errorf("no name is marked as %s: %s", mark, listing)
		}
	}
	return parent
}

// expectStoredReaped checks what the end of store's run must take, and must leave.
func expectStoredReaped(m machine) {
	m.t.Helper()
	m.expect(false, "listed", "released", "inherited", "selected", "selected-old", "labelled", "adopted", "network")
	m.expect(true, "disowned", "namesake", "stranger")
}

const savedOutput = `stdout is "out\xff"`

func TestWhatOneStoredTheOtherOpensWholeAndReaps(t *testing.T) {
	onEachLedger(t, func(t *testing.T, m machine, first, second build) {
		writer, reader := m.install(first), m.install(second)
		parent := store(writer)
		wrapped, strayLives := writer.wrap("", "--lease", "1h")
		writer.do("job", "start", "-b", "process", "--id", "unsaved", "--ttl", "1h", "--",
			"sh", "-c", `echo early; until [ -e "$0" ]; do sleep 0.05; done; echo late`, filepath.Join(m.Dir, "finish"))
		rig.Eventually(t, "the job has written", func() bool { return writer.do("job", "logs", "unsaved") == "early" })
		if inFiles := len(m.LedgerFiles()) > 0; inFiles {
			m.writeForeignRun("0000f0f0", "foreign")
			m.put(nil, "foreign")
		}
		expectKept(t, surveyLedger(m.install(released)), surveyLedger(m.install(current)), savedOutput)

		wrapped.owner.Kill()
		m.Write("finish", "")
		reader.do("end", parent)
		reader.sweepUntilEmpty()
		expectStoredReaped(m)
		m.expect(false, "foreign")
		if strayLives() {
			t.Error("the process tree is left")
		}
		if transcript := writer.do("job", "logs", "unsaved"); transcript != "early\nlate" {
			t.Errorf("the transcript is %q", transcript)
		}
		expectKept(t, surveyLedger(m.install(released)), surveyLedger(m.install(current)), "ls: .runs has 0")
	})
}
