// Package contain starts process trees that can be ended whole, by their owner or by any later
// process. It is the process backend, shared by core and plugins/process.
package contain

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/reaper/reaper/internal/proc"
	"github.com/reaper/reaper/sdk"
)

const (
	// DefaultGrace is the usual time between TERM and KILL.
	DefaultGrace = 5 * time.Second
	// killPatience is how long a tree may take to go after KILL before that counts as a failure.
	killPatience = 10 * time.Second

	// markerVariable lists the ids of the trees that a process is in.
	markerVariable = "REAPER_TREES"
	cgroupPrefix   = "reaper-tree-"
)

// Placement says how a tree stands to the process that starts it.
type Placement int

const (
	// OwnGroup makes the first process the leader of a new process group.
	OwnGroup Placement = iota
	// SharedGroup leaves it in the starter's group, and so in the starter's job on a terminal.
	SharedGroup
	// ownSession lets the tree outlive its starter on every system.
	ownSession
)

// Spec describes a tree.
type Spec struct {
	// CacheDir is where the tree is recorded. If it is empty, only the starter can end the tree.
	CacheDir  string
	Name      string
	Labels    sdk.Labels
	Grace     time.Duration
	Placement Placement
	// Helper is an executable that calls [RunHelper]. It is needed only if this one does not.
	Helper string
}

// Command is a tree's first process, as in [exec.Cmd]. A nil stream is the null device.
type Command struct {
	Path                  string
	Args, Env             []string
	Dir                   string
	Stdin, Stdout, Stderr *os.File
	ExtraFiles            []*os.File
}

// Tree is a started tree, in the hands of its starter.
type Tree struct {
	record *record
	// held is what the starter keeps open for the tree: its locked record, or its job.
	held *os.File
	pid  int
	// process signals the first process on Windows.
	process *os.Process //nolint:unused,nolintlint // Only on other systems.

	exited   chan struct{}
	exitedAt time.Time
	status   syscall.WaitStatus
	waitErr  error
	// provenEmpty is set before exited is closed.
	provenEmpty bool

	ending   sync.Mutex
	cutShort bool
}

// Start records a tree, and then starts its first process. After an error nothing is left of it.
func Start(spec Spec, command Command) (*Tree, error) {
	r, err := newRecord(spec)
	if err != nil {
		return nil, err
	}
	t := &Tree{record: r, exited: make(chan struct{})}
	if spec.CacheDir != "" {
		prepare(r)
		if t.held, err = storeIn(spec.CacheDir).create(r); err != nil {
			return nil, fmt.Errorf("cannot record the process tree: %w", err)
		}
	}
	if err := t.start(spec, command); err != nil {
		_ = t.held.Close()
		return nil, errors.Join(err, r.remove())
	}
	// This also finds out whether someone has removed the tree while it was starting.
	if err := r.note(record{Root: r.Root}); err != nil {
		r.Grace = 0
		return nil, errors.Join(fmt.Errorf("cannot record the process tree: %w", err), t.End(context.Background()), r.remove())
	}
	return t, nil
}

func newRecord(spec Spec) (*record, error) {
	self, err := proc.Self()
	if err != nil {
		return nil, err
	}
	var random [idBytes]byte
	_, _ = rand.Read(random[:])
	id := hex.EncodeToString(random[:])
	return &record{
		Name: cmp.Or(spec.Name, "tree-"+id[:12]), ID: id, Labels: spec.Labels, Created: time.Now(),
		Grace: max(spec.Grace, 0), Starter: self, Depth: ownDepth(),
	}, nil
}

// PID returns the id of the first process.
func (t *Tree) PID() int { return t.pid }

// Exited is closed when the first process has exited.
func (t *Tree) Exited() <-chan struct{} { return t.exited }

// Status waits for the first process, and says how it ended.
func (t *Tree) Status() (syscall.WaitStatus, error) {
	<-t.exited
	return t.status, t.waitErr
}

// End ends every process of the tree. Its record stays until the backend removes it.
func (t *Tree) End(ctx context.Context) error {
	t.ending.Lock()
	defer t.ending.Unlock()
	r := *t.record
	if saved, err := readRecord(r.path); err == nil && saved.ID == r.ID {
		r.Warned, r.Empty = saved.Warned, saved.Empty
	} else if r.path != "" {
		t.cutShort = true // Another remover has been here.
	}
	var rootSeen time.Time
	select {
	case <-t.exited:
		r.Empty, rootSeen = r.Empty || t.provenEmpty, t.exitedAt
	default:
	}
	t.cutShort = t.cutShort || !r.Warned.IsZero() || !r.Empty && running(&r)
	if !r.Empty {
		if err := end(ctx, &r, rootSeen); err != nil {
			return err
		}
		_ = r.note(record{Empty: true}) // It only saves the next remover a search.
	}
	_ = t.held.Close()
	return nil
}

// WasCutShort reports, after End, whether any process had to be ended, by End or by another remover.
func (t *Tree) WasCutShort() bool {
	t.ending.Lock()
	defer t.ending.Unlock()
	return t.cutShort
}

func (t *Tree) watch(cmd *exec.Cmd) {
	if err := cmd.Wait(); cmd.ProcessState == nil {
		t.finish(t.status, err)
		return
	}
	t.finish(cmd.ProcessState.Sys().(syscall.WaitStatus), nil)
}

func (t *Tree) finish(status syscall.WaitStatus, err error) {
	t.status, t.waitErr, t.exitedAt = status, err, time.Now()
	close(t.exited)
}

// ExitCode is the number that a shell would give for a status.
func ExitCode(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

// marked returns the command as a member of the tree with this id.
func (c Command) marked(id string) *exec.Cmd {
	cmd := &exec.Cmd{Path: c.Path, Args: c.Args, Env: c.Env, Dir: c.Dir, ExtraFiles: c.ExtraFiles}
	marker := strings.TrimPrefix(os.Getenv(markerVariable)+","+id, ",")
	cmd.Env = append(unmarked(cmd.Environ()), markerVariable+"="+marker)
	if c.Stdin != nil {
		cmd.Stdin = c.Stdin
	}
	if c.Stdout != nil {
		cmd.Stdout = c.Stdout
	}
	if c.Stderr != nil {
		cmd.Stderr = c.Stderr
	}
	return cmd
}

func unmarked(env []string) []string {
	return slices.DeleteFunc(env, func(pair string) bool { return strings.HasPrefix(pair, markerVariable+"=") })
}

// pause waits for a small part of the time spent so far, so that a quick end is seen quickly and a
// slow one costs little.
func pause(ctx context.Context, began time.Time) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(min(200*time.Microsecond+time.Since(began)/8, 50*time.Millisecond)):
		return nil
	}
}
