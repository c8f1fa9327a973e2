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
	"io"
	"os"
	"os/exec"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/reaper/reaper/internal/proc"
	"github.com/reaper/reaper/internal/sleep"
	"github.com/reaper/reaper/sdk"
)

const (
	// DefaultGrace is the usual time between TERM and KILL.
	DefaultGrace = 5 * time.Second
	// lull is how long a leftover may show no sign of work before it counts as idle.
	lull = 220 * time.Millisecond
	// killPatience is how long a tree may take to go after KILL before that counts as a failure.
	killPatience = 10 * time.Second

	// markerVariable lists the ids of the trees that a process is in.
	markerVariable = "REAPER_TREES"
	// recordVariable is the record of the innermost tree that has one.
	recordVariable = "REAPER_TREE_RECORD"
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
	// Spare holds globs, which have passed [CheckSpare], on the names of programs to leave running.
	Spare []string
	// Helper is an executable that calls [RunHelper]. It is needed only if this one does not.
	Helper string
	// Recorded, if set, is called when the record is there and no process is yet. If the record has gone
	// by the time that one is, it is called again, and may put back what a wipe has taken.
	Recorded func()
}

// Tree is a started tree, in the hands of its starter.
type Tree struct {
	record *record
	// held is what the starter keeps open for the tree: its locked record, or its job.
	held *os.File
	pid  int
	// outputs are the caller's, who may have closed them.
	outputs []*os.File
	// process signals the first process on Windows.
	process *os.Process //nolint:unused,nolintlint // Only on other systems.

	exited   chan struct{}
	exitedAt time.Time
	status   syscall.WaitStatus
	waitErr  error
	// provenEmpty is set before exited is closed.
	provenEmpty bool

	ending     sync.Mutex
	cutShort   bool
	unfinished []string
	killed     []sdk.Ref
}

// firsthand is what only a tree's starter knows.
type firsthand struct {
	// rootSeen is when the first process exited.
	rootSeen time.Time
	outputs  []*os.File
}

// Start records a tree, and then starts its first process. After an error nothing is left of it.
func Start(spec Spec, command Command) (*Tree, error) {
	r, err := newRecord(spec)
	if err != nil {
		return nil, err
	}
	t := &Tree{record: r, outputs: []*os.File{command.Stdout, command.Stderr}, exited: make(chan struct{})}
	if conn, err := command.Stdin.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) { r.Input = pipeAt(fd) })
	}
	if err := r.shareSpares(); err != nil {
		return nil, err
	}
	if spec.CacheDir != "" {
		prepare(r)
		if t.held, err = storeIn(spec.CacheDir).create(r); err != nil {
			return nil, fmt.Errorf("cannot record the process tree: %w", err)
		}
		if spec.Recorded != nil {
			spec.Recorded()
		}
	}
	if err := t.start(spec, command); err != nil {
		_ = t.held.Close()
		return nil, errors.Join(err, r.remove())
	}
	// This also finds out whether someone has removed the tree while it was starting.
	err = r.note(record{Root: r.Root})
	if errors.Is(err, os.ErrNotExist) && spec.Recorded != nil {
		spec.Recorded()
		err = r.note(record{Root: r.Root})
	}
	if err != nil {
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
		Grace: max(spec.Grace, 0), Starter: self, Depth: ownDepth(), Spare: slices.Clone(spec.Spare),
	}, nil
}

// PID returns the id of the first process.
func (t *Tree) PID() int { return t.pid }

// Exited is closed when the first process has exited.
func (t *Tree) Exited() <-chan struct{} { return t.exited }

// IsEmpty reports whether every process of the tree has exited by itself.
func (t *Tree) IsEmpty() bool {
	select {
	case <-t.exited:
		return t.provenEmpty || !running(t.record)
	default:
		return false
	}
}

// Status waits for the first process, and says how it ended.
func (t *Tree) Status() (syscall.WaitStatus, error) {
	<-t.exited
	return t.status, t.waitErr
}

// End ends every process of the tree that is not spared. Its record stays until the backend removes it.
func (t *Tree) End(ctx context.Context) error {
	t.ending.Lock()
	defer t.ending.Unlock()
	r := *t.record
	if saved, err := readRecord(r.path); err == nil && saved.ID == r.ID {
		r.Warned, r.Empty, r.InnerSpare, r.Spared = saved.Warned, saved.Empty, saved.InnerSpare, saved.Spared
		t.cutShort = t.cutShort || len(saved.Ended) > 0 // Another remover notes these before its TERM, and Warned after.
	} else if r.path != "" {
		t.cutShort = true // Another remover has been here.
		// The deleted file is still open, and nothing else says what inner trees have asked to spare.
		data, _ := io.ReadAll(io.NewSectionReader(t.held, 0, largestRecord))
		if saved, err := parseRecord(data); err == nil {
			r.InnerSpare, r.Spared = saved.InnerSpare, saved.Spared
		}
	}
	starter := firsthand{outputs: t.outputs}
	select {
	case <-t.exited:
		r.Empty, starter.rootSeen = r.Empty || t.provenEmpty, t.exitedAt
	default:
	}
	t.cutShort = t.cutShort || !r.Warned.IsZero() || !r.Empty && running(&r)
	if !r.Empty {
		var err error
		if t.unfinished, err = end(ctx, &r, starter); err != nil {
			return err
		}
		t.killed = r.endedRefs()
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

// Unfinished names, after End, the programs that were still at work when the grace period ran out.
func (t *Tree) Unfinished() []string {
	t.ending.Lock()
	defer t.ending.Unlock()
	return t.unfinished
}

// Killed returns, after End, the processes that it had to signal.
func (t *Tree) Killed() []sdk.Ref {
	t.ending.Lock()
	defer t.ending.Unlock()
	return t.killed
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

// pause waits for a small part of the time spent so far, so that a quick end is seen quickly and a
// slow one costs little.
func pause(ctx context.Context, began time.Time) error {
	return sleep.For(ctx, min(200*time.Microsecond+time.Since(began)/8, 50*time.Millisecond))
}
