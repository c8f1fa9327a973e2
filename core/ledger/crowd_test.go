package ledger_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/internal/test/rig"
)

func TestInACrowdAChildIsStillFound(t *testing.T) {
	t.Parallel()
	dir := rig.TempDir(t)
	rig.Check(t, os.Mkdir(filepath.Join(dir, "owners"), 0o700))
	for i := range 600 {
		data, err := ledger.Encode(ledger.Run{Version: ledger.FormatVersion, ID: ledger.RunID(fmt.Sprint("other", i)), Began: time.Now()})
		rig.Check(t, err)
		rig.Check(t, os.WriteFile(filepath.Join(dir, "owners", fmt.Sprint("other", i, ".json")), data, 0o600))
	}
	ours, theirs := ledger.NewFiles(dir), ledger.NewFiles(dir)
	if !ours.IsCrowded() || ledger.NewFiles(rig.TempDir(t)).IsCrowded() {
		t.Fatal("600 runs are a crowd, and none are not")
	}
	for i, writer := range []*ledger.Files{nil, ours, theirs} {
		parent, want := ledger.RunID(fmt.Sprint("parent", i)), 0
		rig.Check(t, ours.Create(t.Context(), ledger.Run{Version: ledger.FormatVersion, ID: parent, Began: time.Now()}))
		if writer != nil {
			rig.Check(t, writer.Create(t.Context(), ledger.Run{Version: ledger.FormatVersion, ID: "child-of-" + parent, Began: time.Now(), Parent: parent}))
			want = 1
		}
		_, err := ours.Update(t.Context(), parent, func(run *ledger.Run) error {
			run.Ended = &ledger.Ending{At: time.Now(), Reason: ledger.Closed}
			return nil
		})
		rig.Check(t, err)
		children, err := ours.Runs(t.Context(), ledger.Query{DescendantsOf: []ledger.RunID{parent}})
		if err != nil || len(children) != want {
			t.Errorf("%s has the children %+v, and %v", parent, children, err)
		}
	}
}
