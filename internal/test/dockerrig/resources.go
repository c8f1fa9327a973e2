package dockerrig

import (
	"crypto/rand"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/network"
	"github.com/moby/moby/api/types/volume"
	"github.com/moby/moby/client"

	"github.com/reaper/reaper/internal/test/rig"
)

// Name returns a name with the prefix that no other user of a shared engine has.
func Name(prefix string) string {
	return prefix + "-" + strings.ToLower(rand.Text()[:8])
}

// Run starts a sleeping container with no network, and returns its id.
func (e *Engine) Run(t testing.TB, name string, labels map[string]string) string {
	t.Helper()
	id := e.Create(t, name, labels, container.HostConfig{})
	_, err := e.Client.ContainerStart(t.Context(), id, client.ContainerStartOptions{})
	rig.Check(t, err)
	return id
}

// Create makes a container without starting it, which is far cheaper than Run, and returns its
// id. It has no network unless host names one.
func (e *Engine) Create(t testing.TB, name string, labels map[string]string, host container.HostConfig) string {
	t.Helper()
	if host.NetworkMode == "" {
		host.NetworkMode = network.NetworkNone
	}
	created, err := e.Client.ContainerCreate(t.Context(), client.ContainerCreateOptions{
		Name: name, Config: &container.Config{Image: Image, Labels: labels}, HostConfig: &host,
	})
	rig.Check(t, err)
	return created.ID
}

// Network makes an internal network, and returns its id.
func (e *Engine) Network(t testing.TB, name string, labels map[string]string) string {
	t.Helper()
	created, err := e.Client.NetworkCreate(t.Context(), name, client.NetworkCreateOptions{Internal: true, Labels: labels})
	rig.Check(t, err)
	return created.ID
}

// Volume makes a named volume.
func (e *Engine) Volume(t testing.TB, name string, labels map[string]string) {
	t.Helper()
	_, err := e.Client.VolumeCreate(t.Context(), client.VolumeCreateOptions{Name: name, Labels: labels})
	rig.Check(t, err)
}

// Containers lists the containers, in any state, that carry every label given as KEY or KEY=VALUE.
func (e *Engine) Containers(t testing.TB, labels ...string) []container.Summary {
	t.Helper()
	filters := client.Filters{}
	for _, label := range labels {
		filters.Add("label", label)
	}
	list, err := e.Client.ContainerList(t.Context(), client.ContainerListOptions{All: true, Filters: filters})
	rig.Check(t, err)
	return list.Items
}

// HasContainer reports whether a container, in any state, has exactly this name or id.
func (e *Engine) HasContainer(t testing.TB, name string) bool {
	t.Helper()
	// With the containerd store, each container that a listing has costs a look at its image.
	filters := client.Filters{}.Add("name", regexp.QuoteMeta(name))
	if len(name) == 64 {
		filters = nil // It may be an id.
	}
	list, err := e.Client.ContainerList(t.Context(), client.ContainerListOptions{All: true, Filters: filters})
	rig.Check(t, err)
	return slices.ContainsFunc(list.Items, func(c container.Summary) bool {
		return c.ID == name || slices.Contains(c.Names, "/"+name)
	})
}

// HasNetwork reports whether a network has exactly this name or id.
func (e *Engine) HasNetwork(t testing.TB, name string) bool {
	t.Helper()
	list, err := e.Client.NetworkList(t.Context(), client.NetworkListOptions{})
	rig.Check(t, err)
	return slices.ContainsFunc(list.Items, func(n network.Summary) bool { return n.ID == name || n.Name == name })
}

// HasVolume reports whether a volume has exactly this name.
func (e *Engine) HasVolume(t testing.TB, name string) bool {
	t.Helper()
	list, err := e.Client.VolumeList(t.Context(), client.VolumeListOptions{})
	rig.Check(t, err)
	return slices.ContainsFunc(list.Items, func(v volume.Volume) bool { return v.Name == name })
}

// HasImage reports whether an image has exactly this id or NAME:TAG.
func (e *Engine) HasImage(t testing.TB, name string) bool {
	t.Helper()
	var found client.ImageInspectResult
	var err error
	// The containerd store can fail a read if an image is deleted meanwhile.
	rig.Eventually(t, "the engine says whether it has "+name, func() bool {
		found, err = e.Client.ImageInspect(t.Context(), name)
		return err == nil || strings.Contains(err.Error(), "No such image") || errdefs.IsInvalidArgument(err)
	})
	return found.ID == name || slices.Contains(found.RepoTags, name)
}
