package docker_test

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/moby/moby/api/types/container"

	"github.com/reaper/reaper/internal/test/dockerrig"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/sdk"
)

// captured is a run, its capture endpoint, and a shell that is pointed at it.
type captured struct {
	sdk.Capture
	shell
	labels sdk.Labels
	socket string
	host   *recorder
}

func (f fixture) capture(t testing.TB, kinds ...sdk.Kind) captured {
	t.Helper()
	c := captured{shell: f.direct(t), labels: newRun(), host: &recorder{}}
	c.labels[sdk.LabelHost] = "here"
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel() // The endpoint must outlive it.
	var err error
	c.Capture, err = f.backend.(sdk.Capturer).Capture(ctx, sdk.CaptureRequest{Labels: c.labels, Kinds: kinds, Host: c.host})
	rig.Check(t, err)
	t.Cleanup(func() { _ = c.Stop(ctx) })
	for name, value := range c.Env {
		c.env = append(c.env, name+"="+value)
	}
	c.socket = strings.TrimPrefix(c.Env["DOCKER_HOST"], "unix://")
	return c
}

func TestCaptureStampsContainersAndNetworksOnly(t *testing.T) {
	f, name := shared(t), dockerrig.Name("cli")
	c := f.capture(t)
	f.Create(t, name+"-bystander", nil, container.HostConfig{})
	c.run(t, `docker network create --internal $1; docker volume create $1
		docker run -d --name $1 --network $1 --label mine=yes -v $1-implicit:/data $IMAGE
		printf 'FROM %s\nCOPY file /\n' $IMAGE >Dockerfile; echo built >file; docker build --no-cache -t $1 .
		test "$(docker run --rm --network none $1 cat /file)" = built
		docker create --name $1-nested --label reaper.run=$1 $IMAGE`, name)
	rig.Eventually(t, "--rm has had its effect", func() bool { return len(f.list(t, sdk.Filter{Kind: sdk.Sandbox, Labels: c.labels})) == 1 })
	f.wantOwned(t, sdk.Labels{"mine": "yes", sdk.LabelRun: c.labels[sdk.LabelRun]}, sdk.Sandbox, name)
	f.wantOwned(t, c.labels, sdk.Network, name)
	f.wantOwned(t, c.labels, sdk.Volume)
	f.wantOwned(t, c.labels, sdk.Image)
	f.wantOwned(t, sdk.Labels{sdk.LabelRun: name}, sdk.Sandbox, name+"-nested")
}

func TestCaptureLeavesWhatIsMeantToStay(t *testing.T) {
	f, name := shared(t), dockerrig.Name("stay")
	c := f.capture(t, sdk.Volume, sdk.Image)
	c.run(t, `for label in reaper.keep dev.rightsize.reuse=1 org.testcontainers.hash=1; do docker create --label $label -v $1:/data $IMAGE; done
		docker create --name buildx_buildkit_$1 $IMAGE; docker volume create buildx_buildkit_$1_state
		docker network create --internal --label reaper.keep $1
		echo "FROM $IMAGE" | docker build --no-cache --label reaper.keep -t $1 -`, name)
	for _, kind := range f.description.Kinds {
		f.wantOwned(t, c.labels, kind)
	}
}

func TestCaptureTakesOnlyNewVolumesAndImages(t *testing.T) {
	f, name := shared(t), dockerrig.Name("data")
	c := f.capture(t, sdk.Volume, sdk.Image)
	f.direct(t).run(t, `docker volume create $1-old; docker tag $IMAGE $1-old`, name)
	c.run(t, `docker volume create $1-old; docker volume create $1-made
		docker create --name $1 -v $1-old:/a -v $1-bound:/b --mount src=$1-mounted,dst=/c,volume-label=mine=yes $IMAGE
		echo "FROM $IMAGE" | docker build --no-cache -t $1-old --label new=1 -
		echo "FROM $IMAGE" | docker build --no-cache -t $1-built --label z=1 -
		echo "FROM $1-built" | docker build --no-cache -t $1-on-top -
		docker commit $1 $1-committed; docker export $1 | docker import - $1-imported
		docker create --name $1-own $1-built`, name)
	f.direct(t).run(t, `docker create --name $1-heir $1-built
		printf 'FROM %s\nENV MINE=1\n' $1-committed | docker build --no-cache -t $1-derived -`, name)

	f.wantOwned(t, c.labels, sdk.Sandbox, name, name+"-own")
	f.wantOwned(t, c.labels, sdk.Volume, name+"-made", name+"-bound", name+"-mounted")
	f.wantOwned(t, c.labels, sdk.Image, name+"-built:latest", name+"-on-top:latest", name+"-committed:latest", name+"-imported:latest")
	if volume, image := f.one(t, sdk.Volume, name+"-mounted"), f.one(t, sdk.Image, name+"-built"); volume.Labels["mine"] != "yes" || image.Labels["z"] != "1" {
		t.Errorf("the client's own labels are lost: %v, %v", volume.Labels, image.Labels)
	}
}

func TestCaptureBlanksTheRunOnACommit(t *testing.T) {
	f, name := shared(t), dockerrig.Name("commit")
	c := f.capture(t)
	c.run(t, `docker commit $(docker create --name $1 --label mine=yes $IMAGE) $1`, name)
	f.direct(t).run(t, `docker create --name $1-heir $1`, name)
	if got := f.Containers(t, sdk.LabelRun+"="+c.labels[sdk.LabelRun]); len(got) != 1 {
		t.Errorf("the engine has %d containers with the run's label, want 1", len(got))
	}
	if heir := f.one(t, sdk.Sandbox, name+"-heir"); len(heir.Labels) != 1 || heir.Labels["mine"] != "yes" {
		t.Errorf("the heir has %v", heir.Labels)
	}
}

func TestCaptureCarriesBinaryStreams(t *testing.T) {
	f, name := shared(t), dockerrig.Name("stream")
	c := f.capture(t)
	f.Run(t, name, nil)
	data := make([]byte, 3<<20)
	_, _ = rand.Read(data)
	for _, script := range []string{
		`docker run -i --rm --network none $IMAGE cat`,
		`docker exec -i $1 sh -c 'cat >/tmp/in; cat /tmp/in'`, // Answers only after the half-close.
		`cat >file; docker cp file $1:/tmp/copy; docker cp $1:/tmp/copy back; cat back`,
	} {
		cmd := c.command(t, script, name)
		cmd.Stdin = bytes.NewReader(data)
		if got, err := cmd.Output(); err != nil || !bytes.Equal(got, data) {
			t.Errorf("%s: %d bytes of %d came back, or other ones: %v", script, len(got), len(data), err)
		}
	}
}

func TestCaptureCarriesABuildKitSession(t *testing.T) {
	f, name := shared(t), dockerrig.Name("buildkit")
	dockerrig.NeedClients(t, "docker-buildx")
	c := f.capture(t)
	got := c.run(t, `mkdir context; printf 'FROM %s\nCOPY file /\n' $IMAGE >context/Dockerfile; echo $1 >context/file
		docker-buildx build -t $1 --label reaper.run=$2 context; docker run --rm --network none $1 cat /file`, name, c.labels[sdk.LabelRun])
	if got != name {
		t.Errorf("the image holds %q", got)
	}
	f.wantOwned(t, sdk.Labels{sdk.LabelRun: c.labels[sdk.LabelRun]}, sdk.Image, name+":latest")
}

func TestCaptureStreamsLogsAndEventsAsTheyCome(t *testing.T) {
	f, name := shared(t), dockerrig.Name("follow")
	c := f.capture(t)
	c.run(t, `docker run -d --network none --name $1 $IMAGE sh -c 'echo started; sleep 86400'`, name)
	for script, want := range map[string]string{
		`exec docker logs -f $1`: "started\n",
		`exec docker events --since 1 --filter container=$1 --format '{{.Action}}'`: "create\n",
	} {
		cmd := c.command(t, script, name)
		output, err := cmd.StdoutPipe()
		rig.Check(t, err)
		rig.Check(t, cmd.Start())
		if line, err := bufio.NewReader(output).ReadString('\n'); line != want {
			t.Errorf("%s: read %q, %v", script, line, err)
		}
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
}

func TestCaptureCompose(t *testing.T) {
	f, ours, theirs := shared(t), dockerrig.Name("ours"), dockerrig.Name("theirs")
	dockerrig.NeedClients(t, "docker-compose")
	c, later := f.capture(t), f.capture(t)
	up := func(s shell, project, flavour string) string {
		s.run(t, `FLAVOUR=$2 docker-compose -f $1 up -d`, dockerrig.ComposeFile(t, project), flavour)
		return f.one(t, sdk.Sandbox, project+"-web-1").ID
	}

	first := up(c.shell, ours, "a")
	if up(later.shell, ours, "a") != first || up(f.direct(t), ours, "a") != first {
		t.Error("the stamp made Compose recreate the container")
	}
	if second := up(c.shell, ours, "b"); second == first || up(later.shell, ours, "c") == second {
		t.Error("a change replaced nothing")
	}
	if before := up(f.direct(t), theirs, "a"); up(c.shell, theirs, "b") == before {
		t.Error("a change replaced nothing")
	}
	f.wantOwned(t, c.labels, sdk.Sandbox, ours+"-web-1")
	f.wantOwned(t, c.labels, sdk.Network, ours+"_default")
	f.wantOwned(t, c.labels, sdk.Volume)
	f.wantOwned(t, later.labels, sdk.Sandbox)
}

func TestCaptureTestcontainers(t *testing.T) {
	f, name := shared(t), dockerrig.Name("tc")
	c := f.capture(t)
	// With Ryuk left on, this would fail to pull its image.
	if got := c.run(t, `NAME=$2 "$1" greet:db </dev/null`, f.Testcontainers(t), name); !strings.Contains(got, "hello from "+name) {
		t.Errorf("printed %q", got)
	}
	f.wantOwned(t, c.labels, sdk.Sandbox, name+"-db")
	if networks := f.list(t, sdk.Filter{Kind: sdk.Network, Labels: c.labels}); len(networks) != 1 || networks[0].Labels["tcsuite"] != name+"-db" {
		t.Errorf("the run's networks: %+v", networks)
	}
}

func TestRyukStaysOnWhereTestcontainersEscapes(t *testing.T) {
	engine, home := dockerrig.Shared(t), filepath.Join(rig.PinEnv(t), "home")
	rig.Check(t, os.Mkdir(home, 0o700))
	rig.Check(t, os.WriteFile(filepath.Join(home, ".testcontainers.properties"), []byte("\ufefftc.host = "+engine.Host+"\r\n"), 0o600))
	f := open(t, engine, engine.Host)
	if _, told := f.capture(t).Env["TESTCONTAINERS_RYUK_DISABLED"]; told || !strings.Contains(strings.Join(f.description.Notes, "\n"), home) {
		t.Errorf("Ryuk is disabled: %t; notes: %q", told, f.description.Notes)
	}
}

func TestCaptureSocketMounts(t *testing.T) {
	f, name := shared(t), dockerrig.Name("mount")
	c := f.capture(t)
	cli, err := filepath.EvalSymlinks(c.run(t, "command -v docker"))
	rig.Check(t, err)
	// The CLI is no static program, so the container borrows this machine's libraries.
	c.run(t, `libraries=$(for dir in /lib /lib64 /usr; do [ ! -e $dir ] || echo -v $dir:$dir:ro; done)
		for socket in "$3" "$4"; do
			docker run --name $1-outer$((i += 1)) --network none $libraries -v "$2":/docker:ro -v $socket:/engine.sock $IMAGE \
				/docker -H unix:///engine.sock create --name $1-inner$i $IMAGE
		done`, name, cli, c.socket, f.Socket)
	f.wantOwned(t, c.labels, sdk.Sandbox, name+"-outer1", name+"-inner1", name+"-outer2")
	if !f.HasContainer(t, name+"-inner2") {
		t.Error("the real socket did not work")
	}

	// These may be started when the capture socket is gone.
	c.run(t, `docker create --network none --name $1-kept --label reaper.keep -v $2:/engine.sock $IMAGE
		docker create --network none --name $1-restarts --restart on-failure --mount type=bind,src=$2,dst=/engine.sock $IMAGE`, name, c.socket)
	rig.Check(t, c.Stop(t.Context()))
	f.direct(t).run(t, `for c in $1-kept $1-restarts; do docker start $c; docker exec $c test -S /engine.sock; done`, name)
}
