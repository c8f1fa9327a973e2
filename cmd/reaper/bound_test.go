package main

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/sdk"
)

func TestABoundFileThatChangesWhileItIsReadIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "bound")
	rig.Check(t, os.WriteFile(path, []byte(strings.Repeat("box-1\n", 100_000)), 0o600))
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	rig.Check(t, err)
	defer file.Close()
	var stop atomic.Bool
	var writing sync.WaitGroup
	defer writing.Wait()
	defer stop.Store(true)
	writing.Go(func() {
		for !stop.Load() {
			_, _ = file.WriteString("\n")
		}
	})
	read := func() ([]string, error) {
		return (&boundSources{files: []string{path}}).lists()[0].Read(t.Context(), []sdk.Resource{{Ref: sdk.Ref{Name: "box-1"}}})
	}
	rig.Eventually(t, "a write falls within a read", func() bool {
		_, err := read()
		return err != nil && strings.Contains(err.Error(), "changed while it was read")
	})
	stop.Store(true)
	writing.Wait()
	if bound, err := read(); len(bound) != 1 || err != nil {
		t.Errorf("at rest it gave %q, %v", bound, err)
	}
}
