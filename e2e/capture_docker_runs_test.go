//go:build unix

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/reaper/reaper/internal/test/rig"
)

func TestADockerStackLivesAcrossStepsUntilTheRunEnds(t *testing.T) {
	u := newDockerUser(t).withCompose()
	id := u.Reaper("begin", "-b", "docker", "--deadline", "1h")
	u = u.with("REAPER_RUN=" + id)
	u.run(`docker-compose up -d; docker-compose exec -T web touch /tmp/first-step
		docker create --name $NAME-mounts --network none -v ${DOCKER_HOST#unix://}:/engine.sock $IMAGE`, "--run", id)
	// The first step's socket is gone by now.
	u.run(`docker-compose up -d; docker-compose exec -T web test -e /tmp/first-step
		docker start $NAME-mounts; docker exec $NAME-mounts test -S /engine.sock`, "--run", id)

	killed, _ := u.hold(`docker create --name $NAME-killed-step $IMAGE`, "--run", id)
	killed.Kill()
	u.run(`docker create --name $NAME-own-run $IMAGE`)
	u.Reaper("sweep")
	u.expect("container -web-1", "container -mounts", "container -killed-step", "network _default", "volume _data")

	u.Reaper("end", id)
	u.expect("volume _data")
	u.AwaitNothingLeft()
	if result := u.Try(underDocker(`docker create --name $NAME-late $IMAGE`, []string{"--run", id})...); result.Code != 125 {
		t.Errorf("a step after the end: %+v", result)
	}
	u.expect("volume _data")
}

func TestEndingARunEndsItsStepAndItsDockerCapture(t *testing.T) {
	u := newDockerUser(t)
	id := u.Reaper("begin", "--deadline", "1h")
	step, _ := u.hold(`docker create --name $NAME-first $IMAGE
		for i in $(seq 500); do docker create --name $NAME-$i $IMAGE; done &`, "--run", id)
	u.Reaper("end", id)
	u.expect()
	if result := step.Wait(); result.Code == 0 {
		t.Errorf("the step did not fail: %+v", result)
	}
	u.AwaitNothingLeft()
	u.expect()
}

func TestNestedDockerCapturesStampTheInnermostRun(t *testing.T) {
	u := newDockerUser(t)
	u.Write("create", `docker create --name $NAME-$1 $IMAGE
		test "$(docker inspect -f '{{index .Config.Labels "reaper.run"}}' $NAME-$1)" = "$2"`)
	outer, _ := u.hold(`sh -e create outer $REAPER_RUN
		reaper run -b docker -- sh -ec 'sh -e create finished $REAPER_RUN'
		OUTER=$REAPER_RUN reaper run -- sh -ec 'sh -e create no-backend $OUTER'
		mkfifo up
		reaper run -b docker -- sh -ec 'sh -e create inner $REAPER_RUN; echo >up; sleep 600' &
		read -r line <up`)
	u.expect("container -outer", "container -no-backend", "container -inner")
	outer.Kill()
	u.AwaitNothingLeft()
	u.expect()
}

func TestWhatANestedRunLetGoOutlivesTheOuterRun(t *testing.T) {
	u := newDockerUser(t)
	// The inner command exits by itself on TERM, so its run is gone while the outer one is being reaped.
	u.Write("inner", `trap exit TERM; docker create --name $NAME-kept $IMAGE; docker create --name $NAME-ours $IMAGE
		reaper release -b docker --keep $NAME-kept; echo >up; while :; do sleep 0.05; done`)
	outer, _ := u.hold(`mkfifo up; reaper run -b docker -- sh -e inner & read -r line <up`)
	outer.Kill()
	u.AwaitNothingLeft()
	u.expect("container -kept")
}

func TestANestedDockerCaptureServesThroughTheOuterRunsGrace(t *testing.T) {
	u := newDockerUser(t)
	u.Write("inner", `trap 'trap "" TERM; docker create --name $NAME-late $IMAGE; exit' TERM; echo >up; while :; do sleep 0.05; done`)
	created := u.Reaper("run", "--grace", "1m", "--", "sh", "-c", `mkfifo up; reaper run -b docker --grace 1m -- sh inner & read -r line <up`)
	if created == "" {
		t.Error("the handler could not create")
	}
	u.expect()
	u.AwaitNothingLeft()
}

func TestTheDockerCaptureEndpointIsNeverRecordedAndLeavesNoSocket(t *testing.T) {
	u := newDockerUser(t).with("REAPER_MODE=sweep")
	wrapper, _ := u.hold(`echo $DOCKER_HOST
		reaper track -b docker $NAME-tracked
		reaper track -b docker:$DOCKER_HOST $NAME-named
		docker -H $REAPER_DOCKER_ENDPOINT create --name $NAME-tracked $IMAGE
		mkfifo up
		reaper run -b docker -- sh -ec 'docker create --name $NAME-inner $IMAGE; echo >up; sleep 600' &
		read -r line <up`)
	capture, _, _ := strings.Cut(wrapper.Output().Stdout, "\n")
	if !u.Exists(strings.TrimPrefix(capture, "unix://"+u.Dir)) {
		t.Fatalf("DOCKER_HOST was %s, which is no socket of the wrapper's", capture)
	}
	var recorded string
	for _, file := range u.LedgerFiles() {
		content, err := os.ReadFile(filepath.Join(u.Cache, file))
		rig.Check(t, err)
		recorded += string(content)
	}
	if strings.Count(recorded, "unix://") != 2 || strings.Count(recorded, u.engine.Host) != 2 {
		t.Fatalf("want the engine once for each of two runs, and no other address:\n%s", recorded)
	}

	// With the plugins killed too, nobody is left to remove their sockets.
	wrapper.Signal(syscall.SIGSTOP)
	for _, plugin := range u.Find("reaper-plugin-docker") {
		plugin.Kill()
	}
	wrapper.Kill()
	u.expect("container -tracked", "container -inner")
	u.with("DOCKER_HOST=" + capture).Reaper("sweep")
	u.expect()
	u.AwaitNothingLeft()
}
