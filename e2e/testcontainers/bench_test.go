//go:build linux

package testcontainers

import (
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/moby/moby/client"

	"github.com/reaper/reaper/internal/test/dockerrig"
	"github.com/reaper/reaper/internal/test/rig"
)

// BenchmarkSession times a Go suite's first container, and its removal after a SIGKILL. With
// REAPER_TEST_RYUK, a static executable, the client also starts the real Ryuk in a container.
func BenchmarkSession(b *testing.B) {
	plain := newUser(b)
	goClient(plain) // Built before anything is timed.
	served, _ := plain.serve()
	contenders := map[string]func() suite{
		"nothing": func() suite {
			return plain.ownSession().with("TESTCONTAINERS_RYUK_DISABLED=true").start(goClient, "container:db")
		},
		"service": func() suite { return served.ownSession().start(goClient, "container:db") },
		"run":     func() suite { return plain.ownSession().startWrapped(goClient, nil, "container:db") },
	}
	if path := os.Getenv("REAPER_TEST_RYUK"); path != "" {
		enter := plain.installRyuk(path)
		contenders["ryuk"] = func() suite {
			return plain.ownSession().startLine(append(enter, confined(append(goClient(plain), "container:db")...)...))
		}
	}
	times := map[string][]time.Duration{}
	for b.Loop() {
		for name, start := range contenders {
			began := time.Now()
			s := start()
			times[name+"-first-ms"] = append(times[name+"-first-ms"], time.Since(began))
			events := plain.engine.Client.Events(b.Context(), client.EventsListOptions{Filters: client.Filters{}.Add("event", "destroy").Add("container", plain.name+"-db")})
			began = time.Now()
			if s.Signal(syscall.SIGKILL); name == "nothing" {
				_, err := plain.engine.Client.ContainerRemove(b.Context(), plain.name+"-db", client.ContainerRemoveOptions{Force: true})
				rig.Check(b, err)
			}
			select {
			case <-events.Messages:
			case <-time.After(rig.Patience):
				b.Fatalf("%s left the container", name)
			}
			times[name+"-gone-ms"] = append(times[name+"-gone-ms"], time.Since(began))
			plain.awaitRuns(0)
		}
	}
	b.ReportMetric(0, "ns/op")
	for unit, all := range times {
		slices.Sort(all)
		b.ReportMetric(float64(all[len(all)/2].Milliseconds()), unit)
	}
}

// installRyuk gives the engine Ryuk's image. It returns a command line's start for a client that can reach
// the engine's published ports.
func (u user) installRyuk(path string) (enter []string) {
	dockerrig.NeedClients(u.t, "nsenter")
	u.with("RYUK="+path, "DOCKER_BUILDKIT=0").shell(`mkdir ryuk; cp "$RYUK" ryuk/ryuk
		printf 'FROM %s\nCOPY ryuk /\nLABEL org.testcontainers.ryuk=true\nCMD ["/ryuk"]\n' $IMAGE >ryuk/Dockerfile
		docker build -t testcontainers/ryuk:0.14.0 ryuk
		docker network rm reaper_default; docker network create reaper_default`)
	return []string{"nsenter", "--net=" + u.engine.NetworkNamespace(u.t)}
}
