package msbrig

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/reaper/reaper/internal/proc"
	"github.com/reaper/reaper/internal/test/rig"
)

// Trouble is something that the stand-in can stage.
type Trouble string

// The troubles. Stall hangs every call, and HangingStop each stop that is not forced.
const (
	DatabaseRace Trouble = "race"
	HangingStop  Trouble = "hanging-stop"
	Stall        Trouble = "stall"
)

// NewStandIn is [New] with standin.sh as the Program: what is created through it seems to run, and
// runs its commands on the host. The state is still the real program's.
func NewStandIn(t testing.TB) *Home {
	t.Helper()
	h := New(t)
	h.Program = h.file("msb")
	rig.Check(t, os.Mkdir(h.file(""), 0o700))
	rig.Check(t, os.Symlink(h.real, h.file("real")))
	// A link, because a script that was just written can be busy in a child that a test is forking.
	rig.Check(t, os.Symlink(filepath.Join(rig.Root(), "internal", "test", "msbrig", "standin.sh"), h.Program))
	return h
}

// Stage makes the stand-in meet a trouble until Unstage.
func (h *Home) Stage(t testing.TB, trouble Trouble) {
	if err := os.WriteFile(h.file(string(trouble)), nil, 0o600); err != nil {
		t.Error(err)
	}
}

// Unstage ends a trouble for the calls that follow.
func (h *Home) Unstage(t testing.TB, trouble Trouble) {
	if err := os.Remove(h.file(string(trouble))); err != nil {
		t.Error(err)
	}
}

// Hanging counts the calls that hang, and have not been killed.
func (h *Home) Hanging() (count int) {
	pids, _ := os.ReadFile(h.file("hanging"))
	for field := range strings.FieldsSeq(string(pids)) {
		pid, _ := strconv.Atoi(field)
		if _, err := proc.Identify(pid); err == nil {
			count++
		}
	}
	return count
}

// Calls returns the arguments of each call of the stand-in so far.
func (h *Home) Calls(t testing.TB) []string {
	t.Helper()
	calls, err := os.ReadFile(h.file("calls"))
	rig.Check(t, err)
	return strings.Split(strings.TrimSpace(string(calls)), "\n")
}

func (h *Home) file(name string) string { return filepath.Join(h.top, "standin", name) }
