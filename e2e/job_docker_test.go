//go:build unix

package e2e

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/internal/test/dockerrig"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/internal/test/world"
)

// box is a BusyBox container for jobs, in a world with no watchdogs.
type box struct {
	*world.World
	engine *dockerrig.Engine
	name   string
	t      testing.TB
}

func newBox(t testing.TB) box {
	w, engine := dockerWorld(t)
	b := box{unwatched(w), engine, dockerrig.Name("box"), t}
	engine.Run(t, b.name, nil)
	return b
}

func (b box) flags(more ...string) []string {
	return append([]string{"-b", "docker", "--sandbox", b.name}, more...)
}

func (b box) start(script string, flags ...string) job {
	b.t.Helper()
	return startJob(b.t, b.World, script, b.flags(flags...)...)
}

// sh runs a script through the engine's own client.
func (b box) sh(script string) string {
	b.t.Helper()
	made, err := b.engine.Client.ExecCreate(b.t.Context(), b.name, client.ExecCreateOptions{Cmd: []string{"sh", "-c", script}, AttachStdout: true})
	rig.Check(b.t, err)
	stream, err := b.engine.Client.ExecAttach(b.t.Context(), made.ID, client.ExecAttachOptions{})
	rig.Check(b.t, err)
	defer stream.Close()
	var out strings.Builder
	_, err = stdcopy.StdCopy(&out, io.Discard, stream.Reader)
	rig.Check(b.t, err)
	return out.String()
}

func (b box) finish(j job) {
	b.t.Helper()
	b.sh(": >go")
	j.awaitState(core.JobFinished)
}

func (b box) expectExists(want bool) {
	b.t.Helper()
	expectContainers(b.t, b.engine, map[string]bool{b.name: want})
}

func (b box) halt() {
	_, err := b.engine.Client.ContainerStop(b.t.Context(), b.name, client.ContainerStopOptions{})
	rig.Check(b.t, err)
}

func TestJobsShareASandboxAndTheLastRemovesIt(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	adopter, guest := b.start(gated, "--adopt", "--id", hostileJobID), b.start("echo guest; exec sleep 120", "--id", "guest")
	b.name += "-renamed"
	_, err := b.engine.Client.ContainerRename(t.Context(), adopter.Sandbox, client.ContainerRenameOptions{NewName: b.name})
	rig.Check(t, err)
	for _, j := range []job{adopter, guest} {
		for _, keep := range []string{"--keep=false", "--keep"} {
			if result := b.Try("release", "-b", "docker", "--run", string(j.Run), keep, b.name); result.Code != 1 || !strings.Contains(result.Stderr, "not saved") {
				t.Errorf("a job's own release %s gave %+v", keep, result)
			}
		}
	}
	expectReport(t, report(t, b.World, 0, "sweep"), "kept job-producing", "kept job-producing")
	b.finish(adopter)
	expectReport(t, report(t, b.World, 0, "sweep"), "reaped job-finished", b.name+" spared handed-over", "kept job-producing")
	expectPruning(t, b.World, b.flags(), "deleted "+hostileJobID+" saved", "kept guest non-terminal")
	if left := b.sh("find / -xdev -name CANARY; ls /tmp/reaper-jobs"); left != "guest.err\nguest.ndjson\n" {
		t.Errorf("the sandbox holds %q", left)
	}
	expectReport(t, report(t, b.World, 0, "end", string(guest.Run)), "reaped ended", b.name+" removed")
	b.expectExists(false)
	adopter.expectSaved("finished 3", whole)
	adopter.expectLogs("trouble\n", "--stderr")
	guest.expectSaved("stopped 143", "guest\n")
	b.AwaitNothingLeft()
}

func TestJobPastItsTTLIsStoppedInASandboxThatStays(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	j := b.start(`trap 'echo last words; exit 9' TERM; echo early; sleep 777 & wait`, "--ttl", "5s")
	j.awaitState(core.JobExpired)
	expectReport(t, report(t, b.World, 0, "sweep"), "reaped job-expired", b.name+" spared borrowed")
	j.expectSaved("expired 9", "early\nlast words\n")
	if left := b.sh("ps -o args"); strings.Contains(left, "sleep 777") || !strings.Contains(left, "sleep 86400") {
		t.Errorf("the sandbox runs\n%s", left)
	}
}

func TestJobInheritsTheSandboxOfADeadCaller(t *testing.T) {
	t.Parallel()
	w, engine := dockerWorld(t)
	caller := begin(unwatched(w), "-b", "docker")
	b, network, labels := box{caller.World, engine, dockerrig.Name("box"), t}, dockerrig.Name("net"), map[string]string{"reaper.run": caller.id}
	engine.Network(t, network, labels)
	engine.Create(t, b.name, labels, container.HostConfig{NetworkMode: container.NetworkMode(network)})
	_, err := engine.Client.ContainerStart(t.Context(), b.name, client.ContainerStartOptions{})
	rig.Check(t, err)
	j := b.start(gated)

	caller.owner.Kill()
	expectReport(t, report(t, w, 0, "sweep"), "reaped owner-dead", b.name+" spared handed-over", network+" spared handed-over", "kept job-producing")
	w.Reaper("reconcile", "-b", "docker", "--label", "reaper.run="+caller.id, "--bound", w.Write("bound", "other\n"), "--grace", "0", "--allow-unmatched")
	b.finish(j)
	expectReport(t, report(t, w, 0, "sweep"), "reaped job-finished", b.name+" removed", network+" removed")
	if b.expectExists(false); engine.HasNetwork(t, network) {
		t.Error("the network is left")
	}
	j.expectSaved("finished 3", whole)
}

func TestJobThatCannotBeProbed(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	patient, hasty := b.start(gated), b.start(gated, "--adopt", "--ttl", "6s", "--lost-after", "1s")
	b.halt()
	hasty.awaitState(core.JobLost)
	expectReport(t, report(t, b.World, 0, "sweep"), "kept job-unknown", "reaped job-lost", b.name+" spared handed-over")
	hasty.expectSaved("lost", "")
	if got := b.Try("job", "logs", hasty.ID); got.Code != 1 || !strings.Contains(got.Stderr, "is lost") {
		t.Errorf("logs gave %+v", got)
	}

	before := fingerprint(t, b.Cache)
	expectReport(t, report(t, b.World, 0, "sweep"), "kept job-unknown")
	expectReport(t, report(t, b.World, 1, "end", string(patient.Run)), "incomplete job-unknown")
	if b.expectExists(true); fingerprint(t, b.Cache) != before {
		t.Error("a failed probe changed the cache folder")
	}
	expectReport(t, report(t, b.World, 0, "end", "--force", string(patient.Run)), "reaped job-lost", b.name+" removed")
	b.expectExists(false)
}

func TestJobWhoseSandboxVanishesIsLostAndSparesANamesake(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	j := b.start(gated, "--adopt")
	removed, err := b.engine.Client.ContainerInspect(t.Context(), b.name, client.ContainerInspectOptions{})
	rig.Check(t, err)
	_, err = b.engine.Client.ContainerRemove(t.Context(), b.name, client.ContainerRemoveOptions{Force: true})
	rig.Check(t, err)
	b.engine.Create(t, b.name, nil, container.HostConfig{})
	expectReport(t, report(t, b.World, 0, "sweep"), "reaped job-lost", removed.Container.ID+" already-gone")
	j.expectSaved("lost", "")
	b.expectExists(true)
}

// The sweep is killed as it makes each of its requests to the engine in turn.
func TestJobSurvivesFailedAndKilledSweeps(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	var victim atomic.Pointer[world.Process]
	var countdown atomic.Int32
	var refuse atomic.Bool
	b.World = b.With("DOCKER_HOST=" + frontOf(t, b.engine, func(r *http.Request) bool {
		isStep := r.Method == http.MethodDelete || strings.HasSuffix(r.URL.Path, "/exec")
		if isStep && countdown.Add(-1) == 0 {
			rig.Eventually(t, "the sweep is known", func() bool { return victim.Load() != nil })
			victim.Swap(nil).Kill()
			return false
		}
		return r.Method != http.MethodDelete || !refuse.Load()
	}))
	j := b.start(gated, "--adopt")
	b.finish(j)

	obstacle := b.Write(filepath.Join("cache", "reaper", "transcripts"), "not a folder")
	expectReport(t, report(t, b.World, 1, "sweep"), "incomplete job-unsaved")
	b.expectExists(true)
	rig.Check(t, os.Remove(obstacle))

	// Two probes, two reads, and the removal.
	for step := range int32(5) {
		countdown.Store(step + 1)
		sweep := b.Start(b.Command("reaper", "sweep"))
		if victim.Store(sweep); sweep.Wait().Code != 137 {
			t.Fatalf("the sweep outlived step %d: %+v", step, sweep.Output())
		}
		b.expectExists(true)
	}
	j.expectSaved("finished 3", whole)
	saved := fingerprint(t, j.transcripts()[0])

	refuse.Store(true)
	expectReport(t, report(t, b.World, 1, "sweep"), "incomplete job-finished", b.name+" failed")
	refuse.Store(false)
	expectReport(t, report(t, b.World, 0, "sweep"), "reaped job-finished", b.name+" removed")
	if b.expectExists(false); len(j.transcripts()) != 1 || fingerprint(t, j.transcripts()[0]) != saved {
		t.Errorf("the transcript was written again: %q", j.transcripts())
	}
}

func TestJobIsNotLostWhileItsBackendIsDown(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	var down atomic.Bool
	b.World = b.With("DOCKER_HOST=" + frontOf(t, b.engine, func(*http.Request) bool { return !down.Load() }))
	j := b.start(gated, "--adopt", "--ttl", "4s", "--lost-after", "1ms")
	b.finish(j)
	down.Store(true)
	rig.Eventually(t, "the job is overdue", func() bool { return b.Try("sweep").Code != 0 })
	expectReport(t, report(t, b.World, 1, "sweep"), "incomplete job-unknown")
	down.Store(false)
	expectReport(t, report(t, b.World, 0, "sweep"), "reaped job-finished", b.name+" removed")
	j.expectSaved("finished 3", whole)
}

// frontOf stands before the engine, and refuses the requests that admit does not.
func frontOf(t *testing.T, engine *dockerrig.Engine, admit func(*http.Request) bool) (host string) {
	return engine.Front(t, func(r *http.Request) int {
		if admit(r) {
			return 0
		}
		return http.StatusForbidden
	})
}

func TestJobIsSavedOnceByRacingSweeps(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	j := b.start("seq 500000; until [ -e go ]; do sleep 0.1; done", "--adopt")
	b.finish(j) // Any sooner, and the start-up sweep of `job start` could be the one to save it.
	want := b.sh("seq 500000")
	var sweeps []*world.Process
	for range 4 {
		sweeps = append(sweeps, b.Start(b.Command("reaper", "sweep")))
	}
	for _, sweep := range sweeps {
		if got := sweep.Wait(); got.Code != 0 || strings.Contains(got.Stdout, "lost") {
			t.Errorf("a sweep gave %+v", got)
		}
	}
	b.expectExists(false)
	receipts := world.Decode[map[string][]core.Receipt](t, b.Reaper("log", "--json"))["receipts"]
	recordings := slices.DeleteFunc(slices.Clone(receipts), func(r core.Receipt) bool { return r.Outcome != "recorded" })
	if len(recordings) != 1 || receipts[0] != recordings[0] || len(j.transcripts()) != 1 || b.Try("job", "logs", j.ID).Stdout != want {
		t.Errorf("want one whole transcript before any removal, got %q and %+v", j.transcripts(), receipts)
	}
}
