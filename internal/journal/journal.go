package journal

import (
	"context"
	"crypto/sha256"
	"fmt"
	"path"
	"strconv"
	"strings"
	"time"
)

// grace is the time between TERM and KILL.
const grace = 5 * time.Second

// Journal is one job's two files, and its processes.
type Journal struct {
	Folder
	ID string
	// Nonce tells the job's sentinel from output that looks like one. It is letters and digits.
	Nonce string
}

func (j Journal) path(stream Stream) string { return path.Join(j.Dir, Encode(j.ID)+string(stream)) }

func (j Journal) files() string {
	return assign("job_out", j.path(Stdout)) + assign("job_err", j.path(Stderr))
}

// mark is given to the job, which is not told its nonce.
func (j Journal) mark() string {
	sum := sha256.Sum256([]byte(j.Nonce))
	return assign("job_mark", fmt.Sprintf("%x", sum[:16]))
}

func (j Journal) processes() string {
	return j.mark() + assign("job_proc", "/proc") + assign("job_grace", strconv.Itoa(int(grace.Seconds()))) + script("processes")
}

// Command is what a job runs.
type Command struct {
	Args []string
	// Unset and then Env, which holds NAME=VALUE, change the sandbox's environment.
	Unset, Env []string
}

// Start starts the command, which outlives the call. It fails if the id has a journal already.
// After ErrRefused nothing is running; after any other error, that is unknown.
func (j Journal) Start(ctx context.Context, command Command) error {
	var setUp strings.Builder
	for _, name := range command.Unset {
		setUp.WriteString("unset " + quote(name) + "\n")
	}
	for _, pair := range command.Env {
		setUp.WriteString("export " + quote(pair) + "\n")
	}
	keeper := assign("job_nonce", j.Nonce) + j.processes() + script("keep")
	setUp.WriteString(assign("job_dir", j.Dir) + j.files() + j.mark() + assign("job_keeper", keeper))
	_, err := j.output(ctx, sh(setUp.String()+script("start"), command.Args...))
	return err
}

// Stop ends the job's processes, with TERM and then KILL. It is safe to repeat.
func (j Journal) Stop(ctx context.Context) error {
	// The caller may be one of those processes, and this shell must outlast it.
	answer, err := j.output(ctx, append([]string{"env", MarkVariable + "="}, sh(j.processes()+script("stop"))...))
	if err == nil && string(answer) != "stopped\n" {
		return unexpected(answer)
	}
	return err
}

func (j Journal) delete(ctx context.Context) error {
	_, err := j.output(ctx, sh(j.files()+script("delete")))
	return err
}
