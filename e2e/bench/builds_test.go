//go:build linux

package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/internal/test/world"
)

// build is a folder of programs. Its name starts the name of each of its figures.
type build struct{ name, dir string }

// builds returns this checkout's and, if REAPER_TEST_RELEASE names them, the first release's.
func builds(b *testing.B) []build {
	rig.Build(b, "cmd/reaper-plugin-docker")
	rig.Build(b, "cmd/reaper-plugin-process")
	all := []build{{"now", filepath.Dir(rig.Build(b, "cmd/reaper"))}}
	if release := os.Getenv("REAPER_TEST_RELEASE"); release != "" {
		all = append(all, build{"release", filepath.Join(release, "bin")})
	}
	return all
}

// installation is a world in which reaper is one build.
type installation struct {
	*world.World
	build
}

func (v build) install(w *world.World) installation {
	return installation{w.With("PATH="+v.dir+":"+os.Getenv("PATH"), "REAPER_PLUGINS_DIR="+v.dir), v}
}

func (i installation) reaper(args ...string) *exec.Cmd {
	return i.Command(filepath.Join(i.dir, "reaper"), args...)
}

func (i installation) do(b testing.TB, args ...string) string {
	result := i.Start(i.reaper(args...)).Wait()
	if result.Code != 0 {
		b.Fatalf("reaper %q: %+v", args, result)
	}
	return strings.TrimSpace(result.Stdout)
}

// hold starts `reaper run` on a command that waits, and returns it with one of the command's variables.
func (i installation) hold(variable string, args ...string) (wrapper *world.Process, value string) {
	args = append(append([]string{"run"}, args...), "--", "sh", "-c", `echo "$`+variable+`"; exec sleep 600`)
	wrapper = i.Start(i.reaper(args...))
	wrapper.Await("the command runs", func() bool { return strings.HasSuffix(wrapper.Output().Stdout, "\n") })
	return wrapper, strings.TrimSpace(wrapper.Output().Stdout)
}

// cpuSoFar is the processor time of a world's living threads, to the nanosecond.
func cpuSoFar(w *world.World) (sum time.Duration) {
	for _, p := range w.Processes() {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", p.PID))
		for _, thread := range threads {
			stat, _ := os.ReadFile(thread)
			used, _, _ := strings.Cut(string(stat), " ")
			nanoseconds, _ := strconv.ParseInt(used, 10, 64)
			sum += time.Duration(nanoseconds)
		}
	}
	return sum
}
