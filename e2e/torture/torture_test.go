//go:build linux

// Package torture kills owners, watchdogs, plugins and sweepers at random while the backend fails at
// random. A witness that uses none of reaper checks that nothing live is taken and nothing is left.
package torture

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/internal/test/world"
)

var (
	seed        = flag.Uint64("seed", 1, "the seed of every choice; timing still varies")
	fileKills   = flag.Int("kills", 100, "how many kills on the file-backed plugin")
	dockerKills = flag.Int("docker-kills", 20, "how many kills on Docker")
)

func TestMain(m *testing.M) {
	if os.Getenv(ownerVariable) != "" {
		own()
	}
	os.Exit(m.Run())
}

func TestFiles(t *testing.T) {
	t.Parallel()
	w := world.New(t)
	for _, violation := range newOrdeal(t, w, onFiles(t, w)).run(*fileKills) {
		t.Error(violation)
	}
}

func TestDocker(t *testing.T) {
	t.Parallel()
	w := world.New(t, "docker")
	for _, violation := range newOrdeal(t, w, onDocker(t)).run(*dockerKills) {
		t.Error(violation)
	}
}

func TestItBites(t *testing.T) {
	t.Parallel()
	if !canUnshare() {
		rig.Missing(t, "only an owner in another PID namespace depends on its lock, and none can be made")
	}
	for name, mutant := range map[string]struct {
		file, rule, without, violation string
		mostKills                      int
	}{
		"without the lock check": {"core/liveness/liveness.go", "= p.lock(s.LockPath)", "= false, s.Owner.Lock, nil", taken, 500},
		"without confirmation":   {"core/sweep/apply.go", "case err == nil, gone && stopped:", "case true, gone && stopped:", leaked, 20},
	} {
		t.Run(name, func(t *testing.T) {
			w := world.New(t)
			o := newOrdeal(t, w, onFiles(t, w))
			o.reaper = buildMutant(t, w, mutant.file, mutant.rule, mutant.without)
			violations := o.run(mutant.mostKills)
			if !slices.ContainsFunc(violations, func(v string) bool { return strings.HasPrefix(v, mutant.violation) }) {
				t.Errorf("want %q among %q", mutant.violation, violations)
			}
		})
	}
}

// buildMutant builds the reaper command with one rule taken out.
func buildMutant(t *testing.T, w *world.World, file, rule, without string) string {
	path := filepath.Join(rig.Root(), file)
	source, err := os.ReadFile(path)
	rig.Check(t, err)
	if strings.Count(string(source), rule) != 1 {
		t.Fatalf("%s does not have %q exactly once", file, rule)
	}
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": {path: w.Write("mutant.go", strings.Replace(string(source), rule, without, 1))}})
	rig.Check(t, err)
	mutant := filepath.Join(w.Dir, "reaper")
	build := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-overlay", w.Write("overlay.json", string(overlay)), "-o", mutant, "./cmd/reaper")
	build.Dir = rig.Root()
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return mutant
}
