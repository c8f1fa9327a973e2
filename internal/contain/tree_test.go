package contain

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/sdk"
)

func TestRemovingOneTreeLeavesItsNeighbour(t *testing.T) {
	inEachContainment(t, func(s *scene) {
		one := s.start("web", time.Minute, puppet("leave")...)
		orphan := s.next()
		<-one.Exited()
		s.start("web-1", time.Minute, puppet("sleep")...)
		neighbour := s.next()

		s.remove("web")
		s.wantGone(orphan)
		s.wantAlive(neighbour)
		if left := s.list(); len(left) != 1 || left[0].Name != "web-1" || left[0].State != sdk.Running {
			s.Errorf("listed %+v", left)
		}
		for _, ref := range []sdk.Ref{{Name: "web"}, {Name: "web-1", ID: one.record.ID}, {}} {
			ref.Kind = sdk.Sandbox
			if err := s.backend.RemoveByName(s.Context(), ref); !errors.Is(err, sdk.ErrGone) {
				s.Errorf("removing %+v: %v", ref, err)
			}
		}
		s.wantAlive(neighbour)
	})
}

func TestStatusOfTheFirstProcess(t *testing.T) {
	inEachContainment(t, func(s *scene) {
		tree := s.start("", 0, puppet("say", "hello\n", "")...)
		status, err := tree.Status()
		if line := s.line(); err != nil || ExitCode(status) != 3 || line != "hello" {
			s.Errorf("status %d, %v, output %q", ExitCode(status), err, line)
		}
	})
}

func TestFilterThatIsLeftBehindFinishes(t *testing.T) {
	inEachContainment(t, func(s *scene) {
		tree := s.start("", time.Minute, puppet("pipe", "last line")...)
		<-tree.Exited()
		rig.Check(s, tree.End(s.Context()))
		if line := s.line(); line != "last line" {
			s.Errorf("got %q", line)
		}
	})
}

func TestFailedStartLeavesNothing(t *testing.T) {
	inEachContainment(t, func(s *scene) {
		missing := filepath.Join(s.cacheDir, "missing.exe")
		_, err := Start(Spec{CacheDir: s.cacheDir}, Command{Path: missing, Args: []string{missing}})
		if StartFailureCode(err) != 127 || len(s.list()) > 0 {
			s.Errorf("got %v, and listed %v", err, s.list())
		}
	})
}

func TestDetachedProcessOutlivesTheTreeThatStartedIt(t *testing.T) {
	inEachContainment(t, func(s *scene) {
		tree := s.start("starter", time.Minute, puppet(append([]string{"detach"}, puppet("leave")...)...)...)
		detached := s.next()
		s.remove("starter")
		<-tree.Exited()
		s.wantAlive(detached)
	})
}

func TestCreatedTreeIsListedByLabelAndItsNameIsTaken(t *testing.T) {
	s := newScene(t)
	request := sdk.CreateRequest{Kind: sdk.Sandbox, Name: "../a;b", Labels: sdk.Labels{"k": "v"}}
	made, err := s.backend.(sdk.Creator).Create(t.Context(), request)
	rig.Check(t, err)
	defer s.remove(made.Name)
	if _, err := s.backend.(sdk.Creator).Create(t.Context(), request); err == nil {
		t.Error("a name was used twice")
	}
	for value, want := range map[string]int{"v": 1, "w": 0} {
		found, err := s.backend.List(t.Context(), sdk.Filter{Kind: sdk.Sandbox, Labels: sdk.Labels{"k": value}})
		if err != nil || len(found) != want || want == 1 && (found[0].Ref != made.Ref || found[0].State != sdk.Running) {
			t.Errorf("k=%s listed %+v, %v", value, found, err)
		}
	}
}

func (s *scene) exec(args ...string) (code int, stdout, stderr string) {
	s.Helper()
	var out, errOut bytes.Buffer
	code, err := s.backend.(sdk.Execer).Exec(s.Context(), sdk.ExecRequest{Command: args, Stdout: &out, Stderr: &errOut})
	rig.Check(s, err)
	return code, out.String(), errOut.String()
}

func TestExec(t *testing.T) {
	s := newScene(t)
	if code, stdout, stderr := s.exec(puppet("say", "out", "err")...); code != 3 || stdout != "out" || stderr != "err" {
		t.Errorf("got %d, %q, %q", code, stdout, stderr)
	}
	if code, _, stderr := s.exec("no-such-command"); code != 127 || !strings.Contains(stderr, "no-such-command") {
		t.Errorf("got %d, %q", code, stderr)
	}
}

func TestDamagedRecords(t *testing.T) {
	s := newScene(t)
	path := storeIn(s.cacheDir).path("torn")
	rig.Check(t, os.MkdirAll(filepath.Dir(path), 0o700))
	ref := sdk.Ref{Kind: sdk.Sandbox, Name: "torn"}

	foreignCgroup := `{"name":"torn","id":"` + strings.Repeat("a", 32) + `","cgroup":"/nowhere/system.slice"}` + "\n"
	for _, content := range []string{"junk\n", `{"name":"torn"}` + "\n", foreignCgroup} {
		rig.Check(t, os.WriteFile(path, []byte(content), 0o600))
		if err := s.backend.RemoveByName(t.Context(), ref); err == nil || !strings.Contains(err.Error(), "damaged") {
			t.Errorf("%q: %v", content, err)
		}
	}
	// A starter that was killed during its first write had started nothing.
	rig.Check(t, os.WriteFile(path, []byte(`{"name":"to`), 0o600))
	s.remove("torn")
	if _, err := os.Stat(path); err == nil {
		t.Error("the torn record stayed")
	}
}

func FuzzParseRecord(f *testing.F) {
	id := strings.Repeat("a", 32)
	f.Add([]byte(`{"id":"` + id + `","cgroup":"/c/reaper-tree-` + id + `"}` + "\n" + `{"empty":true}` + "\n{"))
	f.Fuzz(func(t *testing.T, data []byte) {
		r, err := parseRecord(data)
		if err == nil && r.Cgroup != "" && (len(r.ID) != 32 || filepath.Base(r.Cgroup) != cgroupPrefix+r.ID) {
			t.Errorf("accepted the cgroup %q for the tree %q", r.Cgroup, r.ID)
		}
	})
}

func TestMembersAreNamedWithoutTheirArguments(t *testing.T) {
	inEachContainment(t, func(s *scene) {
		s.start("tree", 0, puppet("sleep", "s3cret")...)
		want := []sdk.Ref{{Kind: "process", Name: filepath.Base(puppet()[0]), ID: strconv.Itoa(s.next().PID)}}
		if got, err := Members(s.cacheDir, "tree"); err != nil || !slices.Equal(got, want) {
			s.Errorf("got %v (%v), want %v", got, err, want)
		}
		s.remove("tree")
		if got, err := Members(s.cacheDir, "tree"); err != nil || len(got) > 0 {
			s.Errorf("a removed tree has %v: %v", got, err)
		}
	})
}

func TestARemovalNamesWhatItOrTheStarterHadToEnd(t *testing.T) {
	inEachContainment(t, func(s *scene) {
		ended := func(name string) []sdk.Ref {
			removal, err := s.backend.(sdk.Remover).Remove(s.Context(), sdk.RemoveRequest{Ref: sdk.Ref{Kind: sdk.Sandbox, Name: name}})
			rig.Check(s, err)
			return removal.Ended
		}
		for name, grace := range map[string]time.Duration{"termed": time.Minute, "killed": 0, "by the starter": time.Minute} {
			tree := s.start(name, grace, puppet("leave")...)
			want := []sdk.Ref{{Kind: "process", Name: filepath.Base(puppet()[0]), ID: strconv.Itoa(s.next().PID)}}
			if <-tree.Exited(); name == "by the starter" {
				rig.Check(s, tree.End(s.Context()))
			}
			if got := ended(name); !slices.Equal(got, want) {
				s.Errorf("%s: got %v, want %v", name, got, want)
			}
		}
		tree := s.start("filtered", time.Minute, puppet("pipe", "last line")...)
		<-tree.Exited()
		rig.Check(s, tree.End(s.Context()))
		if got := ended("filtered"); len(got) > 0 {
			s.Errorf("a filter that finished by itself gave %v", got)
		}
	})
}
