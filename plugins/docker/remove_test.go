package docker_test

import (
	"errors"
	"strings"
	"sync"
	"testing"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"

	"github.com/reaper/reaper/internal/test/dockerrig"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/plugins/docker"
	"github.com/reaper/reaper/sdk"
)

func (f fixture) has(t testing.TB, ref sdk.Ref) bool {
	t.Helper()
	return map[sdk.Kind]func(testing.TB, string) bool{
		sdk.Sandbox: f.HasContainer, sdk.Network: f.HasNetwork, sdk.Volume: f.HasVolume, sdk.Image: f.HasImage,
	}[ref.Kind](t, ref.Name)
}

func (f fixture) create(t testing.TB, kind sdk.Kind, labels sdk.Labels) sdk.Resource {
	t.Helper()
	created, err := f.backend.(sdk.Creator).Create(t.Context(), sdk.CreateRequest{Kind: kind, Image: dockerrig.Image, Labels: labels})
	rig.Check(t, err)
	return created
}

func TestLookalikesLeaveTheBystander(t *testing.T) {
	f := shared(t)
	for _, kind := range f.description.Kinds {
		bystander := f.create(t, kind, nil)
		name, id := bystander.Name, strings.TrimPrefix(bystander.ID, "sha256:")+"no-id-no-id-"
		for _, lookalike := range []string{
			"", id[:2], id[:12], "sha256:" + id[:12], name[:10], name[1:], name[:9] + "." + name[10:], ".*", "/" + name, " " + name,
			"x/../" + name, name + "?force=1", name + "/", "-f", "a;touch x", "$(x)",
		} {
			if found := f.list(t, sdk.Filter{Kind: kind, Names: []string{lookalike}}); len(found) > 0 {
				t.Errorf("%s %q lists %+v", kind, lookalike, found)
			}
			f.wantClass(t, f.backend.RemoveByName(t.Context(), sdk.Ref{Kind: kind, Name: lookalike}), sdk.Gone)
		}
		for _, otherID := range []string{id[:12], strings.Repeat("0", 64)} {
			f.wantClass(t, f.backend.RemoveByName(t.Context(), sdk.Ref{Kind: kind, Name: name, ID: otherID}), sdk.Gone)
		}
		if !f.has(t, bystander.Ref) {
			t.Fatalf("the %s was taken", kind)
		}
		rig.Check(t, f.backend.RemoveByName(t.Context(), sdk.Ref{Kind: kind, Name: name}))
		if f.has(t, bystander.Ref) {
			t.Errorf("the %s survived its exact name", kind)
		}
	}
}

func TestAnonymousVolumesGoAndNamedOnesStay(t *testing.T) {
	f := shared(t)
	name := dockerrig.Name("k7")
	id := f.Create(t, name, nil, container.HostConfig{Mounts: []mount.Mount{
		{Type: mount.TypeVolume, Target: "/anonymous"}, {Type: mount.TypeVolume, Source: name, Target: "/named"},
	}})
	inspected, err := f.Client.ContainerInspect(t.Context(), id, client.ContainerInspectOptions{})
	rig.Check(t, err)
	rig.Check(t, f.backend.RemoveByName(t.Context(), sdk.Ref{Kind: sdk.Sandbox, Name: name}))
	if len(inspected.Container.Mounts) != 2 {
		t.Fatalf("mounts: %+v", inspected.Container.Mounts)
	}
	for _, m := range inspected.Container.Mounts {
		if there := f.HasVolume(t, m.Name); there != (m.Name == name) {
			t.Errorf("the volume at %s: there is %t", m.Destination, there)
		}
	}
}

func TestRacingRemoversAllSucceed(t *testing.T) {
	f := shared(t)
	for _, kind := range f.description.Kinds {
		ref := f.create(t, kind, nil).Ref
		var removers sync.WaitGroup
		for range 6 {
			removers.Go(func() {
				if err := f.backend.RemoveByName(t.Context(), ref); err != nil && !errors.Is(err, sdk.ErrGone) {
					t.Errorf("%s: %v", kind, err)
				}
				if f.has(t, ref) {
					t.Errorf("a remover returned while the %s was there", kind)
				}
			})
		}
		removers.Wait()
	}
}

func TestWhatIsInUseIsRefusedForNow(t *testing.T) {
	f := shared(t)
	name := dockerrig.Name("used")
	f.Network(t, name, nil)
	id := f.Create(t, name, nil, container.HostConfig{NetworkMode: container.NetworkMode(name), Binds: []string{name + ":/data"}})
	_, err := f.Client.ContainerStart(t.Context(), id, client.ContainerStartOptions{})
	rig.Check(t, err)
	for _, kind := range []sdk.Kind{sdk.Network, sdk.Volume} {
		f.wantClass(t, f.backend.RemoveByName(t.Context(), sdk.Ref{Kind: kind, Name: name}), sdk.Transient)
	}
	f.wantClass(t, f.backend.RemoveByName(t.Context(), sdk.Ref{Kind: sdk.Network, Name: "none"}), sdk.Permanent)
	f.wantClass(t, f.backend.RemoveByName(t.Context(), sdk.Ref{Kind: "secret", Name: name}), sdk.Permanent)
}

func TestRemovingATagLeavesTheImagesOtherTags(t *testing.T) {
	f := shared(t)
	image := f.create(t, sdk.Image, nil)
	second, third := dockerrig.Name("second"), dockerrig.Name("third")
	for _, tag := range []string{second, third} {
		_, err := f.Client.ImageTag(t.Context(), client.ImageTagOptions{Source: image.Name, Target: tag})
		rig.Check(t, err)
	}
	rig.Check(t, f.backend.RemoveByName(t.Context(), f.one(t, sdk.Image, second).Ref))
	if f.HasImage(t, second+":latest") || !f.HasImage(t, third+":latest") || !f.HasImage(t, image.Name) {
		t.Error("want only the second tag gone")
	}
	rig.Check(t, f.backend.RemoveByName(t.Context(), sdk.Ref{Kind: sdk.Image, Name: image.ID}))
	if f.HasImage(t, image.ID) {
		t.Error("the image survived its id")
	}
}

func TestAnEngineThatIsDownIsTransient(t *testing.T) {
	t.Parallel()
	engine := dockerrig.New(t)
	f := open(t, engine, engine.Host)
	ref := sdk.Ref{Kind: sdk.Sandbox, Name: "db", ID: f.Create(t, "db", nil, container.HostConfig{})}
	if other := open(t, nil, dockerrig.Shared(t).Host); other.description.Identity == f.description.Identity {
		t.Errorf("two engines have the identity %q", other.description.Identity)
	}

	engine.Stop(t)
	_, _, openErr := docker.Open(t.Context(), sdk.OpenRequest{Target: engine.Host})
	_, listErr := f.backend.List(t.Context(), sdk.Filter{Kind: sdk.Sandbox})
	for _, err := range []error{openErr, listErr, f.backend.RemoveByName(t.Context(), ref)} {
		f.wantClass(t, err, sdk.Transient)
		if err != nil && (!strings.Contains(err.Error(), engine.Host) || !strings.Contains(err.Error(), "start the engine")) {
			t.Errorf("%q names no place or no fix", err)
		}
	}

	engine.Start(t)
	rig.Check(t, f.backend.RemoveByName(t.Context(), ref))
	if again := open(t, engine, f.description.Endpoint); again.description.Identity != f.description.Identity || f.HasContainer(t, "db") {
		t.Errorf("after a restart the identity is %q, was %q; or the container is still there", again.description.Identity, f.description.Identity)
	}
}
