package process

import (
	"bufio"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/term"

	"github.com/reaper/reaper/internal/proc"
	"github.com/reaper/reaper/internal/test/filebackend"
	"github.com/reaper/reaper/internal/test/rig"
)

func init() {
	// It tells of each signal, and answers each line until the input ends.
	roles["converse"] = func([]string) error {
		signals := make(chan os.Signal, 8)
		signal.Notify(signals, syscall.SIGINT, syscall.SIGUSR1, syscall.SIGWINCH)
		go func() {
			interrupts := 0
			for sig := range signals {
				if sig == syscall.SIGINT {
					interrupts++
				}
				columns, rows, _ := term.GetSize(1)
				fmt.Printf("[%s, %d interrupts, %dx%d]\n", sig, interrupts, columns, rows)
			}
		}()
		fmt.Printf("[pid %d, job %d, terminals %t]\n", os.Getpid(), syscall.Getpgrp(), term.IsTerminal(0) && term.IsTerminal(1) && term.IsTerminal(2))
		lines := bufio.NewScanner(os.Stdin)
		for lines.Scan() {
			fmt.Printf("[read %s]\n", lines.Text())
		}
		return lines.Err()
	}
}

// terminal is a real pty, with an interactive shell on it.
type terminal struct {
	t      *testing.T
	master *os.File
	shown  string
	read   int
}

func (m machine) openTerminal(t *testing.T) *terminal {
	master, device, err := pty.Open()
	rig.Check(t, err)
	defer device.Close()
	rig.Check(t, pty.Setsize(master, &pty.Winsize{Cols: 80, Rows: 24}))
	shell := m.With("PS1=ready>", "ENV=", "PUPPET="+puppet()[0]).Command("sh", "-i")
	shell.Stdin, shell.Stdout, shell.Stderr = device, device, device
	shell.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	m.Start(shell)
	screen, err := os.CreateTemp(m.Dir, "screen")
	rig.Check(t, err)
	go func() {
		defer screen.Close()
		_, _ = screen.ReadFrom(master) // It ends with the shell.
	}()
	s := &terminal{t: t, master: master, shown: screen.Name()}
	t.Cleanup(func() {
		if _ = master.Close(); t.Failed() {
			t.Logf("the screen shows:\n%s", s.screen())
		}
	})
	s.expect("ready>")
	return s
}

func (s *terminal) screen() string {
	shown, _ := os.ReadFile(s.shown)
	return string(shown)
}

func (s *terminal) press(keys string) {
	_, err := s.master.WriteString(keys)
	rig.Check(s.t, err)
}

// expect waits for a pattern to appear after the last one, and returns its groups.
func (s *terminal) expect(pattern string) (groups []string) {
	s.t.Helper()
	wanted := regexp.MustCompile(pattern)
	rig.Eventually(s.t, "the screen shows "+pattern, func() bool {
		news := s.screen()[s.read:]
		if groups = wanted.FindStringSubmatch(news); groups != nil {
			s.read += wanted.FindStringIndex(news)[1]
		}
		return groups != nil
	})
	return groups[1:]
}

// isStopped looks at every thread: one that is still in a read would take the shell's next line.
func isStopped(id proc.Identity) bool {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", id.PID))
	return len(threads) > 0 && !slices.ContainsFunc(threads, func(path string) bool {
		status, _ := os.ReadFile(path)
		return !strings.Contains(string(status), "State:\tT")
	})
}

func TestJobControlOnARealTerminal(t *testing.T) {
	t.Parallel()
	for _, prefix := range []string{"reaper run", "REAPER_CGROUPS=off reaper run", "reaper run --idle-timeout 1h"} {
		t.Run(prefix, func(t *testing.T) {
			t.Parallel()
			m := newMachine(t)
			s := m.openTerminal(t)
			s.press(prefix + ` "$PUPPET" puppet converse` + "\n")
			printed := s.expect(`pid (\d+), job (\d+), terminals true]\r\n`)
			child, wrapper := identify(t, printed[0]), identify(t, printed[1])
			s.press("hello\n")
			s.expect(`read hello]\r\n`)

			// The wrapper passes signals on in order, so a second INT would come before the USR1.
			s.press("\x03")
			s.expect(`interrupt, 1 interrupts`)
			process, _ := os.FindProcess(wrapper.PID)
			rig.Check(t, process.Signal(syscall.SIGUSR1))
			s.expect(`user defined signal 1, 1 interrupts`)

			rig.Check(t, pty.Setsize(s.master, &pty.Winsize{Cols: 100, Rows: 40}))
			s.expect(`window changed, 1 interrupts, 100x40`)

			s.press("\x1a")
			s.expect(`ready>`)
			rig.Eventually(t, "the job has stopped", func() bool { return isStopped(child) && isStopped(wrapper) })
			s.press("fg\n")
			rig.Eventually(t, "the job runs again", func() bool { return !isStopped(child) })
			s.press("again\n")
			s.expect(`read again]`)

			s.press("\x04")
			s.expect(`ready>`)
			s.press("echo status $?; exit\n")
			s.expect(`status 0`)
			m.awaitNothingLeft()
		})
	}
}

func TestCtrlCStopsAScriptAndHangingUpEndsTheTree(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.Write("tree.sh", "echo pid $( "+strings.Replace(escapee, "exec sleep 120", "exec sleep 120 >&-", 1)+" ); exec sleep 120")
	s := m.openTerminal(t)
	s.press("bash -c 'reaper run --grace 50ms sh tree.sh; touch went-on'\n")
	escaped := identify(t, s.expect(`pid (\d+)\r`)[0])
	s.press("\x03")
	s.expect(`ready>`)
	s.press("echo status $?\n")
	s.expect(`status ` + strconv.Itoa(128+int(syscall.SIGINT)))
	awaitGone(t, escaped)
	if m.Exists("went-on") {
		t.Error("the script went on after Ctrl-C")
	}

	s.press("reaper run --grace 50ms sh tree.sh\n")
	escaped = identify(t, s.expect(`pid (\d+)\r`)[0])
	// The death of a session's leader hangs up on its foreground job.
	for _, shell := range m.Find("sh -i") {
		shell.Kill()
	}
	awaitGone(t, escaped)
	m.awaitNothingLeft()
}

func TestProgressShowsOnATerminalAndIsWipedBeforeTheResult(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	files := m.Files("files")
	id := m.Reaper("begin", "--mode", "sweep", "-b", "files", "--deadline", "1h")
	putLabelled(t, files, "db", id)
	rig.Check(t, files.SetFaults(filebackend.Faults{Hold: true}))
	s := m.openTerminal(t)
	s.press("TERM=xterm reaper end " + id + "\n")
	s.expect(`\rreaper: reaping for \d+s: 0 gone, 0 failed`)
	rig.Check(t, files.SetFaults(filebackend.Faults{}))
	s.expect(`\r +\r\x1b\[1mRUN`)
	s.expect(`\x1b\[32mreaped`)
	s.press("TERM=xterm NO_COLOR=1 reaper plugin ls\n")
	s.expect(`BACKEND +PLUGIN`)
}
