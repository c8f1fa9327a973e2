//go:build linux

package testcontainers

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/reaper/reaper/internal/test/rig"
)

// everything is a suite that makes each kind of thing, and what must become of those.
type everything struct {
	client      program
	steps       []string
	goes, stays []string
}

var suites = map[string]everything{
	"Go": {
		goClient, []string{"network:net", "volume:data", "image:built", "kept-image:kept", "reuse:reused"},
		// Go's reuse lasts only for a session.
		[]string{"network -net", "container -data", "volume -data", "container -built", "image -built", "container -kept", "container -reused"},
		[]string{"image -kept"},
	},
	"Node": {
		nodeClient, []string{"container:db", "network:net", "image:built", "reuse:reused", "opted-out:mine"},
		[]string{"container -db", "network -net", "image -built"},
		[]string{"container -reused", "container -mine"},
	},
}

func (u user) makeBystander() string {
	u.shell(`docker run -d --network none --name $NAME-plain $IMAGE`)
	return "container -plain"
}

func TestTheServiceRemovesWhatRyukWould(t *testing.T) {
	t.Parallel()
	for name, all := range suites {
		t.Run(name, func(t *testing.T) {
			u, _ := newUser(t).serve()
			stays := append(slices.Clip(all.stays), u.makeBystander())
			s := u.start(all.client, all.steps...)
			u.expect(slices.Concat(all.goes, stays)...)
			if runs := u.runs(); len(runs) != 1 || !strings.HasPrefix(runs[0].Name, "testcontainers-") || runs[0].OwnerPID != s.PID || runs[0].Folder != u.Dir {
				t.Errorf("want one named run that the suite owns, got %+v", runs)
			}
			// A listing fails if another test deletes an image meanwhile.
			if listed := u.shell("docker ps -a; until docker images; do :; done"); strings.Contains(listed, "ryuk") || strings.Contains(listed, "reaper_") {
				t.Errorf("the docker CLI sees a Ryuk:\n%s", listed)
			}
			s.Kill()
			u.awaitRuns(0)
			u.expect(stays...)
			if story := u.Reaper("log"); !strings.Contains(story, "testcontainers-") || !strings.Contains(story, u.name+"-built") {
				t.Errorf("the log:\n%s", story)
			}

			// What was left for reuse is found again, and a clean exit ends a session too.
			s = u.ownSession().start(all.client, "reuse:reused", "container:second")
			if result := s.exit(); result.Code != 0 {
				t.Fatalf("%+v", result)
			}
			u.awaitRuns(0)
			u.expect(stays...)
		})
	}
}

func TestTheWrapperRemovesWhatRyukWould(t *testing.T) {
	t.Parallel()
	for name, all := range suites {
		for setting, ending := range map[string]syscall.Signal{"": 0, "false": syscall.SIGKILL} {
			t.Run(name+"/TESTCONTAINERS_RYUK_DISABLED="+setting, func(t *testing.T) {
				u := newUser(t).with("TESTCONTAINERS_RYUK_DISABLED=" + setting)
				stays := append(slices.Clip(all.stays), u.makeBystander())
				s := u.startWrapped(all.client, nil, all.steps...)
				u.expect(slices.Concat(all.goes, stays)...)
				// As LocalStack does, through the real socket.
				for key, id := range u.sessionLabel() {
					u.shell(fmt.Sprintf("docker create --name $NAME-sibling -l %s=%s -l org.testcontainers.reap=true $IMAGE", key, id))
				}
				u.expect(slices.Concat(all.goes, stays, []string{"container -sibling"})...)
				if told := u.Reaper("run", "-b", "docker", "--", "printenv", "TESTCONTAINERS_RYUK_DISABLED"); (told == "false") != (setting == "false") {
					t.Errorf("the command is told %q", told)
				}
				if ending != 0 {
					s.Signal(ending)
				} else if result := s.exit(); result.Code != 0 || !strings.Contains(result.Stderr, "1 image") {
					t.Errorf("%+v", result)
				}
				u.AwaitNothingLeft()
				u.expect(stays...)
			})
		}
	}
}

// sessionLabel returns the label by which the user's containers are in a session.
func (u user) sessionLabel() map[string]string {
	for _, c := range u.engine.Containers(u.t) {
		for _, key := range []string{"org.testcontainers.sessionId", "org.testcontainers.session-id"} {
			if c.Labels[key] != "" && slices.ContainsFunc(c.Names, func(name string) bool { return strings.HasPrefix(name, "/"+u.name) }) {
				return map[string]string{key: c.Labels[key]}
			}
		}
	}
	u.t.Fatal("no container has a session")
	return nil
}

func TestWrappedRunsThatShareASessionShareItsResources(t *testing.T) {
	u := newUser(t)
	first, second := u.startWrapped(goClient, nil, "volume:first"), u.startWrapped(goClient, nil, "container:second")
	first.exit()
	u.expect("container -first", "volume -first", "container -second")
	second.exit()
	u.expect()
}

func TestOneOfTwoSuitesEnds(t *testing.T) {
	u, _ := newUser(t).serve()
	first, second := u.start(goClient, "volume:first"), u.ownSession().start(goClient, "volume:second", "terminated:")
	first.Kill()
	u.awaitRuns(1)
	u.expect("container -second", "volume -second")
	second.exit()
	u.awaitRuns(0)
	u.expect()
}

func TestNodeSuitesShareASessionAsUnderRyuk(t *testing.T) {
	u, _ := newUser(t).withCompose().serve()
	first := u.start(nodeClient, "container:db")
	// All that this one does itself is to send a filter.
	second := u.start(nodeClient, "compose:shop", "opted-out-compose:mine")
	mine := []string{"container -mine-web-1", "network -mine_default", "volume -mine_data"}
	first.Kill()
	u.awaitRuns(1)
	u.expect(append([]string{"container -db", "container -shop-web-1", "network -shop_default", "volume -shop_data"}, mine...)...)
	second.Kill()
	u.awaitRuns(0)
	u.expect(mine...)
}

func TestTheWrapperRemovesTheVolumesOfNodesComposeProject(t *testing.T) {
	u := newUser(t).withCompose()
	s := u.startWrapped(nodeClient, nil, "unnamed-compose")
	count := func() int {
		return len(strings.Fields(u.shell(`docker volume ls -q -f 'name=^testcontainers-.*_data$'`)))
	}
	if before, _, after := count(), s.exit(), count(); before != 1 || after != 0 {
		t.Errorf("the project had %d volumes, and has %d", before, after)
	}
}

func TestThePackagesOfOneGoTestShareASession(t *testing.T) {
	// The id is given. The client would derive it from the boot time, which in a container two processes can round differently.
	u, _ := newUser(t).serve()
	// -exec has the real `go` start a suite for each package, one after the other.
	u.Write("module/go.mod", "module suites\n")
	for _, name := range []string{"a", "b"} {
		u.Write("module/"+name+"/x_test.go", "package "+name+"\n")
	}
	starter := u.Write("starter", fmt.Sprintf(`#!/bin/sh
		case $PWD in
		*/a) exec %[1]s container:a;;
		*/b) exec %[1]s container:b <%[2]s/more >%[2]s/b;;
		esac`, goClient(u)[0], u.Dir))
	rig.Check(t, os.Chmod(starter, 0o700))
	rig.Check(t, syscall.Mkfifo(u.Dir+"/more", 0o600))
	more, err := os.OpenFile(u.Dir+"/more", os.O_RDWR, 0)
	rig.Check(t, err)
	defer more.Close()
	cache, err := exec.Command("go", "env", "GOCACHE").Output()
	rig.Check(t, err)
	line := confined("go", "-C", "module", "test", "-vet=off", "-count=1", "-p=1", "-exec", starter, "./...")
	goTest := u.Start(u.With("GOCACHE="+strings.TrimSpace(string(cache))).Command(line[0], line[1:]...))
	goTest.Await("the second package is under way", func() bool {
		printed, _ := os.ReadFile(u.Dir + "/b")
		return strings.Contains(string(printed), "ready")
	})
	u.awaitRuns(2)
	u.expect("container -a", "container -b")

	goTest.Kill() // The second package lives on.
	u.awaitRuns(1)
	u.expect("container -a", "container -b")
	more.Close()
	u.awaitRuns(0)
	u.expect()
}

func TestTheServiceLeavesAloneAClientThatHasTurnedRyukOff(t *testing.T) {
	u, _ := newUser(t).with("TESTCONTAINERS_RYUK_DISABLED=true").serve()
	suites := []suite{u.start(goClient, "container:go"), u.start(nodeClient, "container:node")}
	if runs := u.runs(); len(runs) > 0 {
		t.Errorf("runs: %+v", runs)
	}
	for _, s := range suites {
		s.exit()
	}
	u.Reaper("sweep")
	u.expect("container -go", "container -node")
}
