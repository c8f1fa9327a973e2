package dockerrig

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/moby/moby/client"

	"github.com/reaper/reaper/internal/test/rig"
)

func TestEnginesKeepTheirOwnIDAndDataAcrossARestart(t *testing.T) {
	t.Parallel()
	id := func(e *Engine) string {
		info, err := e.Client.Info(t.Context(), client.InfoOptions{})
		rig.Check(t, err)
		return info.Info.ID
	}
	e, other := New(t), New(t)
	before := id(e)
	e.Run(t, "db", nil)
	e.Network(t, "net", nil)
	e.Stop(t)
	if _, err := e.Client.Ping(t.Context(), client.PingOptions{}); err == nil {
		t.Error("a stopped engine answers")
	}
	e.Start(t)
	if id(e) != before || id(other) == before {
		t.Errorf("ids: %s, then %s; the other engine has %s", before, id(e), id(other))
	}
	if !e.HasContainer(t, "db") || !e.HasNetwork(t, "net") || other.HasContainer(t, "db") {
		t.Error("db and net should be on the restarted engine, and only there")
	}
}

func TestKilledTestLeavesNothing(t *testing.T) {
	const victim = "REAPER_TEST_DOCKERRIG_VICTIM"
	if os.Getenv(victim) != "" {
		e := New(t)
		_, err := e.Client.ContainerPause(t.Context(), e.Run(t, "paused", nil), client.ContainerPauseOptions{})
		rig.Check(t, err)
		fmt.Println(e.dir)
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
	t.Parallel()
	requireTools(t)
	cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), victim+"=1")
	_, err := cmd.StdinPipe()
	rig.Check(t, err)
	output, err := cmd.StdoutPipe()
	rig.Check(t, err)
	rig.Check(t, cmd.Start())
	line, _ := bufio.NewReader(output).ReadString('\n')
	dir := strings.TrimSpace(line)
	// A cgroup cannot go while it holds a process.
	traces := func() int {
		count := 0
		for _, pattern := range []string{dir, "/sys/fs/cgroup/" + filepath.Base(dir), "/sys/fs/cgroup/*/" + filepath.Base(dir)} {
			found, _ := filepath.Glob(pattern)
			count += len(found)
		}
		return count
	}
	before := traces()
	rig.Check(t, cmd.Process.Kill())
	_ = cmd.Wait()
	if before < 2 {
		t.Fatalf("the victim has no folder and cgroup: it printed %q", line)
	}
	rig.Eventually(t, "the engine's folder and cgroups are gone", func() bool { return traces() == 0 })
}
