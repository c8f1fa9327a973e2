package hosted_test

import (
	"os/exec"
	"testing"

	"github.com/reaper/reaper/internal/test/hosted"
	"github.com/reaper/reaper/internal/test/rig"
)

func TestTheMakersSDKsAcceptTheDoubles(t *testing.T) {
	for _, server := range []*hosted.Server{hosted.E2B(t), hosted.Daytona(t)} {
		t.Run(server.Target, func(t *testing.T) {
			t.Parallel()
			client, dir := server.SDKClient(t), rig.TempDir(t)
			cmd := exec.CommandContext(t.Context(), client[0], client[1], "tour")
			cmd.Dir, cmd.Env = dir, append(rig.Env(dir), server.Env()...)
			if output, err := cmd.CombinedOutput(); err != nil {
				t.Fatalf("%v\n%s", err, output)
			}
			if left := server.Boxes(); len(left) != 1 || left[0].Labels["owner"] != "other" {
				t.Errorf("the tour left %+v, want only the box that it did not delete", left)
			}
		})
	}
}
