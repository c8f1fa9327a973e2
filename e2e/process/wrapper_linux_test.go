package process

import (
	"bytes"
	"crypto/rand"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/reaper/reaper/internal/test/filebackend"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/internal/test/world"
	"github.com/reaper/reaper/sdk"
)

func TestBytesAndFilesPassUnchanged(t *testing.T) {
	inEachContainment(t, func(t *testing.T, m machine) {
		input := make([]byte, 1<<20)
		_, _ = rand.Read(input)
		for _, flags := range [][]string{nil, {"--mode", "off"}, {"--done-pattern", "never ever"}} {
			cmd := m.wrapper(`tee copy; cat copy >&2; exit 42`, flags...)
			cmd.Stdin = bytes.NewReader(input)
			if got := m.Start(cmd).Wait(); got != (world.Result{Stdout: string(input), Stderr: string(input), Code: 42}) {
				t.Errorf("%q: status %d, with %d and %d bytes", flags, got.Code, len(got.Stdout), len(got.Stderr))
			}
		}
		for script, want := range map[string]string{
			`reaper run sh -c 'echo seventh >&7' 7>&1`:                                                  "seventh\n",
			`printf 'one\ntwo\n' | { reaper run sh -c 'read first'; cat; }`:                             "two\n",
			`reaper run --idle-timeout 1h sh -c 'for i in 1 2 3; do printf o; printf e >&2; done' 2>&1`: "oeoeoe",
			`{ { reaper run --idle-timeout 1h yes; echo $? >&3; } | head -n 1 >/dev/null; } 3>&1`:       "141\n",
			`trap '' HUP; reaper run sh -c 'kill -HUP $$; echo survived'`:                               "survived\n",
			`echo 'echo "$1"' >plain; chmod +x plain; PATH=.:$PATH reaper run plain --grace`:            "--grace\n",
			`reaper run -q --mode off sh -c 'sleep 120 & echo started' | cat`:                           "started\n",
		} {
			expectResult(t, m.start("sh", "-c", script).Wait(), world.Result{Stdout: want})
		}
		m.awaitNothingLeft()
	})
}

func TestExitStatuses(t *testing.T) {
	inEachContainment(t, func(t *testing.T, m machine) {
		m.Write("data", "echo ran")
		rig.Check(t, os.Chmod(m.Write("junk", "\x00\x01"), 0o755))
		rig.Check(t, os.Chmod(m.Write("orphaned", "#!/no/such/interpreter\n"), 0o755))
		for _, c := range []struct {
			args   string
			status int
			says   string
		}{
			{"no-such-command", 127, `cannot run "no-such-command"`},
			{"./missing", 127, "no such file"},
			{"./orphaned", 127, "no such file"},
			{"./data", 126, "permission denied"},
			{"./junk", 126, "exec format error"},
			{"/", 126, "is a directory"},
			{"--deadline 200ms sleep 120", 124, "deadline"},
			{"--deadline 1ns sleep 120", 124, "deadline"},
			{"--idle-timeout 100ms sleep 120", 124, "wrote nothing for 100ms"},
			{"-b nowhere echo ran", 125, "nowhere"},
			{"--run absent echo ran", 125, "absent"},
			{"", 2, "name the command"},
			{"--run= echo ran", 2, "--run is empty"},
			{"--run x --lease 1m echo ran", 2, "reaper begin"},
			{"--grace 5 echo ran", 2, "with its unit"},
			{"--capture volume echo ran", 2, "needs a backend"},
			{"-b docker --capture volumes echo ran", 2, "volume,image"},
			{"--owner-pid 0 echo ran", 2, "--owner-pid"},
			{"--kill-after 0 echo ran", 2, "--kill-after must be more than 0"},
			{"--spare [ echo ran", 2, "syntax error in pattern"},
			{"--spare= echo ran", 2, "a program's name"},
			{"--spare /usr/bin/tmux echo ran", 2, "without its folder"},
			{"--done-pattern ( echo ran", 2, "missing closing )"},
			{"--done-timeout 1s echo ran", 2, "needs --done-pattern"},
		} {
			got := m.start(m.program, strings.Fields("run "+c.args)...).Wait()
			if got.Code != c.status || got.Stdout != "" || !strings.Contains(got.Stderr, c.says) {
				t.Errorf("%s: got %+v, want %d and %q", c.args, got, c.status, c.says)
			}
			if left := traces(m.Cache, false); c.status != 124 && len(left) > 0 {
				t.Errorf("%s left %q", c.args, left)
			}
			m.awaitNothingLeft()
		}
		expectResult(t, m.start("sh", "-c", `PATH=$PATH:$PWD reaper run data 2>&1`).Wait(),
			world.Result{Stdout: "reaper: cannot run \"data\": permission denied\n", Code: 126})
		expectResult(t, m.wrap("kill -KILL $$").Wait(), world.Result{Code: 137})
		expectResult(t, m.wrap("echo PASS; exit 1", "--done-pattern", "PASS").Wait(), world.Result{Stdout: "PASS\n", Code: 1})
		hanging := m.wrap("echo PASS >&2; sleep 120", "--done-pattern", "^PASS$", "--done-timeout", "100ms")
		expectResult(t, hanging.Wait(), world.Result{Stderr: "PASS\n"})
	})
}

func TestSignalsReachTheCommand(t *testing.T) {
	inEachContainment(t, func(t *testing.T, m machine) {
		wrapper := m.wrap(`for s in HUP INT QUIT USR1 USR2 WINCH TERM; do trap "echo $s" $s; done; trap 'exit 5' ALRM
			sleep 120 & echo ready; while :; do wait; done`)
		want := "ready\n"
		for _, s := range []struct {
			name   string
			signal syscall.Signal
		}{
			{"HUP", syscall.SIGHUP}, {"INT", syscall.SIGINT}, {"QUIT", syscall.SIGQUIT}, {"USR1", syscall.SIGUSR1},
			{"USR2", syscall.SIGUSR2}, {"WINCH", syscall.SIGWINCH}, {"TERM", syscall.SIGTERM}, {"", syscall.SIGALRM},
		} {
			wrapper.Await("it has printed "+want, func() bool { return wrapper.Output().Stdout == want })
			wrapper.SignalGroup(s.signal)
			want += s.name + "\n"
		}
		expectResult(t, wrapper.Wait(), world.Result{Stdout: strings.TrimSuffix(want, "\n"), Code: 5})
	})
}

func putLabelled(t *testing.T, files filebackend.Folder, name, run string) {
	t.Helper()
	_, err := files.Put(sdk.Resource{Ref: sdk.Ref{Kind: sdk.Sandbox, Name: name}, Labels: sdk.Labels{sdk.LabelRun: run}})
	rig.Check(t, err)
}

func TestOnlyAnUndisturbedEndSkipsTheWaitForCreatesInFlight(t *testing.T) {
	t.Parallel()
	for script, settles := range map[string]bool{
		"true":          false,
		"exit 1":        false,
		"sleep 120 &":   true,
		"kill -TERM $$": true,
		`trap 'exit 0' TERM; kill -TERM $WRAPPER; while :; do sleep 0.01; done`: true,
	} {
		t.Run(script, func(t *testing.T) {
			t.Parallel()
			m := newMachine(t)
			rig.Check(t, m.Files("files").SetFaults(filebackend.Faults{Settle: time.Hour}))
			result := m.start("sh", "-c", `WRAPPER=$$ exec reaper run --quiet --mode sweep -b files sh -c "$0"`, script).Wait()
			if left := m.LedgerFiles(); len(left) > 0 != settles || result.Stderr != "" {
				t.Errorf("got %+v, and the ledger holds %q", result, left)
			}
		})
	}
}

func TestCommandThatObeysAnEndFromOutsideIsNotTakenForUndisturbed(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	rig.Check(t, m.Files("files").SetFaults(filebackend.Faults{Settle: time.Hour}))
	wrapper := m.wrap("trap 'exit 0' TERM; sleep 120 & printf $REAPER_RUN; wait", "--mode", "sweep", "-b", "files")
	wrapper.Await("it has printed its id", func() bool { return wrapper.Output().Stdout != "" })
	m.Reaper("end", wrapper.Output().Stdout)
	if result := wrapper.Wait(); len(m.LedgerFiles()) == 0 {
		t.Errorf("the run was forgotten before its backend had settled: %+v", result)
	}
}

func TestWatchdogRemovesWhatLandsAfterTheWrapperHasExited(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	files := m.Files("files")
	rig.Check(t, files.SetFaults(filebackend.Faults{Settle: 3 * time.Second}))
	result := m.wrap("printf $REAPER_RUN; kill -TERM $$", "-b", "files").Wait()
	putLabelled(t, files, "late", result.Stdout)
	putLabelled(t, files, "bystander", "")
	m.awaitNothingLeft()
	if files.Has("late") || !files.Has("bystander") {
		t.Errorf("late exists: %t; bystander exists: %t", files.Has("late"), files.Has("bystander"))
	}
}

func TestFailedCleanupTurnsOnlySuccessInto125(t *testing.T) {
	t.Parallel()
	for script, want := range map[string]int{"exit 0": 125, "exit 9": 9} {
		m := newMachine(t)
		files := m.Files("files")
		putLabelled(t, files, "db", "")
		rig.Check(t, files.SetFaults(filebackend.Faults{Stuck: map[string]bool{"db": true}}))
		result := m.wrap("reaper track -b files --adopt db; "+script, "--mode", "sweep").Wait()
		if result.Code != want || strings.Count(result.Stderr, "db") == 0 || len(m.LedgerFiles()) == 0 {
			t.Errorf("%s: got %+v, and the ledger holds %q", script, result, m.LedgerFiles())
		}
	}
}

func TestACommandCanEndItsOwnRun(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	files := m.Files("files")
	putLabelled(t, files, "db", "")
	putLabelled(t, files, "bystander", "")
	result := m.wrap("reaper track -b files db; sleep 120 & reaper end $REAPER_RUN; sleep 120", "--mode", "sweep").Wait()
	m.awaitNothingLeft()
	if result.Code == 0 || files.Has("db") || !files.Has("bystander") {
		t.Errorf("got %+v; db exists: %t; bystander exists: %t", result, files.Has("db"), files.Has("bystander"))
	}
}
