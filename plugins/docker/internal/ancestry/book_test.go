package ancestry

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reaper/reaper/internal/test/rig"
)

func TestOnlyOldNotesThatNothingNeedsAreDropped(t *testing.T) {
	cache := t.TempDir()
	book := Open(cache, "engine")
	rig.Check(t, book.Write(Image{ID: "needed"}))
	rig.Check(t, book.Write(Image{ID: "unneeded"}))
	rig.Check(t, book.each(func(path string, _ Image) {
		rig.Check(t, os.Chtimes(path, time.Time{}, time.Now().Add(-2*leastAge)))
	}))
	rig.Check(t, book.Write(Image{ID: "recent"}))
	rig.Check(t, book.Tidy(func(image Image) bool { return image.ID == "needed" }))

	noted, err := Open(cache, "engine").Read()
	rig.Check(t, err)
	if len(noted) != 2 || slices.ContainsFunc(noted, func(image Image) bool { return image.ID == "unneeded" }) {
		t.Errorf("the notes are %+v", noted)
	}
	if noted, err := Open(cache, "another").Read(); len(noted) > 0 || err != nil {
		t.Errorf("another engine has the notes %+v, %v", noted, err)
	}
}

// Passing over it could make somebody's image a run's.
func TestAnUnreadableNoteIsAnError(t *testing.T) {
	book := Open(t.TempDir(), "engine")
	rig.Check(t, book.Write(Image{ID: "sound"}))
	rig.Check(t, os.WriteFile(filepath.Join(book.dir, "broken.json"), []byte("{"), 0o600))
	if _, err := book.Read(); err == nil || !strings.Contains(err.Error(), "broken.json") {
		t.Errorf("got %v", err)
	}
}
