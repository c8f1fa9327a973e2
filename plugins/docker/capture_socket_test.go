package docker_test

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/reaper/reaper/internal/test/dockerrig"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/plugins/docker/internal/endpoint"
)

func dialer(t *testing.T, address string) endpoint.Dialer {
	at, err := endpoint.Parse(address)
	rig.Check(t, err)
	dial, err := at.Dialer()
	rig.Check(t, err)
	return dial
}

// mounted returns what a container gets that asks for a socket.
func (c captured) mounted(t *testing.T, socket string, flags ...string) string {
	t.Helper()
	return c.run(t, `socket=$1; shift
		docker inspect -f '{{(index .Mounts 0).Source}}' $(docker create -v $socket:/engine.sock "$@" $IMAGE)`, append([]string{socket}, flags...)...)
}

// The engine has this machine's name and a /run of its own, as it has for a container on the host's network.
func TestASocketThatTheEngineCannotSeeIsNotMounted(t *testing.T) {
	engine := dockerrig.Shared(t)
	unseen, err := os.MkdirTemp("/run", "rig")
	rig.Check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(unseen) })
	t.Setenv("REAPER_SOCKET_DIR", unseen)
	c := open(t, engine, engine.Host).capture(t)
	if got := c.mounted(t, c.socket); got != engine.Socket {
		t.Errorf("the container got %s", got)
	}
}

func TestAJobThatEmptiesItsTMPDIRKeepsItsEndpoint(t *testing.T) {
	engine := dockerrig.Shared(t)
	f := open(t, engine, engine.Host)
	temp := rig.TempDir(t)
	t.Setenv("TMPDIR", temp)
	t.Setenv("REAPER_SOCKET_DIR", "")
	c := f.capture(t)
	c.run(t, `find "$1" -mindepth 1 -delete; docker version`, temp)
	rig.Check(t, c.Stop(t.Context()))
	if _, err := os.Stat(filepath.Dir(c.socket)); !os.IsNotExist(err) {
		t.Errorf("the socket's folder is left: %v", err)
	}
}

func TestAKeptServiceThatMountsTheSocketIsNotRecreated(t *testing.T) {
	t.Parallel()
	engine, name := dockerrig.Shared(t), dockerrig.Name("kept")
	dockerrig.NeedClients(t, "docker-compose")
	f := open(t, engine, gate(t, engine, func(*http.Request) {})) // No other test's run is at this address.
	up := func() string {
		c := f.capture(t)
		defer func() { rig.Check(t, c.Stop(t.Context())) }()
		return c.run(t, `echo "services: {web: {image: '$IMAGE', network_mode: none, labels: [reaper.keep=1], volumes: ['$2:/engine.sock']}}" |
			docker-compose -p $1 -f - up -d; docker inspect -f '{{.Id}}' $1-web-1`, name, c.socket)
	}
	if first, second := up(), up(); first != second {
		t.Errorf("the container %s was replaced by %s", first, second)
	}
}

func TestTestcontainersMountsOnePathInEveryRun(t *testing.T) {
	f := shared(t)
	c, other := f.capture(t), f.capture(t)
	const variable, label = "TESTCONTAINERS_DOCKER_SOCKET_OVERRIDE", "--label=org.testcontainers=true"
	if c.socket == other.socket || c.Env[variable] != f.Socket || other.Env[variable] != f.Socket {
		t.Fatalf("two runs at once have the environments %v and %v", c.Env, other.Env)
	}
	if own, reused := c.mounted(t, f.Socket, label), c.mounted(t, f.Socket, label, "--label=org.testcontainers.hash=1"); own != c.socket || reused != f.Socket {
		t.Errorf("the run's container got %s, and a reusable one %s", own, reused)
	}
}
