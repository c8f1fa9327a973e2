package docker_test

import (
	"slices"
	"testing"
	"time"

	"github.com/moby/moby/api/types/container"

	"github.com/reaper/reaper/internal/test/dockerrig"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/sdk"
)

func TestEveryStateIsListedAndRemoved(t *testing.T) {
	f, run := shared(t), newRun()
	for _, state := range []sdk.State{sdk.Running, sdk.Stopped, sdk.Paused} {
		req := sdk.CreateRequest{Kind: sdk.Sandbox, Name: dockerrig.Name(string(state)), Image: dockerrig.Image, Labels: run, State: state}
		before := time.Now().Truncate(time.Second)
		_, err := f.backend.(sdk.Creator).Create(t.Context(), req)
		rig.Check(t, err)
		got := f.one(t, sdk.Sandbox, req.Name)
		if got.State != state || len(got.Labels) != 1 || got.Created.Before(before) || got.Created.After(time.Now()) {
			t.Errorf("%s: listed %+v", state, got)
		}
		f.wantOwned(t, run, sdk.Sandbox, req.Name)
		f.wantOwned(t, sdk.Labels{sdk.LabelRun: run[sdk.LabelRun][:6]}, sdk.Sandbox)
		rig.Check(t, f.backend.RemoveByName(t.Context(), got.Ref))
		if f.HasContainer(t, req.Name) {
			t.Errorf("the %s container survived", state)
		}
	}
}

func TestCreateRefusesATakenNameAndLeavesNothingOnFailure(t *testing.T) {
	f := shared(t)
	labels := sdk.Labels{sdk.LabelRun: dockerrig.Name("run"), "odd": `a "b" \ $c`}
	for _, kind := range f.description.Kinds {
		first := f.create(t, kind, labels)
		_, err := f.backend.(sdk.Creator).Create(t.Context(), sdk.CreateRequest{Kind: kind, Name: first.Name, Image: dockerrig.Image})
		f.wantClass(t, err, sdk.Permanent)
		f.wantOwned(t, labels, kind, first.Name)
	}
	for _, req := range []sdk.CreateRequest{{}, {Image: "absent"}, {Image: dockerrig.Image, Command: []string{"absent"}}, {Image: dockerrig.Image, State: "odd"}} {
		req.Name = dockerrig.Name("bad")
		if _, err := f.backend.(sdk.Creator).Create(t.Context(), req); err == nil || f.HasContainer(t, req.Name) {
			t.Errorf("%+v: got %v, want an error and no container", req, err)
		}
	}
}

// The engine itself would remove a network from under a stopped container.
func TestStoppedUsersAreListed(t *testing.T) {
	f, name := shared(t), dockerrig.Name("used")
	networkID := f.Network(t, name, nil)
	f.direct(t).run(t, `docker commit $(docker create $IMAGE) $1
		docker run --name $1-ran --network $1 -v $1:/data $1 true`, name)
	f.Create(t, name+"-by-name", nil, container.HostConfig{NetworkMode: container.NetworkMode(name), Binds: []string{name + ":/data"}})
	f.Create(t, name+"-by-id", nil, container.HostConfig{NetworkMode: container.NetworkMode(networkID[:12])})
	for kind, want := range map[sdk.Kind][]string{
		sdk.Network: {name + "-by-id", name + "-by-name", name + "-ran"},
		sdk.Volume:  {name + "-by-name", name + "-ran"},
		sdk.Image:   {name + "-ran"},
	} {
		var got []string
		listed := f.one(t, kind, name)
		for _, user := range listed.UsedBy {
			got = append(got, user.Name)
		}
		if slices.Sort(got); !slices.Equal(got, want) || listed.Created.IsZero() {
			t.Errorf("the %s of %s is used by %q, want %q", kind, listed.Created, got, want)
		}
	}
}

func TestLabelsInheritedThroughACommitClaimNothing(t *testing.T) {
	f, run, name := shared(t), newRun(), dockerrig.Name("commit")
	run[sdk.LabelDeadline] = "1"
	f.Create(t, name+"-by-hand", run, container.HostConfig{})
	stamped := f.create(t, sdk.Sandbox, run).Name
	f.direct(t).run(t, `docker commit $1-by-hand $1-a; docker create --name $1-heir-a $1-a
		docker commit $2 $1-b; docker create --name $1-heir-b $1-b
		docker create --name $1-other --label reaper.run=other $1-b`, name, stamped)
	own, err := f.backend.(sdk.Creator).Create(t.Context(), sdk.CreateRequest{Image: name + "-b", Labels: run, State: sdk.Stopped})
	rig.Check(t, err)

	f.wantOwned(t, run, sdk.Sandbox, name+"-by-hand", stamped, own.Name)
	f.wantOwned(t, run, sdk.Image)
	if heir, other := f.one(t, sdk.Sandbox, name+"-heir-a"), f.one(t, sdk.Sandbox, name+"-other"); len(heir.Labels) != 0 || len(other.Labels) != 1 {
		t.Errorf("the heir has %v, and another run's container %v", heir.Labels, other.Labels)
	}

	f.direct(t).run(t, `docker rmi -f $(docker images -q $1-a) $(docker images -q $1-b)`, name)
	open(t, f.Engine, f.Host).wantOwned(t, run, sdk.Sandbox, name+"-by-hand", stamped, own.Name)
}

func TestLabelsInheritedThroughABuildClaimNothing(t *testing.T) {
	f, run, name := shared(t), newRun(), dockerrig.Name("build")
	f.direct(t).run(t, `echo "FROM $IMAGE" | docker build --no-cache -t $1 --label reaper.run=$2 -
		printf 'FROM %s\nENV MINE=1\n' $1 | docker build --no-cache -t $1-derived -
		docker create --name $1-heir $1`, name, run[sdk.LabelRun])
	f.wantOwned(t, run, sdk.Image, name+":latest")
	f.wantOwned(t, run, sdk.Sandbox)
}
