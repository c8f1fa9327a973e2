//go:build linux

package bench

import (
	"bufio"
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/moby/moby/client"
	"golang.org/x/sync/errgroup"

	"github.com/reaper/reaper/internal/test/dockerrig"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/internal/test/world"
)

// contender gets ready to remove containers, and returns what sets it off.
type contender struct {
	name string
	arm  func(w *world.World, c *containers) (trigger func())
}

// containers are yet to be made. A contender may add to their labels, or have them made through its capture.
type containers struct {
	names   []string
	labels  map[string]string
	through *dockerrig.Engine
}

// BenchmarkKillToGone times from an owner's SIGKILL to the engine's last "destroy" event. Each
// round runs every contender, in a random order. REAPER_TEST_RYUK names Ryuk's executable. The owner
// "go" embeds this build's core, with either build's watchdog and plugin, and "run" is `reaper run`.
func BenchmarkKillToGone(b *testing.B) {
	dockerrig.NeedClients(b, "docker")
	engine := dockerrig.Shared(b)
	for _, size := range []int{1, 20, 100} {
		b.Run(strconv.Itoa(size), func(b *testing.B) {
			contenders := []contender{{"floor", floor(b, engine)}, {"one-by-one", oneByOne}}
			for _, build := range builds(b) {
				contenders = append(contenders, contender{build.name + ":go", build.embedded}, contender{build.name + ":run", build.wrapped(b)})
			}
			if path := os.Getenv("REAPER_TEST_RYUK"); path != "" {
				contenders = append(contenders, contender{"ryuk", ryuk(b, path, "10s")}, contender{"ryuk-1ms", ryuk(b, path, "1ms")})
			}
			times := map[string][]time.Duration{}
			for b.Loop() {
				for _, i := range rand.Perm(len(contenders)) {
					c := contenders[i]
					times[c.name] = append(times[c.name], race(b, engine, c, size))
				}
			}
			reportMedians(b, times)
			for name, all := range times {
				if strings.Contains(name, ":") {
					b.ReportMetric(medianMillis(all)/medianMillis(times["floor"]), name+"/floor")
				}
			}
		})
	}
}

func race(b *testing.B, engine *dockerrig.Engine, c contender, size int) time.Duration {
	w := world.New(b).With("DOCKER_HOST=" + engine.Host)
	batch := dockerrig.Name("batch")
	names := make([]string, size)
	for i := range names {
		names[i] = fmt.Sprint(batch, "-", i)
	}
	ctx, cancel := context.WithCancel(b.Context())
	defer cancel()
	events := engine.Client.Events(ctx, client.EventsListOptions{Filters: client.Filters{}.Add("event", "destroy").Add("label", "bench="+batch)})
	wanted := &containers{names: names, labels: map[string]string{"bench": batch}, through: engine}
	trigger := c.arm(w, wanted)
	for _, name := range names {
		wanted.through.Run(b, name, wanted.labels)
	}
	syscall.Sync() // Or the first to sync pays for the set-up.

	began := time.Now()
	go trigger()
	for range size {
		select {
		case <-events.Messages:
		case err := <-events.Err:
			b.Fatal(err)
		case <-time.After(rig.Patience):
			b.Fatalf("%s left containers", c.name)
		}
	}
	took := time.Since(began)
	// The watchdog's wait for creates in flight would only make the benchmark longer.
	w.KillWatchdogs()
	return took
}

func floor(b *testing.B, engine *dockerrig.Engine) func(*world.World, *containers) func() {
	return func(_ *world.World, c *containers) func() {
		return func() {
			var removing errgroup.Group
			removing.SetLimit(16)
			for _, name := range c.names {
				removing.Go(func() error {
					_, err := engine.Client.ContainerRemove(context.Background(), name, client.ContainerRemoveOptions{Force: true, RemoveVolumes: true})
					return err
				})
			}
			if err := removing.Wait(); err != nil {
				b.Error(err)
			}
		}
	}
}

func (v build) embedded(w *world.World, c *containers) func() {
	owner := startOwner(v.install(w).World, "docker", c.names...)
	return func() { owner.Signal(syscall.SIGKILL) }
}

func (v build) wrapped(b *testing.B) func(*world.World, *containers) func() {
	return func(w *world.World, c *containers) func() {
		wrapper, host := v.install(w).hold("DOCKER_HOST", "-b", "docker")
		captured, err := client.New(client.WithHost(host))
		rig.Check(b, err)
		b.Cleanup(func() { _ = captured.Close() })
		c.through = &dockerrig.Engine{Host: host, Client: captured}
		return func() { wrapper.Signal(syscall.SIGKILL) }
	}
}

// oneByOne is a shell that waits for a pipe to close, as rightsize's watchdog does.
func oneByOne(w *world.World, c *containers) func() {
	cmd := w.Command("sh", append([]string{"-c", `read -r _; for name; do docker rm -f "$name"; done`, "sh"}, c.names...)...)
	pipe, _ := cmd.StdinPipe() // It fails only on a started command.
	w.Start(cmd)
	return func() { pipe.Close() }
}

func ryuk(b *testing.B, path, reconnection string) func(*world.World, *containers) func() {
	return func(w *world.World, c *containers) func() {
		port, err := rig.FreePort()
		rig.Check(b, err)
		process := w.Start(w.With("RYUK_PORT="+port, "RYUK_RECONNECTION_TIMEOUT="+reconnection).Command(path))
		var session net.Conn
		process.Await("Ryuk listens", func() bool {
			session, err = net.Dial("tcp", "127.0.0.1:"+port)
			return err == nil
		})
		fmt.Fprintf(session, "label=bench%%3D%s\n", c.labels["bench"])
		if answer, _ := bufio.NewReader(session).ReadString('\n'); answer != "ACK\n" {
			b.Fatalf("Ryuk answered %q", answer)
		}
		return func() { session.Close() }
	}
}

// BenchmarkIdleWatchdog reports the proportional set size of a Go owner's watchdog.
func BenchmarkIdleWatchdog(b *testing.B) {
	for b.Loop() {
		w := world.New(b)
		w.Files("files")
		owner := startOwner(w, "files", "db")
		rollup, err := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", w.Find("watchdog")[0].PID))
		rig.Check(b, err)
		_, after, _ := strings.Cut(string(rollup), "\nPss:")
		kilobytes, err := strconv.ParseFloat(strings.Fields(after)[0], 64)
		rig.Check(b, err)
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(kilobytes/1000, "PSS-MB")
		owner.Kill()
		w.AwaitNothingLeft()
	}
}
