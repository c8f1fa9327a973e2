//go:build unix

package e2e

import (
	"crypto/rand"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/reaper/reaper/internal/test/dockerrig"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/internal/test/world"
)

// dockerUser is a world with the docker CLI. Its scripts begin every name with $NAME.
type dockerUser struct {
	*world.World
	t      *testing.T
	engine *dockerrig.Engine
	name   string
}

func newDockerUser(t *testing.T) dockerUser {
	t.Helper()
	t.Parallel()
	dockerrig.NeedClients(t, "docker")
	w, engine := dockerWorld(t)
	name := dockerrig.Name("captured")
	return dockerUser{w.With("NAME="+name, "IMAGE="+dockerrig.Image, "DOCKER_BUILDKIT=0"), t, engine, name}
}

func (u dockerUser) with(variables ...string) dockerUser {
	u.World = u.With(variables...)
	return u
}

func (u dockerUser) withCompose() dockerUser {
	dockerrig.NeedClients(u.t, "docker-compose")
	return u.with("COMPOSE_FILE=" + dockerrig.ComposeFile(u.t, u.name))
}

func underDocker(script string, flags []string) []string {
	return slices.Concat([]string{"run", "-b", "docker"}, flags, []string{"--", "sh", "-ec", script})
}

// run takes a script through `reaper run -b docker`, and returns its output.
func (u dockerUser) run(script string, flags ...string) string {
	u.t.Helper()
	return u.Reaper(underDocker(script, flags)...)
}

// outside runs a script in no run.
func (u dockerUser) outside(script string) {
	u.t.Helper()
	if result := u.Start(u.Command("sh", "-ec", script)).Wait(); result.Code != 0 {
		u.t.Fatalf("%s: %+v", script, result)
	}
}

// hold is run for a script that then stays alive, until it is killed or finish is called.
func (u dockerUser) hold(script string, flags ...string) (wrapper *world.Process, finish func()) {
	u.t.Helper()
	stdin, keepOpen, err := os.Pipe()
	rig.Check(u.t, err)
	defer stdin.Close()
	finish = func() { _ = keepOpen.Close() }
	u.t.Cleanup(finish)
	cmd := u.Command("reaper", underDocker(script+"\n: >held; read -r line || :", flags)...)
	cmd.Stdin = stdin
	wrapper = u.Start(cmd)
	wrapper.Await("the script has reached its end", func() bool { return u.Exists("held") })
	return wrapper, finish
}

func (u dockerUser) has() []string { return u.engine.Named(u.t, u.name) }

func (u dockerUser) expect(want ...string) {
	u.t.Helper()
	if got := u.has(); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		u.t.Fatalf("the engine has %q, want %q", got, want)
	}
}

// underEveryEnding runs a client that cleans nothing up, beside another client of the same engine.
func underEveryEnding(t *testing.T, prepare func(dockerUser) dockerUser, script string, goes, stays []string) {
	t.Parallel()
	for ending, signal := range map[string]syscall.Signal{"exit": 0, "SIGTERM": syscall.SIGTERM, "SIGKILL": syscall.SIGKILL} {
		t.Run(ending, func(t *testing.T) {
			u := prepare(newDockerUser(t))
			wrapper, finish := u.hold(script, "--quiet")
			u.engine.Network(t, u.name+"-theirs", nil)
			u.engine.Create(t, u.name+"-theirs", nil, container.HostConfig{})
			stays := slices.Concat(stays, []string{"container -theirs", "network -theirs"})
			u.expect(slices.Concat(goes, stays)...)

			wantCode := 0
			if signal == 0 {
				finish()
			} else {
				wantCode = 128 + int(signal)
				wrapper.Signal(signal)
			}
			if result := wrapper.Wait(); result.Code != wantCode || strings.Contains(result.Stderr, "reaper:") {
				t.Fatalf("want status %d and no word of reaper's, got %+v", wantCode, result)
			}
			if signal != syscall.SIGKILL {
				u.expect(stays...) // A wrapper that can clean up has done so when it exits.
			}
			u.AwaitNothingLeft()
			u.expect(stays...)
		})
	}
}

func TestCaptureOfTheDockerCLI(t *testing.T) {
	underEveryEnding(t, func(u dockerUser) dockerUser {
		data := make([]byte, 1<<20)
		_, _ = rand.Read(data)
		u.Write("context/data", string(data))
		u.Write("context/Dockerfile", "FROM "+dockerrig.Image+"\nCOPY data /\n")
		return u
	}, `docker build --no-cache -t $NAME-built context
		docker network create --internal $NAME-net
		docker run -d --name $NAME-detached --network $NAME-net -v $NAME-data:/volume $NAME-built
		docker exec $NAME-detached cat /data | cmp - context/data
		docker run -i --rm --network none $IMAGE cat <context/data | cmp - context/data
		# As an MCP server is started: --rm does nothing for a container that outlives its client.
		mkfifo output
		sleep 600 | docker run -i --rm --name $NAME-attached --network none $IMAGE sh -c 'echo up; sleep 600' >output &
		read -r line <output`,
		[]string{"container -detached", "container -attached", "network -net"}, []string{"volume -data", "image -built"})
}

func TestCaptureOfCompose(t *testing.T) {
	underEveryEnding(t, dockerUser.withCompose, `docker-compose up -d`,
		[]string{"container -web-1", "network _default"}, []string{"volume _data"})
}

func TestCaptureOfTestcontainers(t *testing.T) {
	underEveryEnding(t, func(u dockerUser) dockerUser { return u.with("TESTS=" + u.engine.Testcontainers(u.t)) },
		`"$TESTS" greet:test </dev/null`, []string{"container -test", "network -test"}, nil)
}

func TestDockerCaptureTakesOnlyNewVolumesAndImagesOnRequest(t *testing.T) {
	u := newDockerUser(t)
	u.engine.Volume(t, u.name+"-old", nil)
	_, err := u.engine.Client.ImageTag(t.Context(), client.ImageTagOptions{Source: dockerrig.Image, Target: u.name + "-old"})
	rig.Check(t, err)
	u.run(`for tag in $NAME-old $NAME-new; do printf 'FROM %s\nENV TAG=%s\n' $IMAGE $tag | docker build --no-cache -t $tag -; done
		docker volume create $NAME-old; docker volume create $NAME-made
		docker create --name $NAME-user -v $NAME-old:/a -v $NAME-made:/b -v $NAME-implied:/c $NAME-new`, "--capture", "volume,image")
	u.expect("volume -old", "image -old")
	u.AwaitNothingLeft()
}

func TestDockerCaptureLeavesWhatIsKeptOrInherited(t *testing.T) {
	u := newDockerUser(t).withCompose()
	u.outside(`docker-compose up --no-start`)
	u.with("REAL=" + u.engine.Host).run(`FLAVOUR=changed docker-compose up --no-start
		docker network create --internal $NAME-used
		docker create --name $NAME-kept --network $NAME-used --label reaper.keep $IMAGE
		docker create --name $NAME-ours $IMAGE
		docker -H $REAL commit $NAME-ours $NAME-committed
		docker -H $REAL create --name $NAME-heir $NAME-committed`)
	u.expect("container -web-1", "network _default", "volume _data", "container -kept", "network -used", "image -committed", "container -heir")
	u.AwaitNothingLeft()
}

func TestWithoutDockerCaptureOnlyLabelsAndTrackingCount(t *testing.T) {
	u := newDockerUser(t)
	host := u.run(`reaper track -b docker $NAME-tracked
		for name in plain tracked; do docker create --name $NAME-$name $IMAGE; done >/dev/null
		docker create --name $NAME-labelled --label "$REAPER_LABEL" $IMAGE >/dev/null; echo $DOCKER_HOST`, "--no-capture")
	if host != u.engine.Host {
		t.Errorf("DOCKER_HOST was %s", host)
	}
	u.expect("container -plain")
}

func TestDockerCaptureHoldsThoughAContextIsSelected(t *testing.T) {
	u := newDockerUser(t)
	u.outside(`docker context create chosen --docker host=$DOCKER_HOST`)
	u.Write("docker-config/config.json", `{"currentContext":"chosen"}`)
	// The variable names a dead socket, so that a mistake cannot lead to the machine's own engine.
	u = u.with("DOCKER_CONTEXT=chosen", "DOCKER_HOST=unix://"+u.Dir+"/no-engine.sock")
	u.Reaper("run", "-b", "docker:chosen", "--", "sh", "-ec", `docker create --name $NAME-ours $IMAGE; docker volume create $NAME-stays`)
	u.expect("volume -stays")
}

func TestDockerCaptureServesACommandThatCleansUpOnItsGroupsSignal(t *testing.T) {
	u := newDockerUser(t)
	// The handler is deaf to the signal, which may come once from the sender and once from the wrapper.
	wrapper, _ := u.hold(`trap 'trap "" TERM; docker create --name $NAME-late $IMAGE; exit 7' TERM`, "--grace", "1m")
	wrapper.SignalGroup(syscall.SIGTERM)
	if result := wrapper.Wait(); result.Code != 7 || result.Stdout == "" {
		t.Fatalf("the handler could not create: %+v", result)
	}
	u.expect()
	u.AwaitNothingLeft()
}

func TestDockerCaptureThatCannotStartRunsNothing(t *testing.T) {
	u := newDockerUser(t)
	for _, want := range []struct {
		second, message string
		code            int
	}{
		{"unix://" + u.Dir + "/no-engine.sock", "cannot reach the Docker engine", 125},
		{dockerrig.New(t).Host, "can follow only one", 2},
	} {
		result := u.Try(underDocker(": >ran", []string{"-b", "docker:" + want.second})...)
		if result.Code != want.code || !strings.Contains(result.Stderr, want.message) || u.Exists("ran") {
			t.Errorf("want %+v, got %+v", want, result)
		}
	}
	u.AwaitNothingLeft()
}

func TestDoctorSaysWhatEscapesDockerCapture(t *testing.T) {
	u := newDockerUser(t)
	properties := u.Write("home/.testcontainers.properties", "tc.host="+u.engine.Host+"\n")
	output := u.Reaper("doctor", "-b", "docker")
	for _, want := range []string{u.engine.Host, "mounted real socket", "tc.host is set in " + properties} {
		if !strings.Contains(output, want) {
			t.Errorf("no %q in:\n%s", want, output)
		}
	}
}
