package docker_test

import (
	"testing"

	"github.com/reaper/reaper/internal/test/dockerrig"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/sdk"
)

func TestACaptureTellsWhatItsClientsLeftRunningForOthers(t *testing.T) {
	f, name := shared(t), dockerrig.Name("left")
	c := f.capture(t)
	f.direct(t).run(t, `docker run -d --network none --name $1-ran $IMAGE; docker create --network none --name $1-idle $IMAGE`, name)
	c.run(t, `docker start $1-ran $1-idle
		docker run -d --network none --name $1-kept --label reaper.keep $IMAGE
		docker run --network none --name $1-brief --label reaper.keep $IMAGE true
		docker run -d --network none --name $1-own $IMAGE
		docker exec -d $1-own sleep 600; docker exec -d $1-ran sleep 600; docker exec $1-ran true`, name)
	c.host.want(t, sdk.DidLeave, name)
	rig.Check(t, c.Stop(t.Context()))
	c.host.want(t, sdk.DidLeave, name, "sandbox -idle", "sandbox -kept", "exec -ran")
}

func TestARunCanOwnWhatTestcontainersReuses(t *testing.T) {
	f, name, run := shared(t), dockerrig.Name("reuse"), newRun()
	c, err := f.backend.(sdk.Capturer).Capture(t.Context(), sdk.CaptureRequest{Labels: run, OwnReusable: true})
	rig.Check(t, err)
	defer func() { rig.Check(t, c.Stop(t.Context())) }()
	f.direct(t).run(t, `docker -H $2 create --name $1 -l org.testcontainers.hash=1 $IMAGE
		docker -H $2 create -l org.testcontainers.hash=1 -l reaper.keep $IMAGE`, name, c.Env["DOCKER_HOST"])
	f.wantOwned(t, run, sdk.Sandbox, name)
}
