//go:build linux

package release

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/moby/moby/api/types/container"

	"github.com/reaper/reaper/internal/test/dockerrig"
	"github.com/reaper/reaper/internal/test/filebackend"
	"github.com/reaper/reaper/internal/test/hosted"
	"github.com/reaper/reaper/internal/test/msbrig"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/internal/test/world"
	"github.com/reaper/reaper/sdk"
)

// expectSameDescription checks that a plugin says through this mix all that the release's own does.
func expectSameDescription(i installation, backend string) {
	i.t.Helper()
	describe := func(i installation) facts {
		f := facts{}
		diagnosis := world.Decode[struct{ Backends json.RawMessage }](i.t, i.do("doctor", "--json", "-b", backend))
		f.addValues(i.t, "backends", string(diagnosis.Backends))
		return f
	}
	expectKept(i.t, describe(i.install(released)), describe(i), "backends: [0].answers = true")
}

func TestEachUsesTheOthersDockerPlugin(t *testing.T) {
	eitherWay(t, func(t *testing.T, command, plugins build) {
		i := newMachine(t).mix(command, plugins)
		dockerrig.NeedClients(t, "docker")
		engine, name := dockerrig.Shared(t), dockerrig.Name("mixed")
		i = i.with("DOCKER_HOST="+engine.Host, "NAME="+name, "IMAGE="+dockerrig.Image)
		expectSameDescription(i, "docker")
		engine.Create(t, name+"-stranger", nil, container.HostConfig{})

		i.do("run", "-b", "docker", "--", "docker", "create", "--name", name+"-closed", dockerrig.Image)
		if engine.HasContainer(t, name+"-closed") {
			t.Error("a captured container has outlived its run")
		}

		wrapped, _ := i.wrap(`{
			docker network create --internal "$NAME"
			docker volume create "$NAME"
			docker create --name "$NAME" --network "$NAME" -v "$NAME:/data" "$IMAGE"
			docker create --name "$NAME-kept" --label reaper.keep=true "$IMAGE"
		} >&2`, "-b", "docker", "--capture", "volume")
		if captured := engine.Containers(t, sdk.LabelRun+"="+wrapped.id); len(captured) == 0 {
			t.Error("no container has the run's label")
		}
		wrapped.owner.Kill()

		engine.Run(t, name+"-job", nil)
		job := i.do("job", "start", "-b", "docker", "--sandbox", name+"-job", "--adopt", "--ttl", "1h", "--", "echo", "hello")
		i.sweepUntilEmpty()
		if transcript := i.do("job", "logs", job); transcript != "hello" {
			t.Errorf("the transcript is %q", transcript)
		}
		for suffix, want := range map[string]bool{"": false, "-job": false, "-kept": true, "-stranger": true} {
			if engine.HasContainer(t, name+suffix) != want {
				t.Errorf("container %s exists: %t, want %t", name+suffix, !want, want)
			}
		}
		if engine.HasNetwork(t, name) || engine.HasVolume(t, name) {
			t.Error("the captured network or volume is left")
		}
	})
}

func TestEachUsesTheOthersProcessPlugin(t *testing.T) {
	eitherWay(t, func(t *testing.T, command, plugins build) {
		i := newMachine(t).mix(command, plugins)
		expectSameDescription(i, "process")
		_, liveStrayLives := i.wrap("")
		dead, deadStrayLives := i.wrap("")
		dead.owner.Kill()
		report := i.do("sweep")
		if !strings.Contains(report, "reaped") || deadStrayLives() || !liveStrayLives() {
			t.Errorf("want only the dead run's tree gone:\n%s\n%+v", report, i.Processes())
		}
	})
}

func TestEachUsesTheOthersRemoteAPIPlugin(t *testing.T) {
	eitherWay(t, func(t *testing.T, command, plugins build) {
		server := hosted.E2B(t)
		server.SetQuirks(hosted.Quirks{HoldTimers: true})
		i := newMachine(t).with(server.Env()...).with("REAPER_REMOTE_API_SETTLE=0s").mix(command, plugins)
		expectSameDescription(i, server.Backend())
		wrapped, _ := i.wrap("", "-b", server.Backend(), "--lease", "3s")
		stranger, box := server.Add(hosted.Box{}), server.Add(hosted.Box{Deadline: time.Now()})
		i.do("track", "--run", wrapped.id, "-b", server.Backend(), box.ID)
		rig.Eventually(t, "the lease has moved the sandbox's deadline", func() bool {
			leased, _ := server.Get(box.ID)
			return leased.Deadline.After(box.Deadline)
		})
		wrapped.owner.Kill()
		i.sweepUntilEmpty()
		server.Expect(t, stranger)
	})
}

func TestEachUsesTheOthersMsbPlugin(t *testing.T) {
	eitherWay(t, func(t *testing.T, command, plugins build) {
		i := newMachine(t).mix(command, plugins)
		home := msbrig.New(t)
		i = i.with(home.Env()...)
		expectSameDescription(i, "msb")
		script := i.begin()
		i.do("track", "--run", script.id, "-b", "msb", "vm")
		home.Create(t, "vm", nil)
		home.Create(t, "stranger", nil)
		i.do("end", script.id)
		if home.Has(t, "vm") || !home.Has(t, "stranger") {
			t.Error("want only the tracked sandbox gone")
		}
	})
}

// The file-backed plugin stands for a third party's, which is built with the other's SDK.
func TestEachUsesAPluginBuiltWithTheOthersSDK(t *testing.T) {
	eitherWay(t, func(t *testing.T, command, plugins build) {
		i := newMachine(t).mix(command, plugins)
		expectSameDescription(i, "files")
		i.do("plugin", "test", "files", "--match", "^(create/taken|list/labels|remove/(twice|neighbours|id-wins))$")

		rig.Check(t, i.files.SetFaults(filebackend.Faults{BusyFor: 1, Stuck: map[string]bool{"stuck": true}}))
		script := i.begin()
		i.create(script.id, "busy", "stuck")
		i.exits(1, "end", script.id)
		i.expect(false, "busy")
		if tries := i.files.Calls("remove", "stuck"); tries != 1 {
			t.Errorf("a permanent failure was tried %d times", tries)
		}
	})
}
