// Command with-container is a tool that embeds reaper. It runs a command beside a container:
//
//	with-container redis:8 sh -c 'docker exec "$CONTAINER" redis-cli ping'
//
// The container and every process of the command go when the tool does, even by kill -9, on a
// machine where reaper is not installed.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/plugins/docker"
	"github.com/reaper/reaper/sdk"
)

var options = core.Options{Backends: map[string]sdk.Opener{"docker": docker.Open}}

func main() {
	core.Init(options) // In the copy of this program that is its watchdog, this never returns.
	if len(os.Args) < 3 {
		fmt.Fprintln(os.Stderr, "usage: with-container IMAGE COMMAND [ARG]...")
		os.Exit(2)
	}
	if err := withContainer(os.Args[1], os.Args[2:]); err != nil {
		fmt.Fprintln(os.Stderr, "with-container:", err)
		if exit, failed := errors.AsType[*core.ExitError](err); failed {
			os.Exit(exit.Code)
		}
		os.Exit(1)
	}
}

func withContainer(image string, command []string) (err error) {
	// Without this, Ctrl-C would still leave nothing: the watchdog would clean up after the exit.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	engine, err := core.Open(ctx, options)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, engine.Close(context.WithoutCancel(ctx))) }()
	run, err := engine.Begin(ctx, core.BeginOptions{})
	if err != nil {
		return err
	}
	container, err := run.Create(ctx, "docker", sdk.CreateRequest{Image: image})
	if err != nil {
		return err
	}
	cmd := run.Command(ctx, command[0], command[1:]...)
	cmd.Env = append(os.Environ(), "CONTAINER="+container.Name)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.Foreground = os.Stdin, os.Stdout, os.Stderr, true
	return cmd.Run()
}
