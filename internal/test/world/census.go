//go:build unix

package world

import (
	"bytes"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/reaper/reaper/internal/test/rig"
)

// Resident is a process that has inherited the world's environment.
type Resident struct {
	PID     int
	Command string

	world *World
}

func (w *World) marker() string { return "REAPER_TEST_WORLD=" + w.Dir }

// Processes lists what runs in the world, however it was started. It needs Linux's /proc.
func (w *World) Processes() []Resident {
	if runtime.GOOS != "linux" {
		rig.Missing(w.t, "finding a test's processes needs Linux")
	}
	return w.residents()
}

func (w *World) residents() (residents []Resident) {
	folders, _ := os.ReadDir("/proc")
	for _, folder := range folders {
		if pid, err := strconv.Atoi(folder.Name()); err == nil && w.houses(pid) {
			command, _ := os.ReadFile(filepath.Join("/proc", folder.Name(), "cmdline"))
			residents = append(residents, Resident{pid, strings.TrimSpace(strings.ReplaceAll(string(command), "\x00", " ")), w})
		}
	}
	return residents
}

func (w *World) houses(pid int) bool {
	env, _ := os.ReadFile(filepath.Join("/proc", strconv.Itoa(pid), "environ"))
	return pid != os.Getpid() && bytes.Contains(env, []byte(w.marker()+"\x00"))
}

// Find returns the world's processes whose command line holds some text, such as "watchdog".
func (w *World) Find(text string) []Resident {
	return slices.DeleteFunc(w.Processes(), func(r Resident) bool { return !strings.Contains(r.Command, text) })
}

// Kill sends SIGKILL.
func (r Resident) Kill() { r.Signal(os.Kill) }

// Signal sends a signal, if the pid is still the world's.
func (r Resident) Signal(signal os.Signal) {
	// The handle comes first, so that a pid which is reused after the check gets no signal.
	if process, err := os.FindProcess(r.PID); err == nil {
		defer process.Release() //nolint:errcheck // Nothing can be done about it.
		if r.world.houses(r.PID) {
			_ = process.Signal(signal) // It may have ended.
		}
	}
}

// CutPower ends every process, and gives none the time to react to another's end.
func (w *World) CutPower() {
	w.t.Helper()
	rig.Eventually(w.t, "nothing runs", func() bool {
		residents := w.Processes()
		for _, signal := range []os.Signal{syscall.SIGSTOP, syscall.SIGKILL} {
			for _, r := range residents {
				r.Signal(signal)
			}
		}
		return len(residents) == 0
	})
}

// KillWatchdogs kills every watchdog, so that only a sweep can reap.
func (w *World) KillWatchdogs() {
	w.t.Helper()
	rig.Eventually(w.t, "no watchdog is left", func() bool {
		watchdogs := w.Find("watchdog")
		for _, r := range watchdogs {
			r.Kill()
		}
		return len(watchdogs) == 0
	})
}

// killAll first lets watchdogs end the trees that only they can find.
func (w *World) killAll() {
	spareWatchdogs := time.Now().Add(2 * time.Second)
	rig.Eventually(w.t, "the test's processes have ended", func() bool {
		residents := w.residents()
		for _, r := range residents {
			ours := strings.Contains(r.Command, "watchdog") || strings.Contains(r.Command, "reaper-plugin-")
			if !ours || time.Now().After(spareWatchdogs) {
				r.Kill()
			}
		}
		return len(residents) == 0
	})
}
