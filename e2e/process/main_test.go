// Package process tests `reaper run` and the commands of package core, with real processes.
package process

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/internal/proc"
	"github.com/reaper/reaper/internal/test/rig"
)

// roles are what the test binary plays when its first argument is "puppet".
var roles = map[string]func(args []string) error{
	"sleep": func([]string) error {
		_, err := fmt.Println(os.Getpid())
		time.Sleep(2 * rig.Patience)
		return err
	},
	// It leaves a sleeper behind, which holds the output.
	"leave": func([]string) error {
		cmd := exec.Command(puppet()[0], "puppet", "sleep")
		cmd.Stderr = os.Stdout
		output, _ := cmd.StdoutPipe()
		if err := cmd.Start(); err != nil {
			return err
		}
		pid, err := bufio.NewReader(output).ReadString('\n')
		fmt.Print(pid)
		return err
	},
	"cat": func(args []string) error {
		_, err := io.Copy(os.Stdout, os.Stdin)
		fmt.Fprint(os.Stderr, strings.Join(args, "|"))
		if err == nil {
			os.Exit(3)
		}
		return err
	},
}

func TestMain(m *testing.M) {
	core.Init(core.Options{})
	if len(os.Args) > 2 && os.Args[1] == "puppet" {
		// Roles joined by + are played in turn.
		for role := range strings.SplitSeq(os.Args[2], "+") {
			if err := roles[role](os.Args[3:]); err != nil {
				fmt.Fprintln(os.Stderr, err)
				os.Exit(1)
			}
		}
		return
	}
	// Under nohup or &, commands would inherit these as ignored. What is caught is not inherited.
	for _, sig := range []os.Signal{syscall.SIGHUP, syscall.SIGINT} {
		if signal.Ignored(sig) {
			signal.Notify(make(chan os.Signal, 1), sig)
		}
	}
	os.Exit(m.Run())
}

func puppet(args ...string) []string {
	self, _ := os.Executable()
	return append([]string{self, "puppet"}, args...)
}

// identify takes a printed pid. The process is killed when the test ends, if it is still the same.
func identify(t testing.TB, printed string) proc.Identity {
	t.Helper()
	pid, err := strconv.Atoi(strings.TrimSpace(printed))
	rig.Check(t, err)
	id, err := proc.Identify(pid)
	rig.Check(t, err)
	t.Cleanup(func() {
		if process, err := os.FindProcess(id.PID); err == nil && id.Check() == nil {
			_ = process.Kill()
		}
	})
	return id
}

// pids reads the processes that a command prints.
type pids struct {
	t     testing.TB
	lines *bufio.Reader
}

func readPIDs(t testing.TB, output io.ReadCloser) pids {
	timeout := time.AfterFunc(rig.Patience, func() { _ = output.Close() })
	t.Cleanup(func() {
		timeout.Stop()
		_ = output.Close()
	})
	return pids{t, bufio.NewReader(output)}
}

func (p pids) next() proc.Identity {
	p.t.Helper()
	line, err := p.lines.ReadString('\n')
	rig.Check(p.t, err)
	return identify(p.t, line)
}

func awaitGone(t testing.TB, ids ...proc.Identity) {
	t.Helper()
	for _, id := range ids {
		// A process leaves its cgroup or job a moment before it becomes a zombie.
		rig.Eventually(t, fmt.Sprint("process ", id.PID, " is gone"), func() bool { return errors.Is(id.Check(), proc.ErrGone) })
	}
}

// awaitPrintedGone is for a process that may have ended before its pid was read.
func awaitPrintedGone(t testing.TB, printed string) {
	t.Helper()
	pid, err := strconv.Atoi(strings.TrimSpace(printed))
	rig.Check(t, err)
	if id, err := proc.Identify(pid); !errors.Is(err, proc.ErrGone) {
		awaitGone(t, id)
	}
}

func expectAlive(t testing.TB, ids ...proc.Identity) {
	t.Helper()
	for _, id := range ids {
		if err := id.Check(); err != nil {
			t.Errorf("process %d should have stayed: %v", id.PID, err)
		}
	}
}
