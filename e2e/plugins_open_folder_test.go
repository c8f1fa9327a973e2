//go:build unix

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/internal/test/world"
)

// GitHub's Ubuntu images let anyone write /usr/local/bin, and all that is in it.
func TestPluginsStartFromAnOpenFolderOnlyIfItIsReliedOnAlready(t *testing.T) {
	t.Parallel()
	w := world.New(t)
	open := filepath.Join(w.Dir, "open")
	rig.Check(t, exec.Command("install", "-d", "-m", "777", open).Run())
	installed := rig.Build(t, "cmd/reaper")
	rig.Check(t, exec.Command("install", "-m", "777", installed, rig.Build(t, "cmd/reaper-plugin-process"), open).Run())
	expect := func(starts bool, w *world.World, program string) {
		t.Helper()
		w = w.With("REAPER_PLUGINS_DIR=" + open)
		got := w.Start(w.Command(program, "doctor", "-b", "process")).Wait()
		if refused := strings.Contains(got.Stdout+got.Stderr, "anyone may write"); refused == starts || (got.Code == 0) != starts {
			t.Errorf("%s: %+v", program, got)
		}
	}
	expect(true, w, filepath.Join(open, "reaper"))
	expect(true, w.With("PATH="+open+":/usr/bin:/bin"), installed)
	expect(false, w, installed)
	// There, others can add a plugin though they cannot replace reaper.
	rig.Check(t, os.Chmod(open, 0o777|os.ModeSticky))
	expect(false, w, filepath.Join(open, "reaper"))
}
