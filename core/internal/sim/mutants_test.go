//go:build unix

package sim

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/reaper/reaper/internal/test/rig"
)

const mutantVariable = "REAPER_TEST_MUTANT"

// mutant takes one rule out. In its replacement, ON is true only while it is the one under test, so
// that a single build serves them all.
type mutant struct{ file, rule, without string }

// skip is the mutant in which a function of package decide has no objection.
func skip(file, function string) mutant {
	head := "func " + function + "(f Facts) Decision {"
	return mutant{"core/internal/decide/" + file, head, head + "\nif ON { return Decision{} }"}
}

// unless is the mutant in which a condition is false.
func unless(file, condition string) mutant {
	return mutant{"core/" + file, condition, "!ON && " + condition}
}

var mutants = map[string]mutant{
	"keep-alive":              skip("resource.go", "keepAlive"),
	"disowned":                unless("internal/decide/cover.go", "e.Mark == mark && !IsNote(e)").only("mark == ledger.Disowned"),
	"not covered":             skip("resource.go", "notCovered"),
	"older than the run":      skip("resource.go", "tooOld"),
	"newer than the run":      skip("resource.go", "tooNew"),
	"another run's label":     skip("resource.go", "labelledAsAnothers"),
	"only held":               skip("resource.go", "onlyHeld"),
	"other holders":           skip("resource.go", "heldByOthers"),
	"users":                   skip("users.go", "inUse"),
	"a user's heirs":          unless("internal/decide/users.go", "f.Intent == Reap && len(heirs) > 0"),
	"a clean stop":            unless("internal/decide/users.go", "f.Ties.WritesOutside"),
	"holding by use":          unless("internal/decide/hold.go", "h.Run.ID != f.Own.Run.ID && f.isOwnedBy(h)"),
	"the hand-over's write":   unless("internal/decide/resource.go", "len(lacking) > 0"),
	"doubt keeps the name":    {"core/internal/decide/resource.go", `doubt.Action != "":`, `doubt.Action != "":` + "\nif ON { doubt.Action = Spare }"},
	"one id is not one place": unless("internal/decide/facts.go", "!h.Sure"),
	"an unknown owner":        {"core/internal/decide/run.go", "case owner.State == liveness.Dead:", "case owner.State == liveness.Dead, ON && owner.State == liveness.Unknown:"},
	"an unreadable selector":  unless("ledger/covers.go", "run.Flaw != nil && run.Foreign == nil"),
	"the settle time":         {"core/internal/decide/ending.go", "if mark.Clean {", "if mark.Clean || ON {"},
	"the end of the trees":    unless("internal/decide/ending.go", "ended.After(LastCreate(mark))"),
	"a tree's late end":       unless("sweep/family.go", "r.seen.killedAt.After(trees.Ended)"),
	"trees first":             {"core/internal/decide/order.go", "before, last := []int{treesEnded}, []int{noted}", "before, last := []int{treesEnded}, []int{noted}\nif ON { before = nil }"},
	"children first":          {"core/internal/decide/ending.go", "!r.ChildrenLeft", "(ON || !r.ChildrenLeft)"},
	"a provider's deadline":   {"core/internal/decide/hold.go", "case d.Action == Remove:", "case d.Action == Remove, ON:"},
	"kept off an anchor":      {"core/internal/decide/hold.go", "return fate(f).Action != Remove", "return !ON && fate(f).Action != Remove"},
	"shared off an anchor":    {"core/internal/decide/hold.go", "return f.Own.Covers(f.Resource) ||", "return !ON && f.Own.Covers(f.Resource) ||"},
	"the rest on an anchor":   {"core/sweep/anchor.go", "if !decide.OutlivesAnchor(f) {", "if !ON && !decide.OutlivesAnchor(f) {"},
	"the wait for a removal":  {"core/sweep/announce.go", "case !removal.Place.SamePlace(place)", "case ON || !removal.Place.SamePlace(place)"},
	"the bound on that wait":  unless("sweep/announce.go", `underWay != "" && time.Now().After(giveUp)`),
	"parts are listed":        {"core/sweep/apply.go", "if !ok || len(entries) == 0", "if ON || !ok || len(entries) == 0"},
	"a racing remover's part": unless("ledger/parts.go", "len(parts) > 0"),
	"a failure stays listed":  {"core/sweep/apply.go", "isDone := result.isGone() ||", "isDone := ON || result.isGone() ||"},
	"trees with no write":     unless("sweep/pass.go", "len(stranded) > 0"),
	"putting back":            {"core/internal/backup/wipe.go", "lost = c.files()", "if !ON { lost = c.files() }"},
	"keeping":                 unless("internal/decide/keep.go", "run.Keep.Longest() > 0 && (run.Ended == nil"),
	"resuming":                unless("internal/decide/keep.go", `run.About.Name != "" && other.About.Name`),
	"a keeper that is over":   {"core/internal/decide/keep.go", "if keeper.Ended != nil || isPastDue(keeper) {", "if !ON && (keeper.Ended != nil || isPastDue(keeper)) {"},
	"an afresh start waits":   {"core/sweep/resume.go", "report, err := s.Reap(ctx, runs, Options{NoWait: true})", "if ON { return nil }\nreport, err := s.Reap(ctx, runs, Options{NoWait: true})"},
	"receipts":                unless("sweep/apply.go", "!r.receipted[result]"),
	"a plan removes nothing":  unless("sweep/apply.go", "p.options.DryRun:"),
}

// searchFrom has the seed at which to begin looking for a mutant's catch. One that is out of date only costs time.
var searchFrom = map[string]int{
	"a clean stop":            6,
	"a failure stays listed":  7,
	"a keeper that is over":   67,
	"a provider's deadline":   110,
	"a racing remover's part": 20271565,
	"a tree's late end":       20289258,
	"a user's heirs":          129,
	"an afresh start waits":   97,
	"an unreadable selector":  543,
	"another run's label":     23,
	"children first":          16,
	"doubt keeps the name":    102,
	"keeping":                 8,
	"kept off an anchor":      252,
	"newer than the run":      36,
	"not covered":             23,
	"one id is not one place": 216,
	"only held":               86,
	"parts are listed":        11,
	"putting back":            53,
	"resuming":                24,
	"shared off an anchor":    352,
	"the bound on that wait":  40,
	"the end of the trees":    14,
	"the hand-over's write":   14,
	"the settle time":         17,
	"the wait for a removal":  159,
	"trees first":             17,
	"trees with no write":     306,
}

// only narrows a mutant to the calls in which a condition holds.
func (m mutant) only(condition string) mutant {
	m.without = strings.Replace(m.without, "ON", "(ON && "+condition+")", 1)
	return m
}

func TestEveryMutantIsCaught(t *testing.T) {
	if testing.Short() {
		t.Skip("it builds the engine again")
	}
	simulator := buildMutants(t)
	for name := range mutants {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cmd := exec.Command(simulator, "-test.run=TestSeeds", "-seeds=1000", fmt.Sprint("-first=", max(searchFrom[name], 1)))
			cmd.Env = append(os.Environ(), mutantVariable+"="+name, "GOMAXPROCS=1")
			output, _ := cmd.CombinedOutput()
			caught := regexp.MustCompile(`(?s)invariant \d.*-first \d+`).Find(output)
			if caught == nil {
				t.Fatalf("no seed broke an invariant:\n%.2000s", output)
			}
			t.Logf("%s", caught)
		})
	}
}

func buildMutants(t *testing.T) string {
	sources, on := map[string]string{}, regexp.MustCompile(`\bON\b`)
	for name, m := range mutants {
		path := filepath.Join(rig.Root(), m.file)
		if sources[path] == "" {
			sources[path] = string(must(os.ReadFile(path)))
		}
		if strings.Count(sources[path], m.rule) != 1 {
			t.Fatalf("%s does not have %q exactly once", m.file, m.rule)
		}
		sources[path] = strings.Replace(sources[path], m.rule, on.ReplaceAllLiteralString(m.without, fmt.Sprintf("(mutant == %q)", name)), 1)
		folder := filepath.Dir(path)
		sources[filepath.Join(folder, "mutant.go")] = fmt.Sprintf("package %s\nimport \"os\"\nvar mutant = os.Getenv(%q)", filepath.Base(folder), mutantVariable)
	}
	dir, replace := rig.TempDir(t), map[string]string{}
	for path, source := range sources {
		replace[path] = filepath.Join(dir, fmt.Sprint(len(replace), ".go"))
		rig.Check(t, os.WriteFile(replace[path], []byte(source), 0o600))
	}
	overlay, simulator := filepath.Join(dir, "overlay.json"), filepath.Join(dir, "sim.test")
	rig.Check(t, os.WriteFile(overlay, must(json.Marshal(map[string]map[string]string{"Replace": replace})), 0o600))
	build := exec.Command("go", "test", "-c", "-vet=off", "-ldflags=-s -w", "-overlay", overlay, "-o", simulator, "./core/internal/sim")
	build.Dir, build.Env = rig.Root(), startingEnv
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return simulator
}

var (
	// startingEnv is from before TestMain pins the environment, which hides the build cache.
	startingEnv = os.Environ()
	isMutant    = os.Getenv(mutantVariable) != ""
)
