package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/fatih/color"
	"github.com/spf13/pflag"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/internal/text"
)

// command is a word on the command line. It has either children or define.
type command struct {
	name string
	// operands follows the name in the usage line.
	operands string
	summary  string
	details  string
	examples []string
	children []command
	// define declares the command's flags, and returns what runs once they are parsed.
	define func(*pflag.FlagSet) action
	// takesCommand ends the flags at the first operand, since the rest are another program's.
	takesCommand bool
	// ownsSignals leaves INT and TERM to the action, where they would otherwise cancel it.
	ownsSignals bool
	// ownFailure, if set, is the exit status of every failure that carries none.
	ownFailure int
}

type action func(ctx context.Context, s *session, operands []string) error

const (
	statusFailure = 1
	statusUsage   = 2
)

// exitError carries an exit status. With no cause, nothing is printed.
type exitError struct {
	status int
	cause  error
}

func (e exitError) Error() string { return fmt.Sprint(e.cause) }
func (e exitError) Unwrap() error { return e.cause }

// usageError is a wrong call.
type usageError string

func (e usageError) Error() string      { return string(e) }
func (usageError) Is(target error) bool { return target == core.ErrInvalid }

func execute(args []string) int {
	if len(args) > 0 && args[0] == completeWord {
		complete(args[1:])
		return 0
	}
	s := newSession()
	path, err := s.dispatch([]command{root()}, args)
	if err == nil {
		return 0
	}
	exit := exitError{status: statusFailure, cause: err}
	switch {
	case errors.As(err, &exit):
	case errors.Is(err, core.ErrOff):
		exit.status = 0
	case errors.Is(err, core.ErrInvalid):
		exit = exitError{statusUsage, fmt.Errorf("%w\nsee `%s --help`", err, pathName(path))}
	case path[len(path)-1].ownFailure != 0:
		exit.status = path[len(path)-1].ownFailure
	}
	if exit.cause != nil {
		printError(exit.cause)
	}
	return exit.status
}

func printError(err error) {
	for line := range strings.SplitSeq(err.Error(), "\n") {
		say(color.FgRed, line)
	}
}

// dispatch parses the arguments of the last command in path, and runs it or one of its children.
func (s *session) dispatch(path []command, args []string) ([]command, error) {
	c := path[len(path)-1]
	flags, run := c.flags(s)
	if err := flags.Parse(args); errors.Is(err, pflag.ErrHelp) {
		s.printHelp(os.Stdout, path)
		return path, nil
	} else if err != nil {
		return path, usageError(err.Error())
	}
	if run != nil {
		return path, s.run(c, run, flags.Args())
	}
	switch word := flags.Arg(0); {
	case s.askedVersion:
		return s.dispatch(append(path, versionCommand()), nil)
	case word == "":
		s.printHelp(os.Stderr, path)
		return path, exitError{status: statusUsage}
	case word == "help":
		return s.dispatch(path, append(slices.Clone(flags.Args()[1:]), "--help"))
	default:
		child, found := c.child(word)
		if !found {
			return path, usageError(fmt.Sprintf("there is no command %q%s", word, text.Suggest(word, c.childNames())))
		}
		return s.dispatch(append(path, child), flags.Args()[1:])
	}
}

func (c command) childNames() (names []string) {
	for _, child := range c.children {
		names = append(names, child.name)
	}
	return names
}

func (c command) child(name string) (command, bool) {
	i := slices.IndexFunc(c.children, func(child command) bool { return child.name == name })
	if i < 0 {
		return command{}, false
	}
	return c.children[i], true
}

func (c command) ownFlags() (*pflag.FlagSet, action) {
	flags := pflag.NewFlagSet(c.name, pflag.ContinueOnError)
	flags.SortFlags, flags.Usage = false, func() {}
	flags.SetOutput(io.Discard)
	flags.SetInterspersed(c.define != nil && !c.takesCommand)
	if c.define == nil {
		return flags, nil
	}
	return flags, c.define(flags)
}

func (c command) flags(s *session) (*pflag.FlagSet, action) {
	flags, run := c.ownFlags()
	flags.AddFlagSet(s.flags)
	if run == nil {
		flags.BoolVar(&s.askedVersion, "version", false, "print the version")
	}
	return flags, run
}

func (s *session) run(c command, run action, operands []string) error {
	ctx := context.Background()
	if !c.ownsSignals {
		var stop context.CancelFunc
		ctx, stop = signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
		defer stop()
		context.AfterFunc(ctx, stop) // A second signal kills.
	}
	err := run(ctx, s, operands)
	if closeErr := s.close(); err == nil {
		err = closeErr
	}
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		return errors.New("interrupted; what is left stays in the ledger for the next sweep")
	}
	return err
}

func pathName(path []command) string {
	names := make([]string, len(path))
	for i, c := range path {
		names[i] = c.name
	}
	return strings.Join(names, " ")
}

func noOperands(operands []string) error {
	if len(operands) > 0 {
		return usageError(fmt.Sprintf("%q is not expected here", operands[0]))
	}
	return nil
}
