// Command demo kills `reaper run` twice, and shows its process tree being reaped: by the watchdog,
// and then by a sweep. Then it wraps a command that leaks. Its argument is the folder of reaper and its plugins.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/reaper/reaper/internal/proc"
)

const patience = 30 * time.Second

func main() {
	var err error
	switch role := strings.Join(os.Args[1:], " "); {
	case role == agentRole:
		err = playAgent(lifetime)
	case role == leakerRole:
		err = playAgent(0)
	case role == escapeeRole:
		playEscapee()
	case len(os.Args) == 2:
		err = show(os.Args[1])
	default:
		err = errors.New("usage: demo BIN")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

// stage is a scratch cache folder, and the way to run reaper in it.
type stage struct {
	bin, cache string
}

func show(bin string) error {
	cache, err := os.MkdirTemp("", "reaper-demo-")
	if err != nil {
		return err
	}
	s := stage{bin, cache}
	for _, act := range []func() error{s.withWatchdog, s.withSweep, s.withALeak} {
		if err := act(); err != nil {
			return fmt.Errorf("%w; the ledger is in %s", err, cache)
		}
	}
	return os.RemoveAll(cache)
}

func (s stage) withWatchdog() error {
	fmt.Println("1. The owner is killed, and its watchdog reaps.")
	escapee, err := s.startAndKill()
	if err == nil {
		err = s.awaitReaped(escapee)
	}
	if err != nil {
		return err
	}
	return errors.Join(s.reaper("log"), s.reaper("why", strconv.Itoa(escapee.PID)))
}

func (s stage) withALeak() error {
	fmt.Println("\n3. The command exits by itself, and reaper says what it left.")
	self, err := os.Executable()
	if err != nil {
		return err
	}
	fmt.Printf("\n$ reaper run --name tests --grace 500ms -- demo %s\n", leakerRole)
	return s.command("run", "--name", "tests", "--grace", "500ms", "--", self, leakerRole).Run()
}

func (s stage) withSweep() error {
	fmt.Println("\n2. The same with no watchdog: the leak waits in the ledger for a sweep.")
	escapee, err := s.startAndKill("--mode", "sweep")
	if err != nil {
		return err
	}
	if escapee.Check() == nil {
		fmt.Printf("The grandchild, process %d, is still running.\n", escapee.PID)
	}
	if err := errors.Join(s.reaper("ls"), s.reaper("sweep", "--plugins-dir", s.bin)); err != nil {
		return err
	}
	return s.awaitReaped(escapee)
}

func (s stage) startAndKill(flags ...string) (escapee proc.Identity, err error) {
	self, err := os.Executable()
	if err != nil {
		return escapee, err
	}
	args := slices.Concat([]string{"run", "--name", "agent"}, flags, []string{"--grace", "500ms", "--"})
	fmt.Printf("\n$ reaper %s demo %s &\n", strings.Join(args, " "), agentRole)
	owner := s.command(append(args, self, agentRole)...)
	output, err := owner.StdoutPipe()
	if err == nil {
		err = owner.Start()
	}
	if err != nil {
		return escapee, err
	}
	defer func() {
		fmt.Printf("\n$ kill -9 %d  # reaper run itself\n", owner.Process.Pid)
		_, _ = owner.Process.Kill(), owner.Wait()
	}()
	var pid int
	if _, err := fmt.Fscan(output, &pid); err != nil {
		return escapee, fmt.Errorf("the agent did not start: %w", err)
	}
	if escapee, err = proc.Identify(pid); err != nil {
		return escapee, err
	}
	fmt.Printf("The agent has started process %d, which %s.\n", pid, escapeeTricks)
	return escapee, s.reaper("ls")
}

func (s stage) awaitReaped(escapee proc.Identity) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if escapee.AwaitGone(ctx) != nil {
		return fmt.Errorf("process %d was not reaped", escapee.PID)
	}
	for ctx.Err() == nil {
		if owners, _ := os.ReadDir(filepath.Join(s.cache, "owners")); len(owners) == 0 {
			fmt.Printf("Process %d is gone, and the ledger is empty.\n", escapee.PID)
			return nil
		}
		time.Sleep(10 * time.Millisecond)
	}
	return errors.New("the run has stayed in the ledger")
}

func (s stage) reaper(args ...string) error {
	fmt.Println("\n$ reaper", strings.Join(args, " "))
	cmd := s.command(args...)
	cmd.Stdout = os.Stdout
	return cmd.Run()
}

// command leaves out the user's own settings, so that nothing of theirs is swept.
func (s stage) command(args ...string) *exec.Cmd {
	program, _ := filepath.Abs(filepath.Join(s.bin, "reaper"))
	cmd := exec.Command(program, args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(pair string) bool {
		return strings.HasPrefix(pair, "RIGHTSIZE_") || strings.HasPrefix(pair, "REAPER_") && !strings.HasPrefix(pair, "REAPER_CGROUPS=")
	})
	cmd.Env, cmd.Stderr = append(cmd.Env, "REAPER_CACHE_DIR="+s.cache), os.Stderr
	return cmd
}
