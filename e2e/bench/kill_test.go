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

	"github.com/reaper/reaper/internal/rig"
	"github.com/reaper/reaper/internal/rig/dockerrig"
	"github.com/reaper/reaper/internal/rig/world"
)

// contender gets ready to remove containers, all labelled bench=batch, and returns what sets it off.
type contender struct {
	name string
	arm  func(w *world.World, batch string, names []string) (trigger func())
}

// BenchmarkKillToGone times from an owner's SIGKILL to the engine's last "destroy" event. Each
// round runs every contender, in a random order. REAPER_TEST_RYUK names Ryuk's executable.
func BenchmarkKillToGone(b *testing.B) {
	dockerrig.NeedClients(b, "docker")
	engine := dockerrig.Shared(b)
	for _, size := range []int{1, 20, 100} {
		b.Run(strconv.Itoa(size), func(b *testing.B) {
			contenders := []contender{{"floor", floor(b, engine)}, {"reaper", reaper}, {"one-by-one", oneByOne}}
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
			b.ReportMetric(0, "ns/op")
			for name, all := range times {
				b.ReportMetric(medianMillis(all), name+"-ms")
			}
			b.ReportMetric(medianMillis(times["reaper"])/medianMillis(times["floor"]), "reaper/floor")
		})
	}
}

func race(b *testing.B, engine *dockerrig.Engine, c contender, size int) time.Duration {
	w := world.New(b, "docker").With("DOCKER_HOST=" + engine.Host)
	batch := dockerrig.Name("batch")
	names := make([]string, size)
	for i := range names {
		names[i] = fmt.Sprint(batch, "-", i)
	}
	ctx, cancel := context.WithCancel(b.Context())
	defer cancel()
	events := engine.Client.Events(ctx, client.EventsListOptions{Filters: client.Filters{}.Add("event", "destroy").Add("label", "bench="+batch)})
	trigger := c.arm(w, batch, names)
	for _, name := range names {
		engine.Run(b, name, map[string]string{"bench": batch})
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
	w.AwaitNothingLeft()
	return took
}

func floor(b *testing.B, engine *dockerrig.Engine) func(*world.World, string, []string) func() {
	return func(_ *world.World, _ string, names []string) func() {
		return func() {
			var removing errgroup.Group
			removing.SetLimit(16)
			for _, name := range names {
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

func reaper(w *world.World, _ string, names []string) func() {
	owner := startOwner(w, "docker", names...)
	return func() { owner.Signal(syscall.SIGKILL) }
}

// oneByOne is a shell that waits for a pipe to close, as rightsize's watchdog does.
func oneByOne(w *world.World, _ string, names []string) func() {
	cmd := w.Command("sh", append([]string{"-c", `read -r _; for name; do docker rm -f "$name"; done`, "sh"}, names...)...)
	pipe, _ := cmd.StdinPipe() // It fails only on a started command.
	w.Start(cmd)
	return func() { pipe.Close() }
}

func ryuk(b *testing.B, path, reconnection string) func(*world.World, string, []string) func() {
	return func(w *world.World, batch string, _ []string) func() {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		rig.Check(b, err)
		address := listener.Addr().(*net.TCPAddr)
		listener.Close()
		process := w.Start(w.With(fmt.Sprint("RYUK_PORT=", address.Port), "RYUK_RECONNECTION_TIMEOUT="+reconnection).Command(path))
		var session net.Conn
		process.Await("Ryuk listens", func() bool {
			session, err = net.Dial("tcp", address.String())
			return err == nil
		})
		fmt.Fprintf(session, "label=bench%%3D%s\n", batch)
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
