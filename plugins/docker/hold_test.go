package docker_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/moby/moby/api/types/container"

	"github.com/reaper/reaper/internal/test/dockerrig"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/sdk"
	"github.com/reaper/reaper/sdk/plugin"
)

// recorder is a capture's host. It notes each resource as "will-use sandbox db".
type recorder struct {
	mu     sync.Mutex
	heard  []string
	answer func(sdk.CaptureEvent) error
}

func (r *recorder) Tell(_ context.Context, event sdk.CaptureEvent) error {
	r.mu.Lock()
	for _, resource := range event.Resources {
		r.heard = append(r.heard, fmt.Sprint(event.Step, " ", resource.Kind, " ", resource.Name))
	}
	answer := r.answer
	r.mu.Unlock()
	if answer == nil {
		return nil
	}
	return answer(event)
}

func (r *recorder) answerWith(answer func(sdk.CaptureEvent) error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.answer = answer
}

// want checks what was heard of a step since the last check, with the stem cut from each name.
func (r *recorder) want(t testing.TB, step sdk.CaptureStep, stem string, want ...string) {
	t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	var got []string
	r.heard = slices.DeleteFunc(r.heard, func(line string) bool {
		rest, ok := strings.CutPrefix(line, string(step)+" ")
		if ok {
			got = append(got, strings.Replace(rest, stem, "", 1))
		}
		return ok
	})
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Errorf("%s: heard of %q, want %q", step, got, want)
	}
}

func TestEachUseIsToldOnce(t *testing.T) {
	f, name := shared(t), dockerrig.Name("use")
	f.capture(t, sdk.Volume).run(t, `docker network create --internal $1-net; docker volume create $1-data
		docker run -d --name $1-db --network none --ipc shareable $IMAGE
		docker create --name $1-idle --network none $IMAGE true`, name)
	db, idle, net, data := "sandbox -db", "sandbox -idle", "network -net", "volume -data"
	for script, want := range map[string][]string{
		`docker ps -a; docker inspect $1-db $1-net $1-data; docker logs $1-db; docker top $1-db; docker network ls`: nil,

		`docker start $1-idle; docker start $(docker inspect -f '{{.Id}}' $1-idle)`: {idle},
		`docker restart $1-idle`:                                                      {idle},
		`docker pause $1-db; docker unpause $1-db`:                                    {db},
		`docker exec $1-db true & docker exec $(docker ps -qf name=$1-db) true; wait`: {db},
		`docker create --pid container:$1-db $IMAGE`:                                  {db},
		`docker create --ipc container:$1-db $IMAGE`:                                  {db},
		`docker create --network container:$1-db $IMAGE`:                              {db},
		`docker create --volumes-from $1-db:ro $IMAGE`:                                {db},
		`docker create --network $1-net -v $1-data:/a $IMAGE`:                         {net, data},
		`docker create --mount src=$1-data,dst=/a -v $1-data:/b $IMAGE`:               {data},
		`docker network connect $1-net $(docker create $IMAGE)`:                       {net},
		`docker network create --internal $1-own; docker network connect $1-own $(docker -H $REAPER_DOCKER_ENDPOINT create --name $1-loose $IMAGE)`: {"sandbox -loose"},

		`docker run --name $1-mine --network none $IMAGE true; docker start -a $1-mine; ! docker start $1-absent`: nil,
	} {
		c := f.capture(t)
		c.run(t, script, name)
		if c.host.want(t, sdk.WillUse, name, want...); t.Failed() {
			t.Fatal(script)
		}
	}

	c := f.capture(t)
	attach := c.command(t, `exec docker attach --no-stdin --sig-proxy=false $1-db`, name)
	heard := make(chan sdk.CaptureEvent, 1)
	c.host.answerWith(func(event sdk.CaptureEvent) error { heard <- event; return errors.New("enough") })
	if output, err := attach.CombinedOutput(); err == nil || len(heard) == 0 {
		t.Fatalf("an attach was not told: %s", output)
	}
	if got, want := (<-heard).Resources[0], f.one(t, sdk.Sandbox, name+"-db"); fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("told of %+v, but List gives %+v", got, want)
	}
}

func TestEachNameIsToldBeforeItsCreate(t *testing.T) {
	t.Parallel()
	for _, kinds := range [][]sdk.Kind{nil, {sdk.Volume}} {
		engine, name := dockerrig.Shared(t), dockerrig.Name("new")
		f := open(t, engine, engine.Host)
		c := f.capture(t, kinds...)
		c.host.answerWith(func(event sdk.CaptureEvent) error {
			for _, r := range event.Resources {
				if event.Step == sdk.WillCreate && f.has(t, r.Ref) {
					return errors.New("it was made first")
				}
			}
			return nil
		})
		c.run(t, `docker network create --internal $1-net; docker volume create $1-data; docker volume create
			docker create $IMAGE; docker create --name $1-db -v $1-bound:/a --mount src=$1-mounted,dst=/b -v /c -v $PWD:/d $IMAGE`, name)
		c.host.want(t, sdk.WillCreate, name, "network -net", "volume -data", "sandbox -db", "volume -bound", "volume -mounted")
		c.host.want(t, sdk.WillUse, name)
	}
}

func TestComposeHoldsAProjectOnlyByBringingItUp(t *testing.T) {
	f, name := shared(t), dockerrig.Name("project")
	dockerrig.NeedClients(t, "docker-compose")
	file := dockerrig.ComposeFile(t, name)
	first, second, third := f.capture(t, sdk.Volume), f.capture(t), f.capture(t)
	first.run(t, `docker-compose -f $1 up -d; docker-compose -f $1 up -d`, file)
	first.host.want(t, sdk.WillUse, name)

	second.run(t, `for command in ps "ps -a" ls logs config "--dry-run up -d"; do docker-compose -f $1 $command; done
		docker ps -a -f label=com.docker.compose.project=$2 -f label=com.docker.compose.oneoff=False`, file, name)
	second.host.want(t, sdk.WillUse, name)
	second.run(t, `docker-compose -f $1 up -d; docker-compose -f $1 up -d`, file)
	second.host.want(t, sdk.WillUse, name, "sandbox -web-1", "network _default", "volume _data")

	third.run(t, `docker-compose -p $1 down --remove-orphans`, name)
	third.host.want(t, sdk.WillUse, name)
}

func TestComposePlansOnlyAfterARemovalUnderWay(t *testing.T) {
	f, name := shared(t), dockerrig.Name("going")
	dockerrig.NeedClients(t, "docker-compose")
	file := dockerrig.ComposeFile(t, name)
	f.capture(t).run(t, `docker-compose -f $1 up -d`, file)
	c := f.capture(t)
	c.host.answerWith(func(event sdk.CaptureEvent) error {
		for _, r := range event.Resources {
			if event.Step == sdk.WillCreate && r.Kind != sdk.Volume {
				_ = f.backend.RemoveByName(t.Context(), r.Ref) // Most are absent.
			}
		}
		return nil
	})
	c.run(t, `docker-compose -f $1 up -d`, file)
	f.wantOwned(t, c.labels, sdk.Sandbox, name+"-web-1")
	f.wantOwned(t, c.labels, sdk.Network, name+"_default")
}

// This one goes through the plugin's executable.
func TestARequestWaitsForTheHostAndIsRefusedIfThatFails(t *testing.T) {
	f, name := shared(t), dockerrig.Name("refused")
	client, err := plugin.Launch(t.Context(), plugin.Config{
		Path: rig.Build(t, "cmd/reaper-plugin-docker"), Env: rig.Env(rig.TempDir(t)), Open: sdk.OpenRequest{Target: f.Host},
	})
	rig.Check(t, err)
	t.Cleanup(func() { _ = client.Close() })
	f.backend = client
	c := f.capture(t)
	for _, suffix := range []string{"-slow", "-quick"} {
		f.Create(t, name+suffix, nil, container.HostConfig{})
	}
	waiting, proceed := make(chan struct{}), make(chan struct{})
	c.host.answerWith(func(event sdk.CaptureEvent) error {
		switch event.Resources[0].Name {
		case name + "-quick":
			return nil
		case name + "-slow":
			close(waiting)
			<-proceed
		}
		return errors.New("the ledger is full")
	})
	refused := make(chan []byte)
	go func() {
		output, _ := c.command(t, `docker start $1-slow || docker create --name $1-new $IMAGE || docker volume create $1`, name).CombinedOutput()
		refused <- output
	}()
	select {
	case <-waiting:
	case output := <-refused:
		t.Fatalf("the start did not wait: %s", output)
	}
	c.run(t, `docker start $1-quick`, name)
	close(proceed)
	if output := string(<-refused); strings.Count(output, "Error response from daemon: reaper: ") != 3 || strings.Count(output, "the ledger is full") != 3 {
		t.Errorf("the client printed %q", output)
	}
	if f.one(t, sdk.Sandbox, name+"-slow").State != sdk.Stopped || f.HasContainer(t, name+"-new") || f.HasVolume(t, name) {
		t.Error("a refused request reached the engine")
	}

	c.host.answerWith(nil)
	c.run(t, `docker start $1-slow`, name)
	c.host.want(t, sdk.WillUse, name, "sandbox -slow", "sandbox -slow", "sandbox -quick")
}
