package dockerrig

import (
	"slices"
	"strings"
	"testing"

	"github.com/moby/moby/client"

	"github.com/reaper/reaper/internal/test/rig"
)

// Named lists, in order, all that has a name with a prefix: "container -web" for the container PREFIX-web.
func (e *Engine) Named(t testing.TB, prefix string) (found []string) {
	t.Helper()
	add := func(kind, name string) {
		if rest, ours := strings.CutPrefix(name, prefix); ours {
			found = append(found, kind+" "+rest)
		}
	}
	for _, c := range e.Containers(t) {
		if len(c.Names) > 0 { // One that is being removed may have none.
			add("container", strings.TrimPrefix(c.Names[0], "/"))
		}
	}
	networks, err := e.Client.NetworkList(t.Context(), client.NetworkListOptions{})
	rig.Check(t, err)
	for _, n := range networks.Items {
		add("network", n.Name)
		add("network", n.Labels["tcsuite"]) // Testcontainers chooses the name.
	}
	volumes, err := e.Client.VolumeList(t.Context(), client.VolumeListOptions{})
	rig.Check(t, err)
	for _, v := range volumes.Items {
		add("volume", v.Name)
	}
	// The containerd store fails a listing if one of its images is deleted meanwhile.
	var images client.ImageListResult
	rig.Eventually(t, "the engine lists its images", func() bool {
		images, err = e.Client.ImageList(t.Context(), client.ImageListOptions{Filters: client.Filters{}.Add("reference", prefix+"*")})
		return err == nil
	})
	for _, image := range images.Items {
		for _, tag := range image.RepoTags {
			add("image", strings.TrimSuffix(tag, ":latest"))
		}
	}
	slices.Sort(found)
	return found
}
