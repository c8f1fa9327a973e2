//go:build linux

package testcontainers

import (
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/reaper/reaper/internal/test/dockerrig"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/internal/test/world"
)

// makeProject makes what Compose would, in all four kinds.
func (u user) makeProject(word string) []string {
	u.with("DOCKER_HOST="+u.engine.Host, "DOCKER_BUILDKIT=0", "P="+u.name+"-"+word).shell(`label=--label=com.docker.compose.project=$P
		echo FROM $IMAGE | docker build --no-cache $label -t $P -
		docker network create --internal $label $P; docker volume create $label $P
		docker create $label --name $P --network $P -v $P:/data $P`)
	return []string{"container -" + word, "network -" + word, "volume -" + word, "image -" + word}
}

// leaveAll has a replayed client make and name all that it can, and die. It returns what must stay.
func (u user) leaveAll(language string) (stays []string) {
	stays = append(u.makeProject("theirs"), "container -mine")
	goes := append(u.makeProject("shop"), "container -db", "network -net", "volume -data")
	s := u.start(replayed(language), "container:db", "network:net", "volume:data", "opted-out:mine", "project:shop")
	u.expect(slices.Concat(goes, stays)...)
	s.Kill()
	return stays
}

var languages = []string{"java", "python", "dotnet"}

func TestReplayedClientsGetTheStandIn(t *testing.T) {
	t.Parallel()
	for _, language := range languages {
		t.Run(language, func(t *testing.T) {
			u, _ := newUser(t).serve()
			stays := u.leaveAll(language)
			u.awaitRuns(0)
			u.expect(stays...)
		})
	}
}

// startRyuk starts the real one on a port of this machine.
func (u user) startRyuk(path, reconnection string) (ryuk *world.Process, port string) {
	port, err := rig.FreePort()
	rig.Check(u.t, err)
	ryuk = u.Start(u.With("RYUK_PORT="+port, "RYUK_RECONNECTION_TIMEOUT="+reconnection, "RYUK_RETRY_OFFSET=0s").Command(path))
	ryuk.Await("Ryuk listens", func() bool { return strings.Contains(ryuk.Output().Stdout, "Started") })
	return ryuk, port
}

// The same calls as above must leave the same.
func TestTheRealRyukLeavesTheSameSurvivors(t *testing.T) {
	path := os.Getenv("REAPER_TEST_RYUK")
	if path == "" {
		t.Skip("REAPER_TEST_RYUK names no executable of Ryuk, which no registry has")
	}
	for _, language := range languages {
		t.Run(language, func(t *testing.T) {
			u := newUser(t)
			ryuk, port := u.startRyuk(path, "1ms")
			stays := u.with(portVariable + "=" + port).leaveAll(language)
			ryuk.Wait()
			u.expect(stays...)
		})
	}
}

func TestAClosedConnectionIsNotDeath(t *testing.T) {
	u, service := newUser(t).serve()
	s := u.start(replayed("python"), "container:db", "hang-up:")
	u.Reaper("sweep")
	u.expect("container -db")

	// Java comes back to its port, and may name a project then.
	service.Kill()
	u.serve()
	project := u.makeProject("shop")
	s.take("reconnect:")
	s.take("project:shop")
	if runs := u.runs(); len(runs) != 1 {
		t.Errorf("the session has %d runs", len(runs))
	}
	u.expect(append(project, "container -db")...)
	if result := s.exit(); result.Code != 0 {
		t.Errorf("%+v", result)
	}
	u.awaitRuns(0)
	u.expect()
}

func TestABadFilterMatchesNothing(t *testing.T) {
	u, service := newUser(t).serve()
	theirs := u.makeProject("theirs")
	project := "label=com.docker.compose.project=" + u.name + "-theirs"
	bad := []string{
		"&", "label=", "label=com.docker.compose.project", "label=com.docker.compose.project=", "name=" + u.name, project + "&name=other",
		project + "&label=%zz", project + "&label=com.docker.compose.project=other", project + strings.Repeat("&", 5000) + "label=a=b",
	}
	s := u.start(replayed("java"), "container:db")
	for _, line := range bad {
		s.take("send:" + line)
	}
	service.Await("it has warned of each", func() bool { return strings.Count(service.Output().Stderr, "matches nothing") == len(bad) })
	// What a web page can have a browser send, and a line that was cut short.
	for _, text := range []string{"POST / HTTP/1.1\r\nHost: localhost\r\n\r\n" + project + "\n", project} {
		conn, err := net.Dial("tcp", "127.0.0.1:"+s.port())
		rig.Check(t, err)
		fmt.Fprint(conn, text)
		rig.Check(t, conn.(*net.TCPConn).CloseWrite())
		if answer, _ := io.ReadAll(conn); len(answer) > 0 {
			t.Errorf("%q got %q", text, answer)
		}
		conn.Close()
	}
	s.Kill()
	u.awaitRuns(0)
	u.expect(theirs...)
}

func (s suite) port() string {
	return regexp.MustCompile(`port (\d+)`).FindStringSubmatch(s.Output().Stdout)[1]
}

func TestAnotherUserIsNotServed(t *testing.T) {
	u, service := newUser(t).serve()
	dockerrig.NeedClients(t, "busybox")
	theirs := u.makeProject("theirs")
	s := u.start(replayed("java"))
	if info, err := os.Stat(u.socket); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the socket: %v, %v", info, err)
	}
	rig.Check(t, os.Chmod(u.socket, 0o666))
	rig.Check(t, os.Chmod(filepath.Dir(u.socket), 0o755))
	as := func(uid uint32, script string) world.Result {
		cmd := u.Command("sh", "-c", script)
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Credential: &syscall.Credential{Uid: uid, Gid: uid}}
		return u.Start(cmd).Wait()
	}
	const nobody = 65534
	if result := as(nobody, "docker ps"); result.Code == 0 || !strings.Contains(service.Output().Stderr, "user 65534") {
		t.Errorf("%+v; the service says: %s", result, service.Output().Stderr)
	}
	send := "echo label=com.docker.compose.project=$NAME-%s | busybox nc 127.0.0.1 " + s.port()
	if stranger, own := as(nobody, fmt.Sprintf(send, "theirs")), as(0, fmt.Sprintf(send, "none")); stranger.Stdout != "" || own.Stdout != "ACK\n" {
		t.Errorf("another user got %+v, and this one %+v", stranger, own)
	}
	s.Kill()
	u.awaitRuns(0)
	u.expect(theirs...)
}
