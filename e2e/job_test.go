//go:build unix

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/internal/test/world"
	"github.com/reaper/reaper/sdk"
)

const (
	hostileJobID = "a;touch CANARY;b c/d$(x)"
	// gated writes a line, waits for a file called go, and ends with no newline.
	gated = `echo early; echo trouble >&2; until [ -e go ]; do sleep 0.1; done; printf 'late\000\377'; exit 3`
	whole = "early\nlate\x00\xff"
)

// job is a started job, and the world from which it is looked at.
type job struct {
	*world.World
	core.JobStatus
	t testing.TB
}

// startJob waits for the script's first output. Without flags, the job runs on the host.
func startJob(t testing.TB, w *world.World, script string, flags ...string) job {
	t.Helper()
	if !slices.Contains(flags, "-b") {
		flags = append(flags, "-b", "process")
	}
	args := slices.Concat([]string{"job", "start", "--json", "--ttl", "1h"}, flags, []string{"--", "sh", "-c", script})
	j := job{w, world.Decode[core.JobStatus](t, w.Reaper(args...)), t}
	j.await("it has written", func(s core.JobStatus) bool { return s.StdoutBytes > 0 })
	return j
}

func (j job) status() core.JobStatus {
	j.t.Helper()
	jobs := world.Decode[map[string][]core.JobStatus](j.t, j.Reaper("job", "ls", "--json"))["jobs"]
	jobs = slices.DeleteFunc(jobs, func(s core.JobStatus) bool { return s.Run != j.Run })
	if len(jobs) != 1 {
		j.t.Fatalf("job %q is listed as %+v", j.ID, jobs)
	}
	return jobs[0]
}

func (j job) await(what string, done func(core.JobStatus) bool) {
	j.t.Helper()
	rig.Eventually(j.t, what, func() bool { return done(j.status()) })
}

func (j job) awaitState(state core.JobState) {
	j.t.Helper()
	j.await("it is "+string(state), func(s core.JobStatus) bool { return s.State == state })
}

// expectSaved takes a summary such as "finished 3".
func (j job) expectSaved(summary, stdout string) {
	j.t.Helper()
	s := j.status()
	got := string(s.State)
	if s.ExitCode != nil {
		got += fmt.Sprint(" ", *s.ExitCode)
	}
	if got != summary || s.Saved.IsZero() {
		j.t.Errorf("the job is %s (%+v), want it saved as %s", got, s, summary)
	}
	if s.State != core.JobLost {
		j.expectLogs(stdout)
	}
}

func (j job) expectLogs(want string, flags ...string) {
	j.t.Helper()
	if got := j.Try(append([]string{"job", "logs", j.ID}, flags...)...); got != (world.Result{Stdout: want}) {
		j.t.Errorf("logs %q gave %#v, want %q", flags, got, want)
	}
}

func (j job) transcripts() []string {
	paths, _ := filepath.Glob(filepath.Join(j.Cache, "reaper", "transcripts", "*"))
	return paths
}

// expectPruning takes lines such as "deleted a saved", in order.
func expectPruning(t *testing.T, w *world.World, flags []string, want ...string) {
	t.Helper()
	p := world.Decode[core.Pruning](t, w.Reaper(append([]string{"job", "prune", "--json"}, flags...)...))
	var got []string
	for _, e := range p.Deleted {
		got = append(got, fmt.Sprint("deleted ", e.ID, " ", e.Reason))
	}
	for _, e := range p.Kept {
		got = append(got, fmt.Sprint("kept ", e.ID, " ", e.Reason))
	}
	if !slices.Equal(got, want) || p.AgeGate != "listed" {
		t.Fatalf("pruning gave %q, want %q\n%+v", got, want, p)
	}
}

// fingerprint changes with any write under a folder.
func fingerprint(t *testing.T, dir string) string {
	var all strings.Builder
	rig.Check(t, filepath.Walk(dir, func(path string, info os.FileInfo, err error) error {
		if err == nil {
			fmt.Fprintln(&all, path, info.Size(), info.ModTime().UnixNano())
		}
		return err
	}))
	return all.String()
}

func TestJobOnTheHostFromStartToPrune(t *testing.T) {
	t.Parallel()
	w := unwatched(world.New(t, "process"))
	j := startJob(t, w, gated, "--id", hostileJobID)
	follower := w.Start(w.Command("reaper", "job", "logs", "-f", j.ID))
	follower.Await("it has the first line", func() bool { return follower.Output().Stdout == "early\n" })
	j.await("it has complained", func(s core.JobStatus) bool { return s.StderrBytes > 0 })

	before := fingerprint(t, w.Cache)
	expectReport(t, report(t, w, 0, "sweep"), "kept job-producing")
	if after := fingerprint(t, w.Cache); after != before {
		t.Errorf("a sweep changed\n%s\ninto\n%s", before, after)
	}
	j.expectLogs("trouble\n", "--stderr")
	j.expectLogs("ly\n", "--from", "3")
	host := []string{"-b", "process", "--orphan-ttl", "0"}
	expectPruning(t, w, host, "kept "+j.ID+" non-terminal")

	w.Write("go", "")
	if got := follower.Wait(); got != (world.Result{Stdout: whole}) {
		t.Errorf("following gave %#v", got)
	}
	before = fingerprint(t, w.Cache)
	expectReport(t, report(t, w, 0, "sweep", "--dry-run"), "reaped job-finished")
	if fingerprint(t, w.Cache) != before {
		t.Error("a dry run wrote")
	}
	expectReport(t, report(t, w, 0, "sweep"), "reaped job-finished")
	expectPruning(t, w, host, "deleted "+j.ID+" saved")
	expectPruning(t, w, host)
	j.expectSaved("finished 3", whole)
	j.expectLogs("trouble\n", "--stderr", "-f")
	j.expectLogs(whole[3:], "--from", "3")
	j.expectLogs("", "--from", "999")
	if w.Exists("CANARY") {
		t.Error("the id was run as a command")
	}
	w.AwaitNothingLeft()
}

func TestJobOutlivesItsCallerAndOwnsItsChildren(t *testing.T) {
	t.Parallel()
	w := world.New(t, "process")
	files := w.Files("files")
	script := `reaper track -b files box; env | grep -c RUNNER_TRACKING_ID; exec reaper run -- sh -c 'echo "$0"; exec sleep 120' child`
	w.With("RUNNER_TRACKING_ID=1").Reaper("run", "--", "reaper", "job", "start", "-b", "process", "--id", "j", "--ttl", "1h", "--", "sh", "-c", script)
	j := job{w, world.Decode[map[string][]core.JobStatus](t, w.Reaper("job", "ls", "--json"))["jobs"][0], t}
	j.await("its child has started", func(s core.JobStatus) bool { return s.StdoutBytes == int64(len("0\nchild\n")) })
	_, err := files.Put(sdk.Resource{Ref: sdk.Ref{Name: "box"}})
	rig.Check(t, err)

	w.Reaper("end", string(j.Run))
	if j.expectSaved("stopped 143", "0\nchild\n"); files.Has("box") {
		t.Error("what the job tracked is left")
	}
	w.AwaitNothingLeft()
}

func TestJobWatchdogSavesWithNoSweep(t *testing.T) {
	t.Parallel()
	w := world.New(t, "process")
	expiring, finishing := startJob(t, w, gated, "--ttl", "4s"), startJob(t, w, "echo done")
	w.AwaitNothingLeft()
	expiring.expectSaved("expired 143", "early\n")
	finishing.expectSaved("finished 0", "done\n")
}

func TestJobIsSavedByThePruneThatFindsItFinished(t *testing.T) {
	t.Parallel()
	w := unwatched(world.New(t, "process"))
	dir := []string{"-b", "process", "--dir", "."}
	w.Write("mine.ndjson", "not a journal")
	first := startJob(t, w, "echo first", append(dir, "--id", "nightly")...)
	first.awaitState(core.JobFinished)
	expectPruning(t, w, dir, "deleted nightly saved")
	first.expectSaved("finished 0", "first\n")

	// The id is free again, and another cache folder's job takes it.
	other := startJob(t, w.With("REAPER_CACHE_DIR="+filepath.Join(w.Dir, "other")), "echo other", append(dir, "--id", "nightly")...)
	other.awaitState(core.JobFinished)
	expectPruning(t, w, dir, "kept nightly orphan-too-recent")
	expectPruning(t, w, append(dir, "--orphan-ttl", "0"), "deleted nightly orphan")

	startJob(t, w, "echo second", "--id", "nightly").expectLogs("second\n")
	first.ID = string(first.Run)
	if first.expectLogs("first\n"); !w.Exists("mine.ndjson") {
		t.Error("a file beside the journals was pruned")
	}
}

func TestJobTranscriptGoesAfterItsRetention(t *testing.T) {
	t.Parallel()
	w := unwatched(world.New(t, "process"))
	kept, brief := startJob(t, w, gated), startJob(t, w, gated, "--retain", "1ms")
	w.Write("go", "")
	rig.Eventually(t, "both are reaped", func() bool { return len(report(t, w, 0, "sweep").Runs) == 0 })
	kept.expectSaved("finished 3", whole)
	journals, _ := filepath.Glob(filepath.Join(w.Cache, "reaper", "journals", "*.ndjson"))
	if got := w.Try("job", "logs", brief.ID); got.Code != 1 || len(kept.transcripts()) != 1 || len(journals) != 1 {
		t.Errorf("logs gave %+v, and %q and %q are left", got, kept.transcripts(), journals)
	}
}

func TestJobRefusesBadCalls(t *testing.T) {
	t.Parallel()
	w := unwatched(world.New(t, "process"))
	w.Files("files")
	startJob(t, w, gated, "--id", "taken")
	file, before := w.Write("file", ""), w.LedgerFiles()
	start := "start -b process --ttl 1h "
	for args, want := range map[string]string{
		"start -b process true":                              "2 --ttl",
		"start --ttl 1h true":                                "2 one backend",
		"start -b files --ttl 1h true":                       "2 cannot run commands",
		start:                                                "2 needs a command",
		start + "--adopt true":                               "2 name the sandbox",
		start + "--id= true":                                 "2 --id is empty",
		start + "--mode off true":                            "2 needs the ledger",
		start + "--sandbox nowhere true":                     "1 no sandbox",
		start + "--id taken true":                            "1 is taken",
		start + "--dir " + file + " true":                    "1 cannot start the job",
		start + "--id " + strings.Repeat("a", 249) + " true": "2 at most 248 bytes",
		"logs nothing":                                       "1 job ls",
		"logs taken --from -1":                               "2 --from",
		"prune":                                              "2 one backend",
	} {
		code, message, _ := strings.Cut(want, " ")
		if got := w.Try(strings.Fields("job " + args)...); fmt.Sprint(got.Code) != code || !strings.Contains(got.Stderr, message) || got.Stdout != "" {
			t.Errorf("job %s gave %+v, want %s", args, got, want)
		}
	}
	if after := w.LedgerFiles(); !slices.Equal(after, before) {
		t.Errorf("the ledger went from %q to %q", before, after)
	}
}
