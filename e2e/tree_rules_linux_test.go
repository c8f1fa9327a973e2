package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/internal/test/world"
)

func TestATreesOwnEndAsksTheRules(t *testing.T) {
	start := func(t *testing.T) (w *world.World, wrapper *world.Process, run, tree string, sleeps func() bool) {
		t.Parallel()
		w = world.New(t, "process")
		wrapper = w.Start(w.Command("reaper", "run", "--", "sh", "-c", `sleep 601 & until [ -e go ]; do sleep .05; done`))
		sleeps = func() bool {
			return slices.ContainsFunc(w.Processes(), func(p world.Resident) bool { return strings.HasPrefix(p.Command, "sleep 601") })
		}
		wrapper.Await("the sleeper runs", sleeps)
		status := world.Decode[map[string][]core.RunStatus](t, w.Reaper("ls", "--json"))["runs"][0]
		return w, wrapper, string(status.ID), status.Records[0].Names[0].Name, sleeps
	}
	finish := func(t *testing.T, w *world.World, wrapper *world.Process) {
		w.Write("go", "")
		if result := wrapper.Wait(); result.Code != 0 {
			t.Fatalf("%+v", result)
		}
	}
	t.Run("another run has it too", func(t *testing.T) {
		w, wrapper, _, tree, sleeps := start(t)
		other := w.Reaper("begin", "--deadline", "1h")
		w.Reaper("track", "--run", other, "-b", "process", tree)
		if finish(t, w, wrapper); !sleeps() {
			t.Fatal("a live run's tree was ended")
		}
		w.Reaper("end", other)
		w.AwaitNothingLeft()
	})
	t.Run("it was released with --keep", func(t *testing.T) {
		w, wrapper, run, tree, sleeps := start(t)
		w.Reaper("release", "--keep", "--run", run, "-b", "process", tree)
		if finish(t, w, wrapper); !sleeps() {
			t.Fatal("a kept tree was ended")
		}
		w.Reaper("run", "--", "reaper", "track", "--adopt", "-b", "process", tree)
		w.AwaitNothingLeft()
	})
}
