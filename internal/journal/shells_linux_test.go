package journal

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/reaper/reaper/internal/contain"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/sdk"
)

// system is this machine with only some tools on its PATH.
type system struct {
	sdk.Execer
	bin    string
	noProc bool
}

func (s system) Exec(ctx context.Context, req sdk.ExecRequest) (int, error) {
	req.Command = append([]string{"env", "PATH=" + s.bin}, req.Command...)
	for i, word := range req.Command {
		if word = strings.ReplaceAll(word, "job_grace='5'", "job_grace='3'"); s.noProc {
			word = strings.ReplaceAll(word, "'/proc'", "'/no-proc'")
		}
		req.Command[i] = word
	}
	return s.Execer.Exec(ctx, req)
}

// everywhere runs a test with each shell and set of tools.
func everywhere(t *testing.T, test func(*testing.T, job)) {
	t.Parallel()
	for _, name := range []string{"dash", "bash", "busybox", "dash without setsid", "bash without setsid or proc"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := rig.TempDir(t)
			host, _, err := contain.Open(t.Context(), sdk.OpenRequest{CacheDir: dir})
			rig.Check(t, err)
			s := system{host.(sdk.Execer), t.TempDir(), strings.HasSuffix(name, "proc")}
			shell := strings.Fields(name)[0]
			for tool := range strings.FieldsSeq("sh cat date dd env grep ls mkdir ps rm setsid sleep stat") {
				program := tool
				if tool == "sh" || shell == "busybox" {
					program = shell
				}
				path, err := exec.LookPath(program)
				if err != nil {
					rig.Missing(t, program+" is not on PATH")
				}
				if !strings.Contains(name, "without "+tool) {
					rig.Check(t, os.Symlink(path, filepath.Join(s.bin, tool)))
				}
			}
			j := job{Journal{Folder: Folder{Execer: s, Dir: filepath.Join(dir, "it's here")}, ID: hostileID, Nonce: rand.Text()}, t}
			t.Cleanup(func() { rig.Check(t, j.Stop(context.Background())) })
			test(t, j)
		})
	}
}

type job struct {
	Journal
	t *testing.T
}

func (j job) start(script string) {
	rig.Check(j.t, j.Start(j.t.Context(), Command{Args: sh(script)}))
}

func (j job) await(what string, done func(Tail) bool) (tail Tail) {
	j.t.Helper()
	rig.Eventually(j.t, what, func() bool {
		var err error
		tail, err = j.Probe(j.t.Context())
		rig.Check(j.t, err)
		return done(tail)
	})
	return tail
}

func (j job) read(stream Stream, tail Tail) string {
	var got strings.Builder
	_, err := j.Copy(j.t.Context(), &got, stream, 0, tail.Size(stream))
	rig.Check(j.t, err)
	return got.String()
}

func (j job) awaitEnd() (code int, stdout, stderr string) {
	j.t.Helper()
	tail := j.await("the job has finished", func(tail Tail) bool { return tail.Finished })
	return tail.ExitCode, j.read(Stdout, tail), j.read(Stderr, tail)
}

func isRunning(t *testing.T, pid string) bool {
	if _, err := strconv.Atoi(pid); err != nil {
		t.Fatalf("%q is no process id", pid)
	}
	stat, err := os.ReadFile("/proc/" + pid + "/stat")
	return err == nil && !strings.Contains(string(stat), ") Z ")
}

func TestReopeningItsStreamsLosesNothing(t *testing.T) {
	everywhere(t, func(t *testing.T, j job) {
		j.start(`echo 1; echo a >&2; echo 2 >/dev/stdout; echo b >/dev/stderr; exit 3`)
		if code, stdout, stderr := j.awaitEnd(); code != 3 || stdout != "1\n2\n" || stderr != "a\nb\n" {
			t.Errorf("got %d, %q and %q", code, stdout, stderr)
		}
		if err := j.Start(t.Context(), Command{Args: sh("echo again")}); !errors.Is(err, ErrRefused) {
			t.Errorf("a second start gave %v", err)
		}
		if _, stdout, stderr := j.awaitEnd(); stdout != "1\n2\n" || stderr != "a\nb\n" {
			t.Errorf("a second start left %q and %q", stdout, stderr)
		}
		for _, path := range []string{j.Dir, j.path(Stdout), j.path(Stderr)} {
			if info, err := os.Stat(path); err != nil || info.Mode().Perm()&0o077 != 0 {
				t.Errorf("%s is not private: %v, %v", path, info, err)
			}
		}
	})
}

func TestAMissingCommandIsAnExitCode(t *testing.T) {
	everywhere(t, func(t *testing.T, j job) {
		rig.Check(t, j.Start(t.Context(), Command{Args: []string{"--no-such-command"}}))
		if code, _, stderr := j.awaitEnd(); code != 127 || !strings.Contains(stderr, "--no-such-command") {
			t.Errorf("got %d and %q", code, stderr)
		}
	})
}

func TestACommandWithAnEqualsSignIsNoVariable(t *testing.T) {
	everywhere(t, func(t *testing.T, j job) {
		dir := filepath.Join(t.TempDir(), "task=12")
		rig.Check(t, os.Symlink(j.Execer.(system).bin, dir))
		rig.Check(t, j.Start(t.Context(), Command{Args: []string{filepath.Join(dir, "sh"), "-c", `echo "${REAPER_JOB#*-}"; exit 3`}}))
		if code, stdout, _ := j.awaitEnd(); code != 3 || stdout != "worker\n" {
			t.Errorf("got %d and %.40q", code, stdout)
		}
	})
}

func TestAGracePeriodTakesFewSurveys(t *testing.T) {
	t.Parallel()
	const count = `slept=0 surveys=0
		sleep() { case $1 in 0.1) slept=$((slept + 1)) ;; *) slept=$((slept + $1 * 10)) ;; esac; }
		never() { surveys=$((surveys + 1)); false; }
		await 5 never || echo "$surveys surveys in $slept tenths"`
	if got, err := exec.Command("sh", "-c", script("processes")+count).Output(); string(got) != "15 surveys in 50 tenths\n" {
		t.Errorf("got %q and %v", got, err)
	}
}

func TestACommandMaySignalItsOwnGroup(t *testing.T) {
	everywhere(t, func(t *testing.T, j job) {
		j.start(`trap 'echo caught; exit 4' TERM; kill 0; sleep 60`)
		if code, stdout, _ := j.awaitEnd(); code != 4 || stdout != "caught\n" {
			t.Errorf("got %d and %q", code, stdout)
		}
	})
}

func TestWhatACommandLeavesRunningEndsBeforeTheSentinel(t *testing.T) {
	everywhere(t, func(t *testing.T, j job) {
		j.start(`(while :; do echo noise >&2; sleep 0.05; done) & echo $!`)
		if code, pid, _ := j.awaitEnd(); code != 0 || isRunning(t, strings.TrimSpace(pid)) {
			t.Errorf("the job ended with %d, and process %s may run on", code, pid)
		}
	})
}

func TestStopEndsTheWholeJobAndNothingElse(t *testing.T) {
	everywhere(t, func(t *testing.T, j job) {
		neighbour := j
		neighbour.ID, neighbour.Nonce = "neighbour", rand.Text()
		t.Cleanup(func() { rig.Check(t, neighbour.Stop(context.Background())) })
		neighbour.start(`echo $$; exec sleep 120`)
		script := `trap 'echo last words; exit 9' TERM; sh -c 'trap "" TERM; echo $$ >&2; exec sleep 120' &`
		count := 1
		if _, err := os.Stat(filepath.Join(j.Execer.(system).bin, "setsid")); err == nil {
			script, count = script+` setsid sh -c 'echo $$ >&2; exec sleep 120' & env -i "PATH=$PATH" sh -c 'echo $$ >&2; exec sleep 120' &`, 3
		}
		j.start(script + ` wait`)
		var pids []string
		j.await("its processes have started", func(tail Tail) bool {
			pids = strings.Fields(j.read(Stderr, tail))
			return len(pids) == count
		})
		bystander := neighbour.read(Stdout, neighbour.await("the neighbour has started", func(tail Tail) bool { return tail.Stdout > 0 }))

		rig.Check(t, j.Stop(t.Context()))
		if slices.ContainsFunc(pids, func(pid string) bool { return isRunning(t, pid) }) || !isRunning(t, strings.TrimSpace(bystander)) {
			t.Errorf("one of %q runs on, or the neighbour %s does not", pids, bystander)
		}
		if code, stdout, _ := j.awaitEnd(); code != 9 || stdout != "last words\n" {
			t.Errorf("got %d and %q", code, stdout)
		}
	})
}
