package watchdog

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/reaper/reaper/internal/contain"
	"github.com/reaper/reaper/internal/journal"
)

// waitingShell stands in for an idle watchdog, in a fraction of the memory.
const waitingShell = `trap '' HUP INT TERM; read -r order; [ "$order" = quit ] || exec "$0" watchdog`

const shell = "/bin/sh"

// withheld are the variables by which CI runners find a job's processes, and a run its own.
var withheld = []string{
	"RUNNER_TRACKING_ID", "VSTS_PROCESS_LOOKUP_ID", "BUILD_ID",
	"JENKINS_NODE_COOKIE", "JENKINS_SERVER_COOKIE", "HUDSON_COOKIE", "HUDSON_SERVER_COOKIE",
	"REAPER_RUN", "REAPER_LABEL", journal.MarkVariable,
}

// Withheld returns the variables that a process must not inherit if it is to outlive its starter.
func Withheld() []string { return slices.Clone(withheld) }

// Program is an executable that can serve as a watchdog.
type Program struct {
	Path string
	// Installed means that the file will still be there when the owner dies.
	Installed bool
}

// Handle is the owner's end of a watchdog.
type Handle struct {
	orders *os.File
	exited chan struct{}
}

// Start starts a watchdog. One for a single run needs no more of its starter than Detach.
func Start(ctx context.Context, program Program, config Config) (*Handle, error) {
	encoded, err := json.Marshal(config)
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(program.Path, "watchdog")
	_, shellErr := os.Stat(shell)
	deferred := program.Installed && config.Run == "" && runtime.GOOS != "windows" && shellErr == nil
	if deferred {
		cmd = exec.Command(shell, "-c", waitingShell, program.Path)
	}
	cmd.Env = append(slices.DeleteFunc(os.Environ(), isWithheld), configVariable+"="+string(encoded))
	cmd.Dir = filepath.VolumeName(program.Path) + string(filepath.Separator) // Keeps no folder busy.

	theirs, orders, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	cmd.Stdin = theirs
	h := &Handle{orders: orders, exited: make(chan struct{})}
	if deferred {
		err = h.launch(cmd)
	} else {
		err = h.launchAndGreet(ctx, cmd, config.CallTimeout)
	}
	if err != nil {
		h.Detach()
		return nil, err
	}
	return h, nil
}

func isWithheld(variable string) bool {
	name, _, _ := strings.Cut(variable, "=")
	return slices.Contains(withheld, strings.ToUpper(name))
}

func (h *Handle) launch(cmd *exec.Cmd) error {
	if err := contain.Detach(cmd); err != nil {
		return err
	}
	go func() {
		_ = cmd.Wait() // What went wrong is in its log.
		close(h.exited)
	}()
	return nil
}

func (h *Handle) launchAndGreet(ctx context.Context, cmd *exec.Cmd, patience time.Duration) error {
	greeting, theirs, err := os.Pipe()
	if err != nil {
		return err
	}
	defer greeting.Close()
	cmd.Stdout = theirs
	err = h.launch(cmd)
	theirs.Close()
	if err != nil {
		return err
	}
	answer := make(chan error, 1)
	go func() { answer <- awaitReady(greeting) }()
	select {
	case err = <-answer:
	case <-ctx.Done():
		err = ctx.Err()
	case <-time.After(max(patience, 30*time.Second)):
		err = errors.New("it did not answer")
	}
	if err != nil {
		_ = cmd.Process.Kill() // It may have exited already.
	}
	return err
}

// awaitReady skips whatever an embedder's own start-up prints.
func awaitReady(greeting io.Reader) error {
	for lines := bufio.NewScanner(greeting); lines.Scan(); {
		if lines.Text() == readyLine {
			return nil
		}
		if cause, failed := strings.CutPrefix(lines.Text(), failurePrefix); failed {
			return errors.New(cause)
		}
	}
	return errors.New("it exited at once")
}

// Alive reports whether the watchdog is still there.
func (h *Handle) Alive() bool {
	select {
	case <-h.exited:
		return false
	default:
		return true
	}
}

// Wake makes the watchdog read the ledger: a run has a deadline, or was closed with work left.
func (h *Handle) Wake() { h.send(wake) }

// Sweep hands the watchdog a sweep that the owner has no time to finish.
func (h *Handle) Sweep() {
	h.send(wake) // The waiting shell swallows one line.
	h.send(sweepOrder)
}

// Quit ends a watchdog that has nothing left to do.
func (h *Handle) Quit() {
	h.send(quit)
	h.Detach()
}

// Detach leaves the watchdog to finish by itself.
func (h *Handle) Detach() { h.orders.Close() }

func (h *Handle) send(o order) {
	_, _ = fmt.Fprintln(h.orders, o) // Without a watchdog, the next sweep does its work.
}
