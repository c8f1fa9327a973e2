package main

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/reaper/reaper/sdk"
	"github.com/reaper/reaper/sdk/conformance"
	"github.com/reaper/reaper/sdk/plugin"
)

// The test binary is the plugin too, so nothing has to be built first.
func TestMain(m *testing.M) {
	if os.Getenv("REAPER_PLUGIN") != "" {
		main()
	}
	m.Run()
}

func TestConformance(t *testing.T) {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	root := t.TempDir()
	const reason = "it is only a directory"
	conformance.Test(t, conformance.Config{
		Plugin:      plugin.Config{Path: self, Open: sdk.OpenRequest{Target: root}},
		Unreachable: filepath.Join(root, "missing"),
		Witness: func(_ context.Context, ref sdk.Ref) (bool, error) {
			_, err := os.Stat(filepath.Join(root, ref.Name))
			if errors.Is(err, fs.ErrNotExist) {
				return false, nil
			}
			return true, err
		},
		Unsupported: map[conformance.Feature]string{
			conformance.Labels: reason, conformance.Stopped: reason, conformance.Paused: reason,
			conformance.SetDeadline: reason, conformance.Exec: reason, conformance.Capture: reason,
		},
	})
}
