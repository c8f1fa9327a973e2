// Package msbrig gives tests the real msb program, named by REAPER_TEST_MSB or on PATH, with a
// state folder of their own. Its sandboxes are stopped: it gives msb no firmware, so that a boot
// fails at once, where one with no working virtualisation would spin for ten seconds.
package msbrig

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/reaper/reaper/internal/test/rig"
)

// Tests pin PATH.
var onPath, _ = exec.LookPath("msb")

// Home is a private state folder.
type Home struct {
	// Dir is the value for MSB_HOME.
	Dir string
	// Program is the msb for the code under test. The methods of Home always use the real one.
	Program string
	// Rootfs is an empty root folder, which msb takes for an image.
	Rootfs string

	real, top string
}

// New makes a state folder that goes with the test.
func New(t testing.TB) *Home {
	t.Helper()
	program := os.Getenv("REAPER_TEST_MSB")
	if program == "" {
		if program = onPath; program == "" {
			rig.Missing(t, "microsandbox's msb is not on PATH, and REAPER_TEST_MSB does not name it")
		}
	}
	top := rig.TempDir(t)
	h := &Home{Dir: filepath.Join(top, "msb"), Program: program, Rootfs: filepath.Join(top, "rootfs"), real: program, top: top}
	rig.Check(t, os.Mkdir(h.Rootfs, 0o700))
	rig.Check(t, os.WriteFile(h.noFirmware(), nil, 0o600))
	// The first call makes the database, which later ones would race to do.
	_, err := h.run(t.Context(), "ls")
	rig.Check(t, err)
	return h
}

// Env points a program at the state folder and at Program.
func (h *Home) Env() []string { return []string{"MSB_HOME=" + h.Dir, "MSB_PATH=" + h.Program} }

// Create makes a stopped sandbox.
func (h *Home) Create(t testing.TB, name string, labels map[string]string) {
	t.Helper()
	rig.Check(t, h.Make(t.Context(), name, labels))
}

// Make is Create for a goroutine other than the test's.
func (h *Home) Make(ctx context.Context, name string, labels map[string]string) error {
	args := []string{"create", "--no-net", "--memory=128M", "--name=" + name, h.Rootfs}
	for key, value := range labels {
		args = append(args, "--label="+key+"="+value)
	}
	for {
		if _, err := h.run(ctx, args...); err == nil || !strings.Contains(err.Error(), "failed to start") {
			return err
		}
		// An msb that looks while the boot is failing records a crash.
		if about, err := h.run(ctx, "inspect", "--format=json", name); err != nil || !strings.Contains(about, `"Crashed"`) {
			return err
		}
		if _, err := h.run(ctx, "rm", name); err != nil {
			return err
		}
	}
}

func (h *Home) noFirmware() string { return filepath.Join(h.top, "no-firmware") }

// Has reports whether a sandbox, in any state, has exactly this name.
func (h *Home) Has(t testing.TB, name string) bool {
	t.Helper()
	exists, err := h.Exists(t.Context(), name)
	rig.Check(t, err)
	return exists
}

// Exists is Has for a goroutine other than the test's.
func (h *Home) Exists(ctx context.Context, name string) (bool, error) {
	names, err := h.run(ctx, "ls", "--quiet")
	return slices.Contains(strings.Fields(names), name), err
}

func (h *Home) run(ctx context.Context, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, h.real, args...)
	cmd.Env, cmd.Dir = append(rig.Env(h.top), "MSB_HOME="+h.Dir, "MSB_LIBKRUNFW_PATH="+h.noFirmware()), h.top
	output, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("msb %q: %w: %s", args, err, output)
	}
	return string(output), nil
}
