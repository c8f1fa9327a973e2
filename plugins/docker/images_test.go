package docker_test

import (
	"strings"
	"sync"
	"testing"

	"github.com/moby/moby/client/pkg/versions"

	"github.com/reaper/reaper/internal/test/dockerrig"
	"github.com/reaper/reaper/sdk"
)

func TestAnHeirStaysOneWhenItsBaseIsGone(t *testing.T) {
	t.Parallel()
	const classic, buildKit = "docker build --no-cache", "env -u DOCKER_BUILDKIT docker-buildx build"
	byReaper := func(t *testing.T, f fixture, base string) { f.remove(t, sdk.Image, base) }
	byHand := func(t *testing.T, f fixture, base string) { f.direct(t).run(t, `docker rmi $1`, base) }
	for name, c := range map[string]struct {
		base, heir, step string
		removeBase       func(*testing.T, fixture, string)
	}{
		"classic, never judged":  {classic, classic, "ENV b=2", byHand},
		"classic, only labelled": {classic, classic, "LABEL b=2", byReaper},
		"BuildKit on classic":    {classic, buildKit, "COPY Dockerfile /b", byReaper},
		"BuildKit":               {buildKit, buildKit, "COPY Dockerfile /b", byReaper},
		"BuildKit with no step":  {buildKit, buildKit + " --label b=2", "", byReaper},
		"BuildKit, judged once": {buildKit, buildKit, "ENV b=2", func(t *testing.T, f fixture, base string) {
			f.list(t, sdk.Filter{Kind: sdk.Image, Names: []string{base + "-heir"}})
			byHand(t, f, base)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			f, run, base := shared(t), newRun(), dockerrig.Name("base")
			dockerrig.NeedClients(t, "docker-buildx")
			s := f.direct(t)
			s.run(t, `mkdir context; cd context; echo $1 >a
				printf 'FROM %s\nCOPY a /\n' $IMAGE >Dockerfile; $3 -t $1 --label reaper.run=$2 .
				printf 'FROM %s\n%s\n' $1 "$5" >Dockerfile; $4 -t $1-heir .`, base, run[sdk.LabelRun], c.base, c.heir, c.step)
			c.removeBase(t, f, base)
			f.later(t).wantOwned(t, run, sdk.Image)
			if got := s.run(t, `docker run --rm --network none $1-heir cat /a`, base); got != base || f.HasImage(t, base+":latest") {
				t.Errorf("the heir holds %q, or the base is still there", got)
			}
		})
	}
}

func TestAnImageThatIsLabelledAgainIsNoHeir(t *testing.T) {
	f, run, name := shared(t), newRun(), dockerrig.Name("again")
	f.direct(t).run(t, `printf 'FROM %s\nENV a=%s\n' $IMAGE $1 | docker build --no-cache -t $1 --label reaper.run=$2 --label z=1 -
		printf 'FROM %s\nENV b=1\n' $1 | docker build --no-cache -t $1-app --label reaper.run=$2 -`, name, run[sdk.LabelRun])
	f.wantOwned(t, run, sdk.Image, name+":latest", name+"-app:latest")
	f.remove(t, sdk.Image, name)
	f.later(t).wantOwned(t, run, sdk.Image, name+"-app:latest")
}

func TestAnImageTakesTheStepsOfItsBuildAndNoOtherParent(t *testing.T) {
	t.Parallel()
	for how, kinds := range map[string][]sdk.Kind{"captured": {sdk.Image}, "labelled": nil} {
		t.Run(how, func(t *testing.T) {
			f, name := shared(t), dockerrig.Name("steps")
			c := f.capture(t, kinds...)
			theirs := f.direct(t).run(t, `printf 'FROM %s\nENV theirs=%s\n' $IMAGE $1 | docker build --no-cache -q -`, name)
			steps := strings.Fields(c.run(t, `build() { docker build -q --label reaper.run=$run -t $1 - >/dev/null; docker history -q --no-trunc $1; }
				run=$3
				printf 'FROM %s\nENV shared=1\nENV a=1\n' $2 | build $1-a
				printf 'FROM %s\nENV shared=1\nENV b=1\n' $2 | build $1-b
				printf 'FROM %s\nENV c=1\n' $1-b | build $1-c`, name, theirs, c.labels[sdk.LabelRun]))
			f.remove(t, sdk.Image, name+"-b")
			var removers sync.WaitGroup
			for _, image := range []string{"-a", "-c"} {
				later := f.later(t)
				ref := later.one(t, sdk.Image, name+image).Ref
				removers.Go(func() {
					if _, err := later.backend.(sdk.Remover).Remove(t.Context(), sdk.RemoveRequest{Ref: ref}); err != nil {
						t.Error(err)
					}
				})
			}
			removers.Wait()
			base := f.one(t, sdk.Image, dockerrig.Image).ID
			for _, id := range steps {
				if there, want := f.HasImage(t, id), id == theirs || id == base; there != want {
					t.Errorf("the image %s is there: %t, want %t", id, there, want)
				}
			}
		})
	}
}

// An engine before version 28 cannot mount an image, so there the containers are made from it.
func TestAContainerThatMountsAnImageUsesIt(t *testing.T) {
	f, name := shared(t), dockerrig.Name("mounted")
	use := "--mount type=image,src=%s,dst=/i " + dockerrig.Image
	if versions.LessThan(f.Client.ClientVersion(), "1.48") {
		use = "%s"
	}
	f.direct(t).run(t, `id=$(printf 'FROM %s\nENV a=%s\n' $IMAGE $1 | docker build --no-cache -q -t $1 -)
		docker create --name $1-by-tag $(printf -- "$2" $1)
		docker create --name $1-by-id $(printf -- "$2" $(echo $id | cut -c8-19))`, name, use)
	wantNames(t, "its users", f.one(t, sdk.Image, name).UsedBy, name+"-by-tag", name+"-by-id")
}
