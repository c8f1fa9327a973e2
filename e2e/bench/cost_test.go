//go:build linux

package bench

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reaper/reaper/internal/contain"
	"github.com/reaper/reaper/internal/test/dockerrig"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/internal/test/world"
)

// timeInTurn runs each command some times, in a new random order for each round, and adds to their times.
func timeInTurn(b *testing.B, rounds int, commands map[string]func() *exec.Cmd, times map[string][]time.Duration) {
	var names []string
	for name := range commands {
		names = append(names, name)
	}
	for range rounds {
		for _, i := range rand.Perm(len(names)) {
			cmd, began := commands[names[i]](), time.Now()
			rig.Check(b, cmd.Run())
			times[names[i]] = append(times[names[i]], time.Since(began))
		}
	}
}

func reportMedians(b *testing.B, times map[string][]time.Duration) {
	b.ReportMetric(0, "ns/op")
	for name, all := range times {
		b.ReportMetric(medianMillis(all), name+"-ms")
	}
}

func reportRatio(b *testing.B, times map[string][]time.Duration, build build, over, under string) {
	b.ReportMetric(medianMillis(times[build.name+":"+over])/medianMillis(times[build.name+":"+under]), build.name+":"+over+"/"+under)
}

// BenchmarkRun sets `reaper run -- true`, with and without Docker, against `reaper version`.
func BenchmarkRun(b *testing.B) {
	engine := dockerrig.Shared(b)
	commands, times := map[string]func() *exec.Cmd{}, map[string][]time.Duration{}
	for _, build := range builds(b) {
		i := build.install(world.New(b).With("DOCKER_HOST=" + engine.Host))
		for name, args := range map[string]string{"version": "version", "run": "run -- true", "docker": "run -b docker -- true"} {
			commands[build.name+":"+name] = func() *exec.Cmd { return i.reaper(strings.Fields(args)...) }
		}
	}
	for b.Loop() {
		timeInTurn(b, 20, commands, times)
	}
	reportMedians(b, times)
	for _, build := range builds(b) {
		reportRatio(b, times, build, "run", "version")
		reportRatio(b, times, build, "docker", "version")
	}
}

// BenchmarkRunInACrowd sets `reaper run -- true` beside 10,000 live wrappers' files against the same
// beside none. In "busy", another run begins and ends during each.
func BenchmarkRunInACrowd(b *testing.B) {
	for _, build := range builds(b) {
		b.Run(build.name, func(b *testing.B) {
			alone, crowded := build.install(world.New(b)), build.install(world.New(b))
			_, id := crowded.hold("REAPER_RUN")
			multiply(b, crowded.World, id, 10000)
			multiplyTrees(b, crowded.World, id, 10000)
			syscall.Sync()
			commands, times := map[string]func() *exec.Cmd{}, map[string][]time.Duration{}
			for name, i := range map[string]installation{"alone": alone, "crowd": crowded} {
				commands[build.name+":"+name] = func() *exec.Cmd { return i.reaper("run", "--", "true") }
				commands[build.name+":busy-"+name] = func() *exec.Cmd {
					return i.reaper("run", "--", "env", "-u", "REAPER_RUN", "reaper", "run", "--", "true")
				}
			}
			for b.Loop() {
				timeInTurn(b, map[string]int{"now": 8, "release": 1}[build.name], commands, times)
			}
			reportMedians(b, times)
			reportRatio(b, times, build, "crowd", "alone")
			reportRatio(b, times, build, "busy-crowd", "busy-alone")
		})
	}
}

// multiplyTrees gives each copy of a run a process tree, which is empty, so that none can be ended.
func multiplyTrees(b *testing.B, w *world.World, id string, size int) {
	list, err := os.ReadFile(filepath.Join(w.Cache, "plugin-runs", id+".sandboxes"))
	rig.Check(b, err)
	name := strings.TrimSpace(string(list))
	record, err := os.ReadFile(contain.RecordPath(w.Cache, name))
	rig.Check(b, err)
	for i := 1; i < size; i++ {
		other := fmt.Sprintf("%016x", i)
		w.Write("cache/plugin-runs/"+other+".sandboxes", "sh-"+other+"\n")
		copied := strings.NewReplacer(id, other, name, "sh-"+other).Replace(string(record)) + `{"empty":true}` + "\n"
		rig.Check(b, os.WriteFile(contain.RecordPath(w.Cache, "sh-"+other), []byte(copied), 0o600))
	}
}

// BenchmarkIdle is the share of one core that 30 wrappers with --owner-pid take, and 30 watchdogs of `begin`.
func BenchmarkIdle(b *testing.B) {
	const settled, period = 6 * time.Second, 20 * time.Second
	worlds := map[string]*world.World{}
	for _, build := range builds(b) {
		wrappers, watchdogs := build.install(world.New(b)), build.install(world.New(b))
		for range 30 {
			wrappers.hold("REAPER_RUN", "--owner-pid", strconv.Itoa(os.Getpid()))
			watchdogs.do(b, "begin", "--owner-pid", strconv.Itoa(os.Getpid()))
		}
		worlds[build.name+":wrappers"], worlds[build.name+":watchdogs"] = wrappers.World, watchdogs.World
	}
	time.Sleep(settled)
	used, began := map[string]time.Duration{}, time.Now()
	for name, w := range worlds {
		used[name] = -cpuSoFar(w)
	}
	for b.Loop() {
		time.Sleep(period)
	}
	b.ReportMetric(0, "ns/op")
	for name, w := range worlds {
		b.ReportMetric(100*float64(used[name]+cpuSoFar(w))/float64(time.Since(began)), name+"-%")
	}
}

// BenchmarkSweepOfTheDead is the peak memory of a sweep of 10,000 dead runs, each with one name at a real engine.
func BenchmarkSweepOfTheDead(b *testing.B) {
	engine := dockerrig.Shared(b)
	for b.Loop() {
		b.ReportMetric(0, "ns/op")
		for _, build := range builds(b) {
			i := build.install(world.New(b).With("DOCKER_HOST="+engine.Host, "REAPER_MODE=sweep"))
			owner := i.Sleeper()
			id := i.do(b, "begin", "--owner-pid", strconv.Itoa(owner.PID))
			i.do(b, "track", "--run", id, "-b", "docker", "db-"+id)
			multiply(b, i.World, id, 10000)
			owner.Kill()
			cmd, began := i.Command("/usr/bin/time", "-f", "%M", "reaper", "sweep", "--json"), time.Now()
			var peak strings.Builder
			cmd.Stderr = &peak
			output, err := cmd.Output()
			rig.Check(b, err)
			kilobytes, err := strconv.ParseFloat(strings.TrimSpace(peak.String()), 64)
			if reaped := strings.Count(string(output), `"reaped"`); err != nil || reaped != 10000 {
				b.Fatalf("%d were reaped: %s", reaped, &peak)
			}
			b.ReportMetric(kilobytes/1000, build.name+":peak-MB")
			b.ReportMetric(time.Since(began).Seconds(), build.name+":s")
		}
	}
}

const adopterVariable = "REAPER_TEST_BENCH_ADOPTER"

// adopt runs a command, waits for all that it leaves, and prints the processor time of them all.
func adopt(args []string) {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stdout = os.Stdout
	if unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) != nil || cmd.Start() != nil {
		os.Exit(1)
	}
	fmt.Println("pid", cmd.Process.Pid)
	for err := error(nil); !errors.Is(err, unix.ECHILD); {
		_, err = unix.Wait4(-1, nil, 0, nil)
	}
	var children, self unix.Rusage
	_, _ = unix.Getrusage(unix.RUSAGE_CHILDREN, &children), unix.Getrusage(unix.RUSAGE_SELF, &self)
	fmt.Println("cpu", children.Utime.Nano()+children.Stime.Nano()+self.Utime.Nano()+self.Stime.Nano())
	os.Exit(0)
}

// BenchmarkNested is the processor time from the SIGKILL of the outermost of some nested runs until all is gone.
func BenchmarkNested(b *testing.B) {
	self, _ := os.Executable() // Starting nothing fails clearly enough.
	number := func(p *world.Process, name string) int {
		n, _ := strconv.Atoi(regexp.MustCompile(name + ` (\d+)`).FindStringSubmatch(p.Output().Stdout)[1])
		return n
	}
	times := map[string][]time.Duration{}
	for b.Loop() {
		for _, build := range builds(b) {
			for _, depth := range []int{5, 50} {
				i := build.install(world.New(b))
				args := append(strings.Fields(strings.Repeat("reaper run -- ", depth)), "sh", "-c", "echo ready; exec sleep 600")
				adopter := i.Start(i.With(adopterVariable+"=1").Command(self, args...))
				adopter.Await("the innermost runs", func() bool { return strings.Contains(adopter.Output().Stdout, "ready") })
				before, outermost := cpuSoFar(i.World), number(adopter, "pid")
				for _, p := range i.Processes() {
					if p.PID == outermost {
						p.Kill()
					}
				}
				adopter.Wait()
				if left := i.do(b, "ls", "--json"); strings.Contains(left, `"id"`) {
					b.Fatalf("left: %s", left)
				}
				name := fmt.Sprint(build.name, ":", depth)
				times[name] = append(times[name], time.Duration(number(adopter, "cpu"))-before)
			}
		}
	}
	reportMedians(b, times)
	for _, build := range builds(b) {
		reportRatio(b, times, build, "50", "5")
	}
}
