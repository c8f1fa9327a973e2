//go:build linux

// Package testcontainers tests reaper as Ryuk, with unmodified clients on an engine that has no image of it.
package testcontainers

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/internal/test/dockerrig"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/internal/test/world"
)

func TestMain(m *testing.M) {
	if language := os.Getenv(replayVariable); language != "" {
		replay(language, os.Args[1:])
		return
	}
	code := m.Run()
	dockerrig.CloseShared()
	os.Exit(code)
}

const socketName = "service.sock"

// user is a world with Testcontainers' clients. All that they make has a name that begins with $NAME.
type user struct {
	*world.World
	t      testing.TB
	engine *dockerrig.Engine
	name   string
	// socket is the service's.
	socket string
}

func newUser(t testing.TB) user {
	t.Helper()
	if test, ok := t.(*testing.T); ok {
		test.Parallel()
	}
	dockerrig.NeedClients(t, "docker")
	engine, name, w := dockerrig.Shared(t), dockerrig.Name("tc"), world.New(t, "docker", "process")
	rig.Check(t, os.Mkdir(filepath.Join(w.Dir, "home"), 0o700))
	// A client that takes this machine for a container would dial the engine's bridge, which is in another namespace.
	w = w.With("DOCKER_HOST="+engine.Host, "NAME="+name, "IMAGE="+dockerrig.Image, "TESTCONTAINERS_HOST_OVERRIDE=localhost")
	return user{w, t, engine, name, filepath.Join(w.Dir, socketName)}.ownSession()
}

func (u user) with(variables ...string) user {
	u.World = u.With(variables...)
	return u
}

// serve starts the service, and returns a user whose clients go to it.
func (u user) serve(flags ...string) (user, *world.Process) {
	u.t.Helper()
	service := u.Start(u.Command("reaper", append([]string{"serve", "--listen", "off", "--docker-socket", u.socket, "--docker-engine", u.engine.Host}, flags...)...))
	u.t.Cleanup(func() {
		if u.t.Failed() {
			u.t.Log("the service said:", service.Output().Stderr)
		}
	})
	service.Await("the service stands", func() bool { return strings.Contains(service.Output().Stderr, "standing in for Ryuk") })
	return u.with("DOCKER_HOST=unix://" + u.socket), service
}

func (u user) withCompose() user {
	dockerrig.NeedClients(u.t, "docker-compose")
	compose, _ := exec.LookPath("docker-compose")
	plugins := filepath.Join(u.Dir, "docker-config", "cli-plugins")
	rig.Check(u.t, os.MkdirAll(plugins, 0o700))
	rig.Check(u.t, os.Symlink(compose, filepath.Join(plugins, "docker-compose")))
	return u.with("COMPOSE_FILE=" + dockerrig.ComposeFile(u.t, u.name))
}

// program returns the command line of a suite.
type program func(u user) []string

func goClient(u user) []string { return []string{u.engine.Testcontainers(u.t)} }

func nodeClient(u user) []string {
	prefix := os.Getenv("REAPER_TEST_TESTCONTAINERS_NODE")
	if prefix == "" {
		rig.Missing(u.t, "REAPER_TEST_TESTCONTAINERS_NODE names no folder in which npm has installed testcontainers")
	}
	// It needs a newer Node.js than most systems have, so one may lie beside it.
	path := filepath.Join(prefix, "node", "bin") + ":" + os.Getenv("PATH")
	// Beside the other packages' tests, its start can get so little of a core that it takes a minute.
	return []string{"nice", "-n", "-15", "env", "PATH=" + path, "NODE_PATH=" + filepath.Join(prefix, "node_modules"), "node", filepath.Join(rig.Root(), "e2e", "testcontainers", "testdata", "suite.js")}
}

// confined hides the default sockets, to which a client falls back, from a command line.
func confined(command ...string) []string {
	return append([]string{"unshare", "--mount", "sh", "-c", `mount -t tmpfs tmpfs /run && exec "$@"`, "sh"}, command...)
}

// ownSession gives a Go suite a session of its own. All that one process starts would otherwise share one.
func (u user) ownSession() user {
	return u.with("TESTCONTAINERS_SESSION_ID=" + dockerrig.Name("session"))
}

// suite is a client that has taken its first steps, and waits for more.
type suite struct {
	*world.Process
	input *os.File
}

func (u user) start(c program, steps ...string) suite {
	u.t.Helper()
	return u.startLine(confined(append(c(u), steps...)...))
}

func (u user) startWrapped(c program, flags []string, steps ...string) suite {
	u.t.Helper()
	return u.startLine(slices.Concat([]string{"reaper", "run", "-b", "docker"}, flags, []string{"--"}, confined(append(c(u), steps...)...)))
}

func (u user) startLine(line []string) suite {
	u.t.Helper()
	stdin, input, err := os.Pipe()
	rig.Check(u.t, err)
	defer stdin.Close()
	u.t.Cleanup(func() { _ = input.Close() })
	cmd := u.Command(line[0], line[1:]...)
	cmd.Stdin = stdin
	s := suite{u.Start(cmd), input}
	s.awaitLine("ready")
	return s
}

func (s suite) awaitLine(line string) {
	s.Await("the suite prints "+line, func() bool { return slices.Contains(strings.Split(s.Output().Stdout, "\n"), line) })
}

func (s suite) take(step string) {
	fmt.Fprintln(s.input, step)
	s.awaitLine("did " + step)
}

func (s suite) exit() world.Result {
	_ = s.input.Close()
	return s.Wait()
}

func (u user) expect(want ...string) {
	u.t.Helper()
	if got := u.engine.Named(u.t, u.name); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		u.t.Fatalf("the engine has %q, want %q", got, want)
	}
}

func (u user) runs() []core.RunStatus {
	return world.Decode[struct{ Runs []core.RunStatus }](u.t, u.Reaper("ls", "--json")).Runs
}

// awaitRuns returns once reaper has done all that it will for the runs that are over.
func (u user) awaitRuns(count int) {
	u.t.Helper()
	defer func() {
		if u.t.Failed() {
			u.t.Logf("runs: %s\nlog: %s", u.Try("ls", "--json").Stdout, u.Try("log").Stdout)
		}
	}()
	rig.Eventually(u.t, fmt.Sprintf("%d runs are left", count), func() bool {
		owners, _ := filepath.Glob(filepath.Join(u.Cache, "owners", "*.json"))
		return len(owners) == count
	})
}

func (u user) shell(script string) string {
	u.t.Helper()
	result := u.Start(u.Command("sh", "-ec", script)).Wait()
	if result.Code != 0 {
		u.t.Fatalf("%s: %+v", script, result)
	}
	return result.Stdout
}
