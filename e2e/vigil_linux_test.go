package e2e

import (
	"strings"
	"syscall"
	"testing"

	"github.com/reaper/reaper/internal/test/pgrig"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/internal/test/world"
)

func TestServeReapsAtAnOwnersDeathWithNoSweep(t *testing.T) {
	t.Parallel()
	for name, ledger := range map[string]func(*testing.T) string{
		"files": func(*testing.T) string { return "" }, "PostgreSQL": func(t *testing.T) string { return pgrig.Shared(t).Ledger(t) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := world.New(t, "process").With("REAPER_LEDGER=" + ledger(t))
			folder := w.Files("files")
			wrap := func(name string) *world.Process {
				put(t, folder, name)
				p := w.Start(w.Command("reaper", "run", "--", "sh", "-c", "reaper track -b files $0; echo held; exec sleep $((600+1))", name))
				p.Await("it holds", func() bool { return strings.Contains(p.Output().Stdout, "held") })
				return p
			}
			older := wrap("older")
			wrap("living")
			s := startServer(t, w, "--every", "1h")
			s.Await("its only sweep is over", func() bool { return s.metric("reaper_sweep_duration_seconds_count") == 1 })
			newer := wrap("newer")
			script := begin(w)
			put(t, folder, "script")
			script.Reaper("track", "-b", "files", "script")

			// A stopped owner cannot replace its watchdog.
			owners := []*world.Process{older, newer, script.owner}
			for _, owner := range owners {
				owner.Signal(syscall.SIGSTOP)
			}
			w.KillWatchdogs()
			for _, owner := range owners {
				owner.Kill()
			}
			s.Await("it has removed all three", func() bool { return strings.Count(s.Output().Stderr, "backend=files") == 3 })
			rig.Eventually(t, "their commands have ended", func() bool { return len(w.Find("sleep 601")) == 1 })
			folder.Expect(t, "living")
		})
	}
}
