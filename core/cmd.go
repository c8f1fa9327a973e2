package core

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"syscall"
	"time"

	"github.com/reaper/reaper/internal/contain"
)

const (
	// DefaultGrace is the time that a process tree gets between TERM and KILL.
	DefaultGrace = contain.DefaultGrace
	// DefaultDoneTimeout is the silence that ends a command whose DonePattern has matched.
	DefaultDoneTimeout = time.Minute
)

// ErrIdle means that a command was ended because it wrote nothing for its IdleTimeout.
var ErrIdle = errors.New("the command was idle")

var errNotStarted = invalid("the command has not been started")

// Cmd is [exec.Cmd] for a whole process tree. The tree is ended when its first process exits, its
// context is done, or the run is over, whether or not anyone calls Wait.
type Cmd struct {
	// These are as in [exec.Cmd], except that the variables of [Run.Environ] are added to Env.
	Path       string
	Args       []string
	Env        []string
	Dir        string
	Stdin      io.Reader
	Stdout     io.Writer
	Stderr     io.Writer
	ExtraFiles []*os.File
	Err        error

	// Grace is the time that the tree has to end in: for filters to finish their input, and between
	// TERM and KILL. Command sets it to DefaultGrace; 0 kills at once.
	Grace time.Duration
	// Spare holds globs, as in [path.Match], on the names of programs to leave running with their
	// descendants. So is a process left that has REAPER_KEEP=1 in its environment. The first process
	// never is. Windows can spare none, and Start fails there with [errors.ErrUnsupported].
	Spare []string
	// IdleTimeout, if set, ends a command that writes nothing for that long, with ErrIdle.
	IdleTimeout time.Duration
	// DonePattern, if set, says that the work is done once a line of output matches it. A command
	// that then hangs in silence for DoneTimeout is ended, and counts as a success.
	DonePattern *regexp.Regexp
	// DoneTimeout is DefaultDoneTimeout unless it is set.
	DoneTimeout time.Duration
	// Foreground keeps the command in this process's group, so that it can read the terminal and
	// gets Ctrl-C. Otherwise it leads a group of its own.
	Foreground bool
	// Main makes the way that the command ends the way that its run did, for receipts and `reaper log`.
	// To name your own reason for ending it, cancel its context with a [ledger.Cause].
	Main bool

	run     *Run
	ctx     context.Context
	started bool
	streams streams
	tree    *contain.Tree
	// done is closed once result is set.
	done   chan struct{}
	result error
}

// ExitError says that a command's first process failed.
type ExitError struct {
	// Code is the status that a shell would give: 128+N for signal N.
	Code int
	// Signal is what killed the process, or 0.
	Signal syscall.Signal
}

func (e *ExitError) Error() string {
	if e.Signal != 0 {
		return "signal: " + e.Signal.String()
	}
	return fmt.Sprint("exit status ", e.Code)
}

// Command is [exec.CommandContext] for a command that the run owns, with all that it starts.
func (r *Run) Command(ctx context.Context, name string, args ...string) *Cmd {
	found := exec.Command(name, args...)
	return &Cmd{Path: found.Path, Args: found.Args, Err: found.Err, Grace: DefaultGrace, run: r, ctx: ctx}
}

// Start writes the tree to the ledger, and then starts its first process.
func (c *Cmd) Start() error {
	if c.run == nil || c.started {
		return invalid("a Cmd comes from Run.Command, and is started once")
	}
	c.started = true
	err := cmp.Or(c.Err, context.Cause(c.ctx), c.run.Err())
	if err == nil && min(c.Grace, c.IdleTimeout, c.DoneTimeout) < 0 {
		err = invalid("a command's grace period and timeouts cannot be negative")
	}
	if err == nil {
		err = checkSpare(c.Spare)
	}
	if err == nil {
		err = c.launch()
	}
	if err != nil {
		_ = c.streams.finish() // Nothing was copied.
	}
	return err
}

func checkSpare(globs []string) error {
	err := contain.CheckSpare(globs)
	if err != nil && !errors.Is(err, errors.ErrUnsupported) {
		return invalid("%v", err)
	}
	return err
}

// Wait returns when the whole tree is gone and its output has been copied. If the tree was ended
// early, the error is the cause: the context's, the run's, or ErrIdle. It wraps an [*ExitError] if
// the first process failed.
func (c *Cmd) Wait() error {
	if c.tree == nil {
		return errNotStarted
	}
	<-c.done
	return c.result
}

// Run is Start and then Wait.
func (c *Cmd) Run() error {
	if err := c.Start(); err != nil {
		return err
	}
	return c.Wait()
}

// Output runs the command, and returns its standard output.
func (c *Cmd) Output() ([]byte, error) { return c.collect(&c.Stdout) }

// CombinedOutput runs the command, and returns its standard output and standard error.
func (c *Cmd) CombinedOutput() ([]byte, error) { return c.collect(&c.Stdout, &c.Stderr) }

func (c *Cmd) collect(outputs ...*io.Writer) ([]byte, error) {
	var collected bytes.Buffer
	for _, output := range outputs {
		if *output != nil {
			return nil, errStreamTaken
		}
		*output = &collected
	}
	err := c.Run()
	return collected.Bytes(), err
}

// PID returns the id of the first process, or 0 before Start.
func (c *Cmd) PID() int {
	if c.tree == nil {
		return 0
	}
	return c.tree.PID()
}

// Signal signals the first process. It is no error if that has exited.
func (c *Cmd) Signal(sig syscall.Signal) error { return c.signal((*contain.Tree).Signal, sig) }

// SignalGroup signals the first process and the process group that it leads, as a terminal would.
func (c *Cmd) SignalGroup(sig syscall.Signal) error {
	return c.signal((*contain.Tree).SignalGroup, sig)
}

func (c *Cmd) signal(send func(*contain.Tree, syscall.Signal) error, sig syscall.Signal) error {
	if c.tree == nil {
		return errNotStarted
	}
	c.run.unsettle() // It may give up on a create, and still exit with 0.
	return send(c.tree, sig)
}
