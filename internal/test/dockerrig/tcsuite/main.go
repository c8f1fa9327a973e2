//go:build linux

// Command tcsuite is a Testcontainers user that knows nothing of reaper and cleans nothing up.
//
// It takes steps as arguments, with $NAME in front of every name, and prints "ready". Then it takes more from
// its input, a line each, and exits when that ends.
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/moby/moby/client"
	"github.com/testcontainers/testcontainers-go"
	"github.com/testcontainers/testcontainers-go/exec"
	"github.com/testcontainers/testcontainers-go/network"
)

func main() {
	if err := checkEngine(); err != nil {
		log.Fatal(err)
	}
	for _, step := range os.Args[1:] {
		take(step)
	}
	fmt.Println("ready")
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		take(lines.Text())
		fmt.Println("did", lines.Text())
	}
}

// checkEngine fails where Testcontainers would fall back to the user's own engine.
func checkEngine() error {
	if os.Getenv("DOCKER_HOST") == "" {
		return errors.New("DOCKER_HOST is not set")
	}
	probe, err := client.New(client.WithHostFromEnv())
	if err == nil {
		_, err = probe.Ping(context.Background(), client.PingOptions{})
	}
	return err
}

func take(step string) {
	verb, word, _ := strings.Cut(step, ":")
	ctx, name, image := context.Background(), os.Getenv("NAME")+"-"+word, os.Getenv("IMAGE")
	var err error
	switch verb {
	case "container":
		_, err = testcontainers.Run(ctx, image, testcontainers.WithName(name))
	case "reuse":
		_, err = testcontainers.Run(ctx, image, testcontainers.WithReuseByName(name))
	case "terminated":
		var c testcontainers.Container
		if c, err = testcontainers.Run(ctx, image); err == nil {
			err = c.Terminate(ctx, testcontainers.StopTimeout(0))
		}
	case "network":
		_, err = newNetwork(ctx, name)
	case "greet":
		err = greet(ctx, name, image)
	case "volume":
		_, err = testcontainers.Run(ctx, image, testcontainers.WithName(name), testcontainers.WithMounts(testcontainers.VolumeMount(name, "/data")))
	case "image", "kept-image":
		err = build(ctx, name, image, verb == "kept-image")
	case "session":
		fmt.Println("session", testcontainers.SessionID())
	case "exit":
		status, _ := strconv.Atoi(word)
		os.Exit(status)
	default:
		log.Fatalf("no step %q", step)
	}
	if err != nil {
		log.Fatalf("%s: %v", step, err)
	}
}

// newNetwork puts the name in a label, since Testcontainers chooses the real one.
func newNetwork(ctx context.Context, name string) (*testcontainers.DockerNetwork, error) {
	return network.New(ctx, network.WithInternal(), network.WithLabels(map[string]string{"tcsuite": name}))
}

// greet has a container, on a network of its own, print a file that was copied into it.
func greet(ctx context.Context, name, image string) error {
	own, err := newNetwork(ctx, name)
	if err != nil {
		return err
	}
	container, err := testcontainers.Run(ctx, image, testcontainers.WithName(name), network.WithNetwork(nil, own))
	if err != nil {
		return err
	}
	if err := container.CopyToContainer(ctx, []byte("hello from "+name+"\n"), "/tmp/greeting", 0o644); err != nil {
		return err
	}
	_, output, err := container.Exec(ctx, []string{"cat", "/tmp/greeting"}, exec.Multiplexed())
	if err == nil {
		_, err = io.Copy(os.Stdout, output)
	}
	return err
}

func build(ctx context.Context, name, base string, keep bool) error {
	if err := os.MkdirAll(name, 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(name, "Dockerfile"), fmt.Appendf(nil, "FROM %s\nENV NAME=%s\n", base, name), 0o600); err != nil {
		return err
	}
	// A look in the cache fails if another test deletes an image with the same base meanwhile.
	noCache := func(options *client.ImageBuildOptions) { options.NoCache = true }
	_, err := testcontainers.Run(ctx, "", testcontainers.WithName(name),
		testcontainers.WithDockerfile(testcontainers.FromDockerfile{Context: name, Repo: name, Tag: "latest", KeepImage: keep, BuildOptionsModifier: noCache}))
	return err
}
