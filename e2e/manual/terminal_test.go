//go:build unix

package manual

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/internal/test/world"
)

// A step is a command in a console block, and the output that is shown under it.
type step struct{ command, output string }

func (p page) steps() (steps []step) {
	for line := range strings.Lines(strings.Join(p.blocks("console"), "")) {
		if command, ok := strings.CutPrefix(line, "$ "); ok {
			steps = append(steps, step{command: command})
		} else if last := &steps[len(steps)-1]; strings.HasSuffix(last.command, "\\\n") {
			last.command += line
		} else {
			last.output += line
		}
	}
	return steps
}

// onlyLooks matches the commands that a reader would type again if the answer were not there yet.
var onlyLooks = regexp.MustCompile(`^(reaper (ls|why|log)|docker ps)\b`)

// varies matches ids, pids, ages and times.
var varies = regexp.MustCompile(`\b([0-9a-f]{16}|[0-9a-f]{8}|pid \d+|\d+[sm]|\w{3} +\d+ \d\d:\d\d:\d\d)\b`)

// shows compares word for word, except for what varies and the widths of columns. A line "…" stands for any lines.
func (s step) shows(output string) bool {
	steady := func(text string) string {
		return regexp.MustCompile(` +`).ReplaceAllString(varies.ReplaceAllString(text, "_"), " ")
	}
	pattern := strings.ReplaceAll(regexp.QuoteMeta(steady(s.output)), "…\n", `(.*\n)*`)
	return regexp.MustCompile(`\A` + pattern + `\z`).MatchString(steady(output))
}

// A terminal is one shell, into which a page's commands are typed.
type terminal struct {
	keyboard io.Writer
	shell    *world.Process
	screen   string
	typed    int
}

func newTerminal(t *testing.T, w *world.World) *terminal {
	if _, err := exec.LookPath("bash"); err != nil {
		rig.Missing(t, "bash is not on PATH")
	}
	// With no links in its path, reaper sees that a working folder is under it.
	home, err := filepath.EvalSymlinks(w.Dir)
	rig.Check(t, err)
	input, keyboard, err := os.Pipe()
	rig.Check(t, err)
	defer input.Close()
	t.Cleanup(func() { _ = keyboard.Close() })
	shell := w.With("HOME=" + home).Command("bash")
	shell.Stdin = input
	return &terminal{keyboard: keyboard, shell: w.Start(shell), screen: rig.TempDir(t)}
}

// enter returns what a command prints on both streams, and whether it succeeded.
func (term *terminal) enter(t *testing.T, command string) (output string, ok bool) {
	term.typed++
	file := filepath.Join(term.screen, fmt.Sprint(term.typed))
	// The shell says nothing of a disowned job's death.
	_, err := fmt.Fprintf(term.keyboard, "{ %s\n} </dev/null >'%[2]s' 2>&1; echo $? >'%[2]s.status'; disown -a\n", command, file)
	rig.Check(t, err)
	var status []byte
	rig.Eventually(t, command+" has ended", func() bool {
		status, _ = os.ReadFile(file + ".status")
		return len(status) > 0 || term.shell.Exited()
	})
	printed, err := os.ReadFile(file)
	rig.Check(t, err)
	return string(printed), string(status) == "0\n"
}

// follow types each command of a page, and requires the output that the page shows.
func (term *terminal) follow(t *testing.T, p page) {
	t.Helper()
	steps := p.steps()
	if len(steps) == 0 {
		t.Fatal("the page has no commands")
	}
	for _, s := range steps {
		for giveUp := time.Now().Add(rig.Patience); ; time.Sleep(50 * time.Millisecond) {
			output, ok := term.enter(t, s.command)
			if ok && s.shows(output) {
				break
			}
			if !onlyLooks.MatchString(s.command) || time.Now().After(giveUp) {
				t.Fatalf("$ %s%s(success: %t), but the page shows:\n%s", s.command, output, ok, s.output)
			}
		}
	}
}

func TestOnlyWhatVariesMayDiffer(t *testing.T) {
	s := step{output: "Dec 25 21:16:23  10b4dfbe  removed 1 process (sleep, pid 28) 2s ago\n…\nend\n"}
	for output, want := range map[string]bool{
		"Jan  2 03:04:05 0123abcd removed 1 process (sleep, pid 4567) 10s ago\nmore\nend\n": true,
		"Jan  2 03:04:05 0123abcd removed 2 process (sleep, pid 4567) 10s ago\nend\n":       false,
		"Jan  2 03:04:05 0123abcd removed 1 process (dash, pid 4567) 10s ago\nend\n":        false,
		"Jan  2 03:04:05 0123abcd removed 1 process (sleep, pid 4567) 10s ago\nend\nmore\n": false,
		"": false,
	} {
		if s.shows(output) != want {
			t.Errorf("%q matches: %t", output, !want)
		}
	}
}
