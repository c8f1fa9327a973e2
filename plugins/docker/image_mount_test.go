package docker

import "testing"

// Not every engine can mount an image, so this one stays with the names that a listing gives.
func TestAnImageMountIsKnownByAnyOfItsNames(t *testing.T) {
	const id = "sha256:dee5c37123056d0b7570c15ed33f2a2b3c7e4a4031a413e466eb3396affbeb95"
	for name, want := range map[string]bool{
		"app": true, "docker.io/library/app:latest": true, "other:1": true, "dee5c3712305": true, id: true, "app@" + id: true,
		"app:2": false, "app:dee5": false, "c3712305": false, "": false,
	} {
		if got := mountsImage(mountSummary{Type: "image", Name: name}, id, []string{"app:latest", "other:1"}); got != want {
			t.Errorf("a mount of %q: %t, want %t", name, got, want)
		}
	}
	if mountsImage(mountSummary{Type: "volume", Name: "app"}, id, []string{"app:latest"}) {
		t.Error("a volume was taken for an image")
	}
}
