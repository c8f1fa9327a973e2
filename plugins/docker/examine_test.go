package docker_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reaper/reaper/internal/test/dockerrig"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/sdk"
)

// volumeAt defines `at CONTAINER PATH`, which prints the name of the volume there.
const volumeAt = `at() { docker inspect -f "{{range .Mounts}}{{if eq .Destination \"$2\"}}{{.Name}}{{end}}{{end}}" $1; }
`

func (f fixture) ties(t testing.TB, container string) sdk.Ties {
	t.Helper()
	ref := f.one(t, sdk.Sandbox, container).Ref
	all, err := f.backend.(sdk.Examiner).Examine(t.Context(), []sdk.Ref{ref})
	rig.Check(t, err)
	if len(all) > 1 || len(all) == 1 && all[0].Ref != ref {
		t.Fatalf("the ties of %s: %+v", container, all)
	}
	return append(all, sdk.Ties{})[0]
}

func (f fixture) remove(t testing.TB, kind sdk.Kind, name string) {
	t.Helper()
	_, err := f.backend.(sdk.Remover).Remove(t.Context(), sdk.RemoveRequest{Ref: f.one(t, kind, name).Ref})
	rig.Check(t, err)
}

func wantNames(t testing.TB, what string, refs []sdk.Ref, want ...string) {
	t.Helper()
	var got []string
	for _, ref := range refs {
		got = append(got, ref.Name)
	}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Errorf("%s: %q, want %q", what, got, want)
	}
}

func TestPartsAreOnlyWhatAContainersOwnCreateMade(t *testing.T) {
	f, name := shared(t), dockerrig.Name("parts")
	s := f.direct(t)
	at := func(container, path string) string { return s.run(t, volumeAt+`at $1 $2`, name+container, path) }
	s.run(t, volumeAt+`printf 'FROM %s\nVOLUME /image\n' $IMAGE | docker build --no-cache -t $1 -
		docker create --name $1-lender -v /plain --mount dst=/mounted -v $1:/named $1
		docker create --name $1-borrower --volumes-from $1-lender:ro -v /plain -v /extra --mount dst=/mounted $1
		docker create --name $1-by-name -v $(at $1-lender /plain):/plain --mount src=$(at $1-lender /image),dst=/image $1`, name)
	lent := []string{at("-lender", "/plain"), at("-lender", "/mounted"), at("-lender", "/image")}
	wantNames(t, "the lender's parts", f.ties(t, name+"-lender").Parts, lent...)
	wantNames(t, "the borrower's parts", f.ties(t, name+"-borrower").Parts, at("-borrower", "/extra"), at("-borrower", "/mounted"))
	wantNames(t, "the parts of one that names them", f.ties(t, name+"-by-name").Parts)

	// Nothing now shows where /extra came from, and neither does another with the lender's name.
	f.remove(t, sdk.Sandbox, name+"-lender")
	wantNames(t, "with the lender gone", f.ties(t, name+"-borrower").Parts, at("-borrower", "/mounted"))
	s.run(t, `docker create --name $1-lender -v $1:/named $IMAGE`, name)
	wantNames(t, "with a namesake of the lender", f.ties(t, name+"-borrower").Parts, at("-borrower", "/mounted"))

	f.remove(t, sdk.Sandbox, name+"-by-name")
	f.remove(t, sdk.Sandbox, name+"-borrower")
	for _, volume := range lent {
		if !f.HasVolume(t, volume) {
			t.Errorf("Remove took the volume %s", volume)
		}
	}
}

func TestAVolumeThatComposeCarriesOverIsNoPartOfTheReplacement(t *testing.T) {
	f, name := shared(t), dockerrig.Name("carried")
	dockerrig.NeedClients(t, "docker-compose")
	create := func(flavour string) []sdk.Ref {
		f.direct(t).run(t, `printf 'services: {db: {image: "%s", network_mode: none, volumes: [/d], environment: [A=%s]}}' $IMAGE $2 >compose.yaml
			docker-compose -p $1 create`, name, flavour)
		return f.ties(t, name+"-db-1").Parts
	}
	if first, second := create("a"), create("b"); len(first) != 1 || len(second) != 0 {
		t.Errorf("the first has the parts %v, and its replacement %v", first, second)
	}
}

func TestTiesSayWhatARunningContainerCanWrite(t *testing.T) {
	f, name := shared(t), dockerrig.Name("writes")
	s := f.direct(t)
	s.run(t, `run() { name=$1; shift; docker run -d --network none --name $name "$@" $IMAGE; }
		mkdir folder; touch file
		docker volume create -o type=none -o o=bind -o device=$PWD/folder $1-backed
		run $1-nothing -v $1:/a:ro -v $PWD/folder:/b:ro -v $2:/var/run/docker.sock --tmpfs /c --stop-timeout 0
		run $1-volumes -v $1:/a -v /b --stop-timeout 30
		run $1-file --mount type=bind,src=$PWD/file,dst=/file --stop-timeout -1
		run $1-backed -v $1-backed:/a; docker pause $1-backed
		docker create --name $1-stopped -v $1:/a -v $PWD/folder:/b --stop-timeout 30 $IMAGE`, name, f.Socket)
	for container, want := range map[string]struct {
		volumes []string
		outside bool
		timeout time.Duration
	}{
		"-nothing": {},
		"-stopped": {},
		"-volumes": {volumes: []string{name, s.run(t, volumeAt+`at $1-volumes /b`, name)}, timeout: 30 * time.Second},
		"-file":    {outside: true, timeout: 5 * time.Minute},
		"-backed":  {volumes: []string{name + "-backed"}, outside: true},
	} {
		got := f.ties(t, name+container)
		wantNames(t, container+" writes to", got.WritesTo, want.volumes...)
		if got.WritesOutside != want.outside || got.StopTimeout != want.timeout {
			t.Errorf("%s: %+v, want %+v", container, got, want)
		}
	}
}

func TestContainersInsideANamespaceAreUsers(t *testing.T) {
	f, name := shared(t), dockerrig.Name("inside")
	f.direct(t).run(t, `docker create --name $1-first --network none $IMAGE
		docker run -d --name $1 --network none --ipc shareable $IMAGE
		docker run -d --name $1-pid --network none --pid container:$1 $IMAGE
		docker create --name $1-ipc --network none --ipc container:$1 $IMAGE
		docker create --name $1-network --network container:$1 --pid container:$1 $IMAGE
		docker create --name $1-elsewhere --network container:$1-first $IMAGE`, name)
	guests := []string{name + "-pid", name + "-ipc", name + "-network"}
	wantNames(t, "its users", f.ties(t, name).UsedBy, guests...)
	wantNames(t, "a guest's users", f.ties(t, name+"-pid").UsedBy)

	wantNames(t, "its users that are between a batch's members", f.usersIn(t, name, f.refs(t, name+"-elsewhere", name)), guests...)
	wantNames(t, "its users that are members", f.usersIn(t, name, f.refs(t, name+"-ipc", name, name+"-network")), guests...)

	batch := f.refs(t, name+"-pid", name, name+"-ipc")
	f.remove(t, sdk.Sandbox, name+"-ipc")
	wantNames(t, "its users when a member has gone", f.usersIn(t, name, batch), name+"-pid", name+"-network")
}

func (f fixture) refs(t testing.TB, containers ...string) (refs []sdk.Ref) {
	t.Helper()
	for _, name := range containers {
		refs = append(refs, f.one(t, sdk.Sandbox, name).Ref)
	}
	return refs
}

// usersIn examines a batch, of which only host may have ties.
func (f fixture) usersIn(t testing.TB, host string, batch []sdk.Ref) []sdk.Ref {
	t.Helper()
	all, err := f.backend.(sdk.Examiner).Examine(t.Context(), batch)
	if err != nil || len(all) != 1 || all[0].Ref.Name != host {
		t.Fatalf("a batch has the ties %+v, %v", all, err)
	}
	return all[0].UsedBy
}

func TestAStopIsCleanInEveryState(t *testing.T) {
	f, name := shared(t), dockerrig.Name("stop")
	s := f.direct(t)
	stop := func(container string, timeout time.Duration) {
		t.Helper()
		ref := f.one(t, sdk.Sandbox, name+container).Ref
		rig.Check(t, f.backend.(sdk.Examiner).Stop(t.Context(), sdk.StopRequest{Ref: ref, Timeout: timeout}))
	}
	kept := s.run(t, volumeAt+`db() {
			name=$1-$2 state=$2 action=$3; shift 3
			docker run -d --network none --name $name --stop-signal INT -v $PWD:/d "$@" $IMAGE \
				sh -c "trap '$action' INT; touch /d/$state.up; while :; do sleep 600 & wait; done" >/dev/null
			until [ -e $state.up ]; do sleep .05; done
		}
		for state in running paused; do db $1 $state "sleep .3; touch /d/$state.clean; exit" --restart always; done
		db $1 rm 'touch /d/rm.clean; exit' --rm -v /anonymous
		db $1 deaf ''
		db $1 impatient '' --stop-timeout 0
		docker pause $1-paused >/dev/null
		docker run -d --network none --name $1-restarting --restart always $IMAGE false >/dev/null
		until [ $(docker inspect -f '{{.State.Restarting}}' $1-restarting) = true ]; do :; done
		at $1-rm /anonymous`, name)
	for _, container := range []string{"-running", "-paused", "-rm", "-restarting"} {
		stop(container, rig.Patience)
	}
	stop("-deaf", time.Millisecond)
	stop("-impatient", time.Hour)

	if got := strings.Fields(s.run(t, `ls *.clean`)); !slices.Equal(got, []string{"paused.clean", "rm.clean", "running.clean"}) {
		t.Errorf("these stopped cleanly: %q", got)
	}
	if got := s.run(t, `docker ps -a -f name=$1 --format '{{.State}}' | xargs`, name); got != "exited exited exited exited exited" {
		t.Errorf("the states are %q", got)
	}
	// The engine would have deleted it with its container.
	wantNames(t, "the users of the volume of the container with --rm", f.one(t, sdk.Volume, kept).UsedBy)
}
