package main

import (
	"context"
	"os"
	"regexp"
	"time"

	"github.com/spf13/pflag"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/internal/contain"
	"github.com/reaper/reaper/sdk"
)

// runRequest is what the flags of `reaper run` ask for.
type runRequest struct {
	core.BeginOptions
	// join is the run to work in, or nil for a new one.
	join       *core.RunID
	noCapture  bool
	kinds      []sdk.Kind
	ownerPID   int
	withParent bool
	spare      []string
	closing    *closing

	grace, killAfter, idleTimeout, doneTimeout time.Duration
	donePattern                                *regexp.Regexp
}

func runCommand() command {
	return command{
		name: "run", operands: "[-b BACKEND]... [--deadline D] [--grace D] -- CMD [ARG]...",
		summary: "Run a command, and remove all that it leaves, however it ends.",
		details: "The exit status is the command's, or 128+N for signal N. It is 124 after --deadline or --idle-timeout,\n" +
			"125 for reaper's own failure, 126 if the command cannot be run, and 127 if it is not found.\n" +
			"The nearest .reaper.toml gives defaults for the flags.",
		examples: []string{
			"reaper run -- npm test",
			"reaper run -b docker --deadline 30m -- go test ./...",
			"reaper run --name shop -b docker --fail-on-leak -- ./e2e.sh",
			"reaper run -b docker --keep-on-failure 10m -- go test ./...",
			"reaper run --spare sccache -- cargo test",
			"reaper run -b docker --with-parent --kill-after 2s -- docker run -i --rm mcp/fetch",
			`reaper run --run "$REAPER_RUN" -b docker -- docker compose up -d`,
			`reaper run --idle-timeout 10m --done-pattern '^Tests: ' -- npx jest`,
		},
		takesCommand: true, ownsSignals: true, ownFailure: statusOwnFailure,
		define: func(flags *pflag.FlagSet) action {
			read := runFlags(flags)
			return func(ctx context.Context, s *session, args []string) error {
				request, err := read()
				if err != nil {
					return err
				}
				if len(args) == 0 {
					return usageError("name the command to run, such as: reaper run -- npm test")
				}
				return request.wrap(ctx, s, args)
			}
		},
	}
}

func runFlags(flags *pflag.FlagSet) func() (runRequest, error) {
	var r runRequest
	readOptions := beginFlags(flags)
	flags.Lookup("backend").Usage = "own what the command creates on `NAME[:TARGET]`; repeatable"
	flags.BoolVar(&r.noCapture, "no-capture", false, "own only what is tracked, or carries $REAPER_LABEL")
	readKinds := captureFlag(flags)
	join := runFlag(flags, "work in `RUN`, and on exit end only the command's processes")
	durationVar(flags, &r.grace, "grace", core.DefaultGrace, "give what is left `D` to finish its input and obey TERM, before KILL")
	flags.StringArrayVar(&r.spare, "spare", nil, "leave programs that match the glob `NAME` running, with their descendants; repeatable")
	durationVar(flags, &r.killAfter, "kill-after", 0, "end the command if it still runs `D` after a TERM, INT or HUP")
	flags.BoolVar(&r.withParent, "with-parent", false, "end the command when reaper's parent dies")
	flags.IntVar(&r.ownerPID, "owner-pid", 0, "end the command when process `PID` dies")
	durationVar(flags, &r.idleTimeout, "idle-timeout", 0, "end the command when it has written nothing for `D`")
	pattern := flags.String("done-pattern", "", "count the command as done once a line of its output matches `REGEX`")
	durationVar(flags, &r.doneTimeout, "done-timeout", core.DefaultDoneTimeout, "end a command that is done, as a success, after `D` of silence")
	r.closing = closingFlags(flags)
	return func() (_ runRequest, err error) {
		if err := applyProject(flags); err != nil {
			return r, err
		}
		if r.BeginOptions, err = readOptions(); err != nil {
			return r, err
		}
		if flags.Changed("run") {
			r.join = join
		}
		if r.kinds, err = readKinds(); err != nil {
			return r, err
		}
		if *pattern != "" {
			if r.donePattern, err = regexp.Compile(*pattern); err != nil {
				return r, usageError("--done-pattern: " + err.Error())
			}
		}
		if err := contain.CheckSpare(r.spare); err != nil {
			return r, usageError("--spare: " + err.Error())
		}
		return r, r.check(flags.Changed)
	}
}

func (r runRequest) check(given func(flag string) bool) error {
	switch {
	case given("run") && *r.join == "":
		return usageError("--run is empty; give it the id that `reaper begin` printed")
	case given("run") && given("lease"):
		return usageError("a run gets its lease when it begins; give --lease to `reaper begin`")
	case given("run") && (given("name") || given("linger") || given("keep-on-failure")):
		return usageError("--name, --linger and --keep-on-failure are for a new run; give them to `reaper begin`")
	case given("capture") && (r.noCapture || len(r.Backends) == 0):
		return usageError("--capture needs a backend, such as -b docker, and cannot go with --no-capture")
	case given("owner-pid") && r.ownerPID <= 0:
		return usageError("--owner-pid must be a process id, which is more than 0")
	case given("kill-after") && r.killAfter == 0:
		return usageError("--kill-after must be more than 0; leave it out to wait for as long as the command does")
	case r.withParent && os.Getppid() == 0:
		return usageError("--with-parent cannot see a parent that is outside this container or PID namespace")
	case given("done-pattern") && r.donePattern == nil:
		return usageError("--done-pattern is empty, and so would match any line")
	case given("done-timeout") && (r.donePattern == nil || r.doneTimeout == 0):
		return usageError("--done-timeout needs --done-pattern, and must be more than 0")
	}
	return nil
}
