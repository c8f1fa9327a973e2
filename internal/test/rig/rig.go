// Package rig holds what tests of every package share: built binaries, an environment that can
// reach nothing of the user's, and bounded waits.
package rig

import (
	"os"
	"testing"
	"time"
)

// Patience bounds every wait. It is long because it measures nothing.
const Patience = 60 * time.Second

// Missing skips a test whose real backend or tool is not here. With REAPER_TEST_NO_SKIP set, as in
// CI, it fails the test instead.
func Missing(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("REAPER_TEST_NO_SKIP") != "" {
		t.Fatalf("cannot skip with REAPER_TEST_NO_SKIP set: %s", reason)
	}
	t.Skip(reason)
}

// Eventually waits until done reports true, and fails the test if that takes longer than Patience.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := time.Millisecond; !done(); pause = min(2*pause, 50*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %s in vain until %s", Patience, what)
		}
		time.Sleep(pause)
	}
}

// Check fails the test at once on an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// TempDir is t.TempDir with a path short enough for Unix sockets.
func TempDir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "rig")
	Check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}
