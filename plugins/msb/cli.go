package msb

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/reaper/reaper/sdk"
)

const (
	// databaseRace is msb's report that another msb was migrating the state database.
	databaseRace = "error: database error:"
	// upgrading is its report that the database is reserved for an installation.
	upgrading = "install operation in progress"
	notFound  = "error: sandbox not found: "
	raceWait  = 200 * time.Millisecond
	// startUp is how long msb is safe from being killed. While it starts it reserves its database,
	// and a kill at that moment locks every msb out of that for half an hour.
	startUp = 3 * time.Second
	// pipePatience bounds the wait for output that a VM, which outlives msb, keeps open.
	pipePatience = 5 * time.Second
)

// cli runs one msb program on one state folder.
type cli struct{ program, home string }

func (c cli) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, c.program, args...)
	// Colour would hide the messages that errors are told by.
	cmd.Env = append(os.Environ(), "MSB_HOME="+c.home, "MSB_BACKEND=local", "NO_COLOR=1", "CLICOLOR_FORCE=0")
	cmd.WaitDelay = pipePatience
	killable := time.Now().Add(startUp)
	cmd.Cancel = func() error {
		time.AfterFunc(time.Until(killable), func() { _ = cmd.Process.Kill() })
		return nil
	}
	return cmd
}

func (c cli) run(ctx context.Context, args ...string) ([]byte, error) {
	var stdout, stderr bytes.Buffer
	cmd := c.command(ctx, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := cmd.Run()
	switch {
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		return stdout.Bytes(), nil
	case ctx.Err() != nil:
		return nil, fmt.Errorf("msb %s: %w", args[0], ctx.Err())
	}
	output := strings.ReplaceAll(stderr.String()+stdout.String(), "\r\n", "\n")
	// A sandbox is gone only if msb says so of the very one that the last argument names.
	if name := args[len(args)-1]; strings.Contains("\n"+output, "\n"+notFound+name+"\n") {
		return nil, gone(name)
	}
	return nil, failure(args[0], output, err)
}

func gone(name string) error { return fmt.Errorf("msb sandbox %q: %w", name, sdk.ErrGone) }

func failure(verb, output string, cause error) error {
	err := fmt.Errorf("msb %s: %w", verb, cause)
	if words := strings.Join(strings.Fields(output), " "); words != "" {
		err = fmt.Errorf("%w: %.500s", err, strings.ToValidUTF8(words, "?"))
	}
	if strings.Contains(output, databaseRace) || strings.Contains(output, upgrading) {
		return sdk.Retry(err, raceWait)
	}
	return err
}
