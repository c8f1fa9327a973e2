package docker_test

import (
	"fmt"
	"io"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/reaper/reaper/internal/test/dockerrig"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/sdk"
)

// sideBySide runs two measurements by turns, so that a busy machine slows both, and returns their medians.
func sideBySide(b *testing.B, direct, ours func() time.Duration) (directMedian, ourMedian time.Duration) {
	var first, second []time.Duration
	for b.Loop() {
		first, second = append(first, direct()), append(second, ours())
	}
	slices.Sort(first)
	slices.Sort(second)
	b.ReportMetric(0, "ns/op")
	return first[len(first)/2], second[len(second)/2]
}

func BenchmarkOpen(b *testing.B) {
	engine := dockerrig.Shared(b)
	for b.Loop() {
		open(b, engine, engine.Host)
	}
}

// compare times the same work through a client of the engine's and one of a capture endpoint's.
func compare(b *testing.B, c captured, work func(api *client.Client)) (direct, captured time.Duration) {
	engine := dockerrig.Shared(b)
	through, err := client.New(client.WithHost(c.Env["DOCKER_HOST"]))
	rig.Check(b, err)
	defer through.Close()
	timed := func(api *client.Client) func() time.Duration {
		return func() time.Duration {
			start := time.Now()
			work(api)
			return time.Since(start)
		}
	}
	return sideBySide(b, timed(engine.Client), timed(through))
}

// BenchmarkCaptureRequest times requests that make no hold: they are about the run's own container.
func BenchmarkCaptureRequest(b *testing.B) {
	engine := dockerrig.Shared(b)
	c := open(b, engine, engine.Host).capture(b)
	request := func(label string, send func(api *client.Client, target string) error) {
		for _, by := range []string{"id", "name"} {
			b.Run(label+"-by-"+by, func(b *testing.B) {
				var target string
				sent := 0
				direct, captured := compare(b, c, func(api *client.Client) {
					// An exec that never starts stays in its container's description, and slows each lookup.
					if sent%100 == 0 {
						target = dockerrig.Name("bench")
						if id := engine.Run(b, target, c.labels); by == "id" {
							target = id
						}
					}
					sent++
					rig.Check(b, send(api, target))
				})
				b.ReportMetric((captured-direct).Seconds()*1e3, "added-ms")
			})
		}
	}
	request("inspect", func(api *client.Client, target string) error {
		_, err := api.ContainerInspect(b.Context(), target, client.ContainerInspectOptions{})
		return err
	})
	request("start", func(api *client.Client, target string) error {
		_, err := api.ContainerStart(b.Context(), target, client.ContainerStartOptions{})
		return err
	})
	request("exec", func(api *client.Client, target string) error {
		_, err := api.ExecCreate(b.Context(), target, client.ExecCreateOptions{Cmd: []string{"true"}})
		return err
	})
}

// BenchmarkExamine times what a removal of containers with no lasting data must first do, in a new
// process. Strangers that are newer than the containers cost the most.
func BenchmarkExamine(b *testing.B) {
	const strangers = 200
	engine := dockerrig.New(b)
	addStrangers := func() {
		for range strangers {
			engine.Create(b, "", nil, container.HostConfig{})
		}
	}
	measure := func(label string, refs []sdk.Ref) {
		b.Run(fmt.Sprintf("%d/%s", len(refs), label), func(b *testing.B) {
			for b.Loop() {
				b.StopTimer()
				f := open(b, engine, engine.Host)
				b.StartTimer()
				_, err := f.backend.(sdk.Examiner).Examine(b.Context(), refs)
				rig.Check(b, err)
			}
		})
	}
	addStrangers()
	var refs []sdk.Ref
	for range 20 {
		refs = append(refs, sdk.Ref{Kind: sdk.Sandbox, ID: engine.Run(b, "", nil)})
	}
	measure("older-strangers", refs[19:])
	measure("older-strangers", refs)
	addStrangers()
	measure("newer-strangers-too", refs[19:])
	measure("newer-strangers-too", refs)
}

// BenchmarkCaptureStream moves 1 GB. The heap is that of the client and the endpoint together.
func BenchmarkCaptureStream(b *testing.B) {
	const size = 1 << 30
	engine := dockerrig.Shared(b)
	f, id := open(b, engine, engine.Host), engine.Run(b, dockerrig.Name("bench"), nil)
	if code, err := f.exec(b.Context(), id, io.Discard, io.Discard, fmt.Sprint("truncate -s ", size, " /tmp/big")); code != 0 || err != nil {
		b.Fatal(code, err)
	}
	stream := func(start func(api *client.Client) (io.Reader, io.Closer)) func(*testing.B) {
		return func(b *testing.B) {
			direct, captured := compare(b, f.capture(b), func(api *client.Client) {
				r, closer := start(api)
				defer closer.Close()
				// A buffer the size of the docker CLI's, which io.Discard would swap for a smaller one.
				if n, err := io.Copy(writerFunc(func() {}), struct{ io.Reader }{r}); err != nil || n < size {
					b.Fatal(n, err)
				}
			})
			var memory runtime.MemStats
			runtime.ReadMemStats(&memory)
			b.ReportMetric(size/direct.Seconds()/1e6, "direct-MB/s")
			b.ReportMetric(100*float64(direct)/float64(captured), "%-of-direct")
			b.ReportMetric(float64(memory.HeapSys)/1e6, "peak-heap-MB")
		}
	}
	b.Run("exec", stream(func(api *client.Client) (io.Reader, io.Closer) {
		exec, err := api.ExecCreate(b.Context(), id, client.ExecCreateOptions{Cmd: []string{"cat", "/tmp/big"}, AttachStdout: true})
		rig.Check(b, err)
		attached, err := api.ExecAttach(b.Context(), exec.ID, client.ExecAttachOptions{})
		rig.Check(b, err)
		return attached.Reader, attached.Conn
	}))
	b.Run("archive", stream(func(api *client.Client) (io.Reader, io.Closer) {
		copied, err := api.CopyFromContainer(b.Context(), id, client.CopyFromContainerOptions{SourcePath: "/tmp/big"})
		rig.Check(b, err)
		return copied.Content, copied.Content
	}))
}
