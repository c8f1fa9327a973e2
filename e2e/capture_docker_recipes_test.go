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

func TestRecipeAnMCPServerInDockerGoesWithItsClient(t *testing.T) {
	u := newDockerUser(t)
	// The server never notices that its input has ended.
	u.Write("entry", `exec reaper run -b docker --grace 100ms --with-parent --kill-after 100ms -- \
		docker run -i --rm --name $NAME-server --network none $IMAGE sh -c 'read -r request; echo "reply to $request"; sleep 600'`)
	// The client is killed, or sends TERM and waits.
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGUSR1} {
		mcpClient := u.Start(u.Command("sh", "-c", `trap 'kill $!' USR1; echo initialize >request; sh entry <request & wait; wait`))
		mcpClient.Await("the server has answered", func() bool { return mcpClient.Output().Stdout == "reply to initialize\n" })
		u.expect("container -server")
		mcpClient.Signal(signal)
		u.AwaitNothingLeft()
		u.expect()
	}
}

func TestRecipeTheHostSweepsAJobThatRanInADockerContainer(t *testing.T) {
	u := newDockerUser(t)
	for _, program := range []string{rig.Build(t, "cmd/reaper"), rig.Build(t, "cmd/reaper-plugin-docker"), u.engine.Testcontainers(t)} {
		content, err := os.ReadFile(program)
		rig.Check(t, err)
		rig.Check(t, os.Chmod(u.Write("bin/"+filepath.Base(program), string(content)), 0o700))
	}
	job := u.Start(u.with("SOCKET="+u.engine.Socket).Command("sh", "-c", `exec docker run --name $NAME-job --network none \
		-v $PWD/bin:/tools -v $SOCKET:$SOCKET -v $REAPER_CACHE_DIR:/reaper -e REAPER_CACHE_DIR=/reaper -e DOCKER_HOST -e IMAGE -e NAME $IMAGE \
		/tools/reaper run -b docker -- sh -ec '/tools/tcsuite greet:test </dev/null; sleep 600'`))
	job.Await("the job has made its container", func() bool { return strings.Contains(job.Output().Stdout, "hello from") })
	u.Reaper("sweep")
	u.expect("container -job", "container -test", "network -test")

	u.outside(`docker rm --force $NAME-job`) // The watchdog goes with it.
	u.expect("container -test", "network -test")
	u.Reaper("sweep")
	u.expect()
	u.AwaitNothingLeft()
}
