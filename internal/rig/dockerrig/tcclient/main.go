//go:build linux

// Command tcclient is a Testcontainers user that knows nothing of reaper and cleans nothing up.
//
// Usage: tcclient IMAGE NAME. It starts a container on a network of its own, and labels both
// tcclient=NAME.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/moby/moby/client"
	"github.com/testcontainers/testcontainers-go"
	"github.com/testcontainers/testcontainers-go/exec"
	"github.com/testcontainers/testcontainers-go/network"
)

func main() {
	if len(os.Args) != 3 || os.Getenv("DOCKER_HOST") == "" {
		log.Fatal("usage: DOCKER_HOST=ADDRESS tcclient IMAGE NAME")
	}
	if err := run(context.Background(), os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, image, name string) error {
	// If DOCKER_HOST were dead, Testcontainers would fall back to the user's own engine.
	probe, err := client.New(client.WithHostFromEnv())
	if err != nil {
		return err
	}
	if _, err := probe.Ping(ctx, client.PingOptions{}); err != nil {
		return err
	}

	labels := map[string]string{"tcclient": name}
	net, err := network.New(ctx, network.WithInternal(), network.WithLabels(labels))
	if err != nil {
		return err
	}
	container, err := testcontainers.Run(ctx, image, testcontainers.WithName(name), testcontainers.WithLabels(labels), network.WithNetwork(nil, net))
	if err != nil {
		return err
	}
	if err := container.CopyToContainer(ctx, []byte("hello from "+name), "/tmp/greeting", 0o644); err != nil {
		return err
	}
	code, output, err := container.Exec(ctx, []string{"cat", "/tmp/greeting"}, exec.Multiplexed())
	if err != nil {
		return err
	}
	if _, err := io.Copy(os.Stdout, output); err != nil || code == 0 {
		return err
	}
	return fmt.Errorf("cat exited with %d", code)
}
