//go:build unix

package ledger_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/core/ledger/internal/contract"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/internal/trust"
)

func TestFilesArePrivate(t *testing.T) {
	t.Parallel()
	f := folderAt(t, filepath.Join(t.TempDir(), "cache"))
	f.begin("web")
	rig.Check(t, f.WriteReceipts(t.Context(), []ledger.Receipt{{Outcome: ledger.Removed}}))
	rig.Check(t, filepath.Walk(f.dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s is %s", path, info.Mode())
		}
		return err
	}))
}

func TestWhatOthersCouldHaveWrittenIsRefused(t *testing.T) {
	t.Parallel()
	for name, expose := range map[string]func(t *testing.T, path string) error{
		"anyone may write": func(_ *testing.T, path string) error { return os.Chmod(path, 0o777) },
		"another user owns": func(t *testing.T, path string) error {
			if os.Geteuid() != 0 {
				rig.Missing(t, "giving a file away needs root")
			}
			return os.Chown(path, 4242, 4242)
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFolder(t, map[string]string{"runs/a.json": dockerRecord, "runs/a.sandboxes": "web\n"})
			rig.Check(t, expose(t, f.path("runs/a.sandboxes")))
			_, err := f.entries()
			contract.WantError(t, "the list", err, trust.ErrUntrusted)

			rig.Check(t, expose(t, f.path("runs/a.json")))
			if flaw := f.only().Flaw; flaw == nil || flaw.Reason != ledger.Refused || !f.protects("web") {
				t.Errorf("the record: %+v", flaw)
			}

			rig.Check(t, expose(t, f.path("runs")))
			_, err = f.Runs(t.Context(), ledger.Query{})
			contract.WantError(t, "the folder", err, trust.ErrUntrusted)
			contract.WantError(t, "a new run", f.Create(t.Context(), contract.Run("r1")), trust.ErrUntrusted)
		})
	}
}

func TestAPipeIsRefusedWithoutWaiting(t *testing.T) {
	t.Parallel()
	f := newFolder(t, nil)
	rig.Check(t, os.Mkdir(f.path("runs"), 0o700))
	rig.Check(t, unix.Mkfifo(f.path("runs/a.json"), 0o600))
	rig.Check(t, unix.Mkfifo(f.path("runs/a.sandboxes"), 0o600))
	if _, err := f.entries(); err == nil || f.only().Flaw.Reason != ledger.Refused || f.protects("web") {
		t.Errorf("got %v, %+v", err, f.only().Flaw)
	}
}
