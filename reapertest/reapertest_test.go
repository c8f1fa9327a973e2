//go:build unix

package reapertest_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/moby/moby/client"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/internal/test/dockerrig"
	"github.com/reaper/reaper/internal/test/filebackend"
	"github.com/reaper/reaper/internal/test/pgrig"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/internal/test/world"
	"github.com/reaper/reaper/reapertest"
	"github.com/reaper/reaper/sdk"
)

// A copy of this binary plays a user's test. These variables say which, what it makes and how it ends.
const (
	playVariable   = "REAPER_TEST_PLAY"
	nameVariable   = "REAPER_TEST_NAME"
	endingVariable = "REAPER_TEST_ENDING"
)

var ownBackends = core.Options{Backends: map[string]sdk.Opener{"own": filebackend.Open}}

func TestMain(m *testing.M) {
	core.Init(ownBackends)
	if name := os.Getenv(playVariable); name != "" {
		if name == "package" {
			os.Exit(reapertest.Main(unawarePackage{}, "docker"))
		}
		plays := map[string]func(*testing.T){
			"container": withAContainerAndAChild, "two runs": withTwoRuns, "own engine": withAnEngineOfItsOwn, "one fails": withAFailureAndASuccess,
		}
		all := func(_, _ string) (bool, error) { return true, nil }
		testing.Main(all, []testing.InternalTest{{Name: "TestPlayed", F: plays[name]}}, nil, nil)
	}
	code := m.Run()
	dockerrig.CloseShared()
	os.Exit(code)
}

func end(t *testing.T) {
	rig.Check(t, os.WriteFile("ready", nil, 0o600))
	switch os.Getenv(endingVariable) {
	case "hang":
		time.Sleep(time.Hour)
	case "panic":
		go panic("off the test's goroutine, so that no cleanup runs")
		time.Sleep(time.Hour)
	}
}

func withAContainerAndAChild(t *testing.T) {
	name := os.Getenv(nameVariable)
	run := reapertest.Begin(t)
	_, err := run.Create(t.Context(), "docker", sdk.CreateRequest{Name: name, Image: dockerrig.Image})
	rig.Check(t, err)
	child := run.Command(context.Background(), "sh", "-c", "sleep 600 & exec sleep 600")
	child.Stdout, child.Stderr = os.Stdout, os.Stderr
	rig.Check(t, child.Start())
	end(t)
}

func withTwoRuns(t *testing.T) {
	files := filebackend.Folder(os.Getenv(filebackend.Variable))
	outer := reapertest.Begin(t, "files")
	_, err := files.Put(sdk.Resource{Ref: sdk.Ref{Name: "outer"}, Labels: outer.Labels()})
	rig.Check(t, err)
	t.Run("inner", func(t *testing.T) {
		_, err := reapertest.Begin(t).Create(t.Context(), "files", sdk.CreateRequest{Name: "inner"})
		rig.Check(t, err)
	})
	if files.Has("inner") || !files.Has("outer") {
		t.Error("the subtest did not take exactly its own")
	}
}

func withAnEngineOfItsOwn(t *testing.T) {
	engine, err := core.Open(t.Context(), ownBackends)
	rig.Check(t, err)
	own, err := engine.Begin(t.Context(), core.BeginOptions{})
	rig.Check(t, err)
	_, err = own.Create(t.Context(), "own", sdk.CreateRequest{Name: "own"})
	rig.Check(t, err)
	end(t)
}

func withAFailureAndASuccess(t *testing.T) {
	for _, name := range []string{"fails", "passes"} {
		t.Run(name, func(t *testing.T) {
			_, err := reapertest.Begin(t).Create(t.Context(), "files", sdk.CreateRequest{Name: name})
			if rig.Check(t, err); name == "fails" {
				t.Fail()
			}
		})
	}
}

// unawarePackage has tests whose client knows nothing of reaper, and cleans nothing up.
type unawarePackage struct{}

func (unawarePackage) Run() int {
	docker, err := client.New(client.WithHostFromEnv())
	if err == nil {
		_, err = docker.ContainerCreate(context.Background(), client.ContainerCreateOptions{Name: os.Getenv(nameVariable), Image: dockerrig.Image})
	}
	fmt.Println("created:", err)
	return 3
}

// bare returns a machine on which reaper is not installed.
func bare(t testing.TB) *world.World { return world.New(t).With("PATH=/usr/bin:/bin") }

func play(t *testing.T, w *world.World, test string, flags ...string) *exec.Cmd {
	self, err := os.Executable()
	rig.Check(t, err)
	return w.With(playVariable+"="+test).Command(self, flags...)
}

func TestNothingOutlivesATest(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, ending string
		signal       syscall.Signal
		wantCode     int
	}{
		{"that passes", "", 0, 0},
		{"that panics", "panic", 0, 2},
		{"that is interrupted", "hang", syscall.SIGINT, 130},
		{"that is killed", "hang", syscall.SIGKILL, 137},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			engine, name, bystander := dockerrig.Shared(t), dockerrig.Name("db"), dockerrig.Name("bystander")
			engine.Run(t, bystander, nil)
			w := bare(t).With("DOCKER_HOST="+engine.Host, nameVariable+"="+name, endingVariable+"="+c.ending)
			test := w.Start(play(t, w, "container"))
			test.Await("it holds its resources", func() bool { return w.Exists("ready") })
			if c.signal != 0 {
				test.Await("its child runs", func() bool { return len(w.Find("sleep 600")) > 0 })
				if !engine.HasContainer(t, name) {
					t.Error("a live test lacks its container")
				}
				test.SignalGroup(c.signal)
			}
			result := test.Wait()
			if result.Code != c.wantCode || c.wantCode == 0 && engine.HasContainer(t, name) {
				t.Errorf("got %+v, want status %d and no container", result, c.wantCode)
			}
			w.AwaitNothingLeft()
			if engine.HasContainer(t, name) || !engine.HasContainer(t, bystander) {
				t.Error("the container stayed, or the bystander went")
			}
		})
	}
}

func TestATimeoutLeavesNothingAndHoldsNoPipe(t *testing.T) {
	t.Parallel()
	engine := dockerrig.Shared(t)
	// A timeout that comes before the resources exist shows little, so it is raised until it does not.
	for timeout, ready := time.Second, false; !ready; timeout *= 2 {
		name := dockerrig.Name("db")
		w := bare(t).With("DOCKER_HOST="+engine.Host, nameVariable+"="+name, endingVariable+"=hang")
		// As `go test` does, this reads a pipe until all who hold it have gone.
		started := time.Now()
		output, _ := play(t, w, "container", fmt.Sprint("-test.timeout=", timeout)).CombinedOutput()
		if !strings.Contains(string(output), "panic: test timed out") || time.Since(started) > rig.Patience {
			t.Fatalf("the test did not time out, or its pipe was held open:\n%s", output)
		}
		if ready = w.Exists("ready"); !ready {
			w.AwaitNoProcess() // Cut short in Begin, it leaves a lock for the next sweep.
		} else if w.AwaitNothingLeft(); engine.HasContainer(t, name) {
			t.Error("the container is still there")
		}
	}
}

func TestEachTestHasItsOwnRunAndFailsIfItLeaks(t *testing.T) {
	t.Parallel()
	w := bare(t)
	files := w.Files("files")
	if result := w.Start(play(t, w, "two runs")).Wait(); result.Code != 0 || files.Has("outer") {
		t.Fatalf("got %+v, and the outer test's resource exists: %t", result, files.Has("outer"))
	}

	rig.Check(t, files.SetFaults(filebackend.Faults{Stuck: map[string]bool{"outer": true}}))
	result := w.Start(play(t, w, "two runs")).Wait()
	if result.Code != 1 || !strings.Contains(result.Stdout, `"outer" was not removed`) || len(w.LedgerFiles()) == 0 {
		t.Errorf("with a resource that is stuck, got %+v and the ledger %q", result, w.LedgerFiles())
	}

	rig.Check(t, os.Remove(filepath.Join(w.Plugins, "reaper-plugin-files")))
	if result := w.Start(play(t, w, "two runs")).Wait(); result.Code != 1 || !strings.Contains(result.Stdout, "reaper-plugin-files") {
		t.Errorf("with a plugin missing, got %+v", result)
	}
}

func TestTheImportLeavesAProgramItsOwnWatchdog(t *testing.T) {
	t.Parallel()
	w := bare(t).With(endingVariable + "=panic")
	files := w.Files("files")
	if result := w.Start(play(t, w, "own engine")).Wait(); !w.Exists("ready") {
		t.Fatalf("got %+v", result)
	}
	w.AwaitNothingLeft()
	if files.Has("own") {
		t.Error("the resource is still there")
	}
}

func TestMainCapturesForAWholePackage(t *testing.T) {
	t.Parallel()
	engine, name := dockerrig.Shared(t), dockerrig.Name("db")
	w := bare(t).With("DOCKER_HOST="+engine.Host, nameVariable+"="+name)
	if result := w.Start(play(t, w, "package")).Wait(); result.Code != 3 || result.Stdout != "created: <nil>\n" || engine.HasContainer(t, name) {
		t.Errorf("got %+v, and the container exists: %t", result, engine.HasContainer(t, name))
	}
	w.AwaitNothingLeft()
}

func TestOnlyAFailedTestIsKeptOnASharedLedgerToo(t *testing.T) {
	t.Parallel()
	w := bare(t).With("REAPER_KEEP_ON_FAILURE=1h", "REAPER_LEDGER="+pgrig.Shared(t).Ledger(t))
	files := w.Files("files")
	result := w.Start(play(t, w, "one fails")).Wait()
	if !strings.Contains(result.Stdout, "to end them now: reaper end ") || !files.Has("fails") || files.Has("passes") {
		t.Fatalf("got %+v; kept are the failure: %t, and the success: %t", result, files.Has("fails"), files.Has("passes"))
	}
	w.Reaper("end", "TestPlayed/fails")
	if w.AwaitNothingLeft(); files.Has("fails") {
		t.Error("it is still there")
	}
}

func BenchmarkBeginAndCleanUp(b *testing.B) {
	rig.PinEnv(b)
	for b.Loop() {
		test := &shortTest{TB: b}
		reapertest.Begin(test)
		test.cleanup()
	}
}

type shortTest struct {
	testing.TB
	cleanup func()
}

func (t *shortTest) Cleanup(step func()) { t.cleanup = step }
