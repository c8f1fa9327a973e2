//go:build unix

package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/reaper/reaper/internal/test/hosted"
	"github.com/reaper/reaper/internal/test/world"
)

// laggingDaytona lists what was true 3 s ago. It has one box that is no run's.
func laggingDaytona(t *testing.T) (*world.World, *hosted.Server, hosted.Box) {
	t.Parallel()
	server := hosted.Daytona(t)
	server.SetQuirks(hosted.Quirks{ListLag: 3 * time.Second})
	return hostedWorld(t, server), server, server.Add(hosted.Box{})
}

func TestACapturedSandboxGoesThoughNoListShowsItYet(t *testing.T) {
	for name, dotenv := range map[string]string{"plain": "", "with its URL in code": "DAYTONA_API_URL=http://127.0.0.1:1/api\n"} {
		t.Run(name, func(t *testing.T) {
			w, server, another := laggingDaytona(t)
			if dotenv != "" {
				w.Write(".env", dotenv)
			}
			// With no input, the SDK's client exits as soon as it has made its two.
			made := w.Reaper(append(append([]string{"run", "-b", server.Backend(), "--"}, server.SDKClient(t)...), "leak")...)
			if len(strings.Fields(made)) != 2 {
				t.Fatalf("the client printed %q", made)
			}
			server.Expect(t, another)
			w.AwaitNothingLeft()
		})
	}
}

func TestARunThatGoesByItsLabelOutwaitsALaggingList(t *testing.T) {
	for name, flag := range map[string]string{"no capture": "--no-capture", "a client that escapes capture": "--grace=1s"} {
		t.Run(name, func(t *testing.T) {
			w, server, another := laggingDaytona(t)
			w = w.With("REAPER_REMOTE_API_SETTLE=4s")
			wrapper := w.Start(w.Command("reaper", "run", "-b", server.Backend(), flag, "--", "sh", "-c", `echo $REAPER_RUN; until [ -e go ]; do sleep .02; done`))
			wrapper.Await("the run has begun", func() bool { return strings.HasSuffix(wrapper.Output().Stdout, "\n") })
			server.Add(boxOf(strings.TrimSpace(wrapper.Output().Stdout)))
			w.Write("go", "")
			if result := wrapper.Wait(); result.Code != 0 {
				t.Errorf("%+v", result)
			}
			w.AwaitNothingLeft()
			server.Expect(t, another)
		})
	}
}
