package docker_test

import (
	"testing"

	"github.com/reaper/reaper/internal/test/dockerrig"
	"github.com/reaper/reaper/sdk"
)

// An engine of their own keeps other tests from pushing these ones' events out of its log.
func TestALabelOutlivesItsContainersImage(t *testing.T) {
	t.Parallel()
	engine := dockerrig.New(t)
	const helpers = `name=$1 label=reaper.run=$2
		box() { docker create --network none --name $name-$1 ${3:+--label $label} $2 >/dev/null; }
		build() { printf 'FROM %s\nENV v=%s\n' $IMAGE $name$1 | docker build -q -t $name ${2:+--label $label} -; }
		forget() { docker rmi -f $(docker images -q $name); }
	`
	type scene struct {
		fixture
		run  sdk.Labels
		name string
	}
	play := func(script string) scene {
		s := scene{open(t, engine, engine.Host), newRun(), dockerrig.Name("app")}
		s.direct(t).run(t, helpers+script, s.name, s.run[sdk.LabelRun])
		return s
	}
	want := func(s scene, owned ...string) {
		t.Helper()
		for i := range owned {
			owned[i] = s.name + "-" + owned[i]
		}
		s.later(t).wantOwned(t, s.run, sdk.Sandbox, owned...)
	}

	want(play(`box db $IMAGE labelled; build 1; box first $name labelled; build 2; box second $name labelled; forget`), "db", "first", "second")
	want(play(`box source $IMAGE labelled; docker commit $name-source $name; docker rm $name-source; box heir $name; forget`))
	want(play(`build 1 labelled; box heir $name; forget`))

	rebuilt := play(`build 1; box first $name labelled; forget; build 2; box second $name labelled`)
	relabelled := play(`build 1 labelled; box heir $name; forget; build 2 labelled`)
	committed := play(`box source $IMAGE labelled; docker commit $name-source $name; box heir $name; forget`)
	seen := play(`build 1 labelled; box heir $name`)
	want(seen)
	seen.direct(t).run(t, helpers+`forget`, seen.name, "")
	engine.Stop(t) // It loses its events.
	engine.Start(t)
	want(rebuilt, "first", "second")
	want(relabelled)
	want(seen)
	want(committed, "source")
	committed.later(t).remove(t, sdk.Sandbox, committed.name+"-source")
	want(committed)
}
