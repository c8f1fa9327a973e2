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
	"slices"
	"strings"
	"time"

	"github.com/reaper/reaper/internal/journal"
)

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
	env    *map[string]string
}

// Published returns what the watchdog has given to [Publish]. One of the first release gives nothing.
func (h *Handle) Published() (env map[string]string, ok bool) {
	if h.env == nil {
		return nil, false
	}
	return *h.env, true
}

// Heirlooms are open files by which a watchdog does without what has been deleted since it started.
type Heirlooms struct {
	// Program is its own executable, and Will the owner's copies of its runs.
	Program, Will *os.File
	// Plugins are by backend.
	Plugins map[string]*os.File
}

// Start starts a watchdog. One for a single run needs no more of its starter than Detach.
func Start(ctx context.Context, program Program, config Config) (*Handle, error) {
	return StartWith(ctx, program, config, Heirlooms{})
}

// StartWith is Start for an owner that has something to leave.
func StartWith(ctx context.Context, program Program, config Config, heirlooms Heirlooms) (*Handle, error) {
	encoded, err := json.Marshal(config)
	if err != nil {
		return nil, err
	}
	stdin, orders, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer stdin.Close()
	h := &Handle{orders: orders, exited: make(chan struct{})}
	// It is not this process's child, so the end of its output is the sign of its exit.
	output, stdout, err := os.Pipe()
	if err != nil {
		h.Detach()
		return nil, err
	}
	cmd := exec.Command(program.Path, "watchdog")
	cmd.Env = append(slices.DeleteFunc(os.Environ(), isWithheld), configVariable+"="+string(encoded))
	cmd.Dir = filepath.VolumeName(program.Path) + string(filepath.Separator) // Keeps no folder busy.
	cmd.Stdin, cmd.Stdout = stdin, stdout
	started, err := startOrphan(cmd, program.Installed && config.Run == "", heirlooms)
	stdout.Close()
	greeting := make(chan error, 1)
	go func() {
		defer close(h.exited)
		defer output.Close()
		greeting <- h.awaitReady(output)
		_, _ = io.Copy(io.Discard, output)
	}()
	if err == nil && !started.deferred {
		if err = awaitGreeting(ctx, greeting, config.CallTimeout); err != nil && h.Alive() {
			started.kill()
		}
	}
	if err != nil {
		h.Detach()
		return nil, err
	}
	return h, nil
}

// orphan is a watchdog that has been started.
type orphan struct {
	// deferred means that a shell waits in its place, and says nothing.
	deferred bool
	kill     func()
}

func isWithheld(variable string) bool {
	name, _, _ := strings.Cut(variable, "=")
	return slices.Contains(withheld, strings.ToUpper(name)) || name == heirloomsVariable
}

func awaitGreeting(ctx context.Context, greeting <-chan error, patience time.Duration) error {
	select {
	case err := <-greeting:
		return err
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(max(patience, 30*time.Second)):
		return errors.New("it did not answer")
	}
}

// awaitReady skips whatever an embedder's own start-up prints.
func (h *Handle) awaitReady(greeting io.Reader) error {
	for lines := bufio.NewScanner(greeting); lines.Scan(); {
		if lines.Text() == readyLine {
			return nil
		}
		if encoded, ok := strings.CutPrefix(lines.Text(), environPrefix); ok {
			if err := json.Unmarshal([]byte(encoded), &h.env); err != nil {
				return err
			}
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

// Exited is closed when the watchdog has gone.
func (h *Handle) Exited() <-chan struct{} { return h.exited }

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
