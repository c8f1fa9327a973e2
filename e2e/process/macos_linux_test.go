package process

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/reaper/reaper/internal/proc"
	"github.com/reaper/reaper/internal/test/rig"
)

// These run macOS's way of holding a tree, with no cgroup and no keeper, and with the environments
// of the system's programs hidden.

func init() {
	// It starts a command as Python and Node.js do, with no descriptor but the standard ones.
	roles["spawn"] = func(args []string) error {
		cmd := exec.Command(args[0], args[1:]...)
		cmd.Stdout, cmd.ExtraFiles = os.Stdout, make([]*os.File, 200)
		return cmd.Run()
	}
}

func asMacOS(t *testing.T) machine {
	t.Parallel()
	m := newMachine(t)
	m.World = m.With("REAPER_TEST_AS_MACOS=1")
	if doctor := m.Reaper("doctor", "-b", "process"); !strings.Contains(doctor, "watched descendants") {
		t.Fatalf("doctor says %s", doctor)
	}
	return m
}

func (s *terminal) printedPID(name string) string { return s.expect(name + ` (\d+)`)[0] }

func TestAsMacOSAnOrphanOnATerminalGoes(t *testing.T) {
	const leave = `sh -c 'sleep 120 & echo orphan $!'`
	for name, line := range map[string]string{
		"a job of its own":          `%s run -- ` + leave,
		"in a script":               `(%s run -- ` + leave + `; :)`,
		"in a pipeline":             `%s run -- ` + leave + ` | cat`,
		"in a session of its own":   `%s run -- sh -c 'setsid sleep 120 & echo orphan $!'`,
		"with its descriptors shut": `%s run -- $PUPPET puppet spawn ` + leave,
	} {
		t.Run(name, func(t *testing.T) {
			m := asMacOS(t)
			s := m.openTerminal(t)
			s.press(fmt.Sprintf(line, m.program) + "\n")
			awaitPrintedGone(t, s.printedPID("orphan"))
			s.expect("ready>")
			s.press("exit\n")
			m.awaitNothingLeft()
		})
	}
}

func TestAsMacOSAStrangersOrphanInTheSameJobStays(t *testing.T) {
	const (
		wrapper = `%s run -- sh -c 'touch began; until [ -e left ]; do sleep .02; done'`
		// It waits with no child of its own, which would give it away.
		stranger = `{ until [ -e began ]; do :; done; (sleep 120 >/dev/null & echo stranger $!); touch left; }`
	)
	for name, line := range map[string]string{
		"a script":    `(` + stranger + ` & ` + wrapper + `; :)`,
		"after exec":  `(` + stranger + ` & exec ` + wrapper + `)`,
		"in pipeline": wrapper + ` | ` + stranger,
	} {
		t.Run(name, func(t *testing.T) {
			m := asMacOS(t)
			s := m.openTerminal(t)
			s.press(fmt.Sprintf(line, m.program) + "\n")
			orphan := identify(t, s.printedPID("stranger"))
			s.expect("ready>")
			expectAlive(t, orphan)
		})
	}
}

func TestAsMacOSADaemonWithNoMarkerIsRemembered(t *testing.T) {
	for _, killed := range []bool{false, true} {
		t.Run(fmt.Sprint("killed=", killed), func(t *testing.T) {
			m := asMacOS(t)
			// Its parent stays for several of the starter's looks, which nothing outside can see.
			wrapper := m.wrap(`"` + puppet()[0] + `" puppet spawn sh -c 'setsid sleep 120 & echo $!; sleep 5'; until [ -e go ]; do sleep .02; done`)
			daemon := m.printed(wrapper, 1)[0]
			wrapper.Await("the orphan is on record", func() bool {
				return strings.Contains(m.treeRecords(), fmt.Sprintf(`"orphans":[{"pid":%d,`, daemon.PID))
			})
			if killed {
				wrapper.Kill()
			} else {
				m.Write("go", "")
			}
			awaitGone(t, daemon)
			m.awaitNothingLeft()
		})
	}
}

func (m machine) treeRecords() (all string) {
	paths, _ := filepath.Glob(filepath.Join(m.Cache, "reaper", "trees", "*.tree"))
	for _, path := range paths {
		record, _ := os.ReadFile(path)
		all += string(record)
	}
	return all
}

func TestAsMacOSAnInnerRunsWatchdogOutlivesTheOuterTree(t *testing.T) {
	m := asMacOS(t)
	// With a cache of its own, the inner run has only its watchdog to end it in the ledger.
	inner := filepath.Join(m.Dir, "inner")
	outer := m.wrap(`env -u REAPER_RUN REAPER_CACHE_DIR=`+inner+` `+m.program+` run -- sh -c 'echo $$; exec sleep 120'`, "--grace", "0")
	sleeper := m.printed(outer, 1)[0]
	var watchdogs []proc.Identity
	for _, found := range m.Find("watchdog") {
		watchdogs = append(watchdogs, identify(t, fmt.Sprint(found.PID)))
	}
	if outer.Kill(); len(watchdogs) < 2 {
		t.Fatalf("found the watchdogs %v", watchdogs)
	}
	awaitGone(t, sleeper)
	rig.Eventually(t, "the inner run has been reaped", func() bool { return len(traces(inner, false)) == 0 })
}

func TestAsMacOSTheCommandKeepsItsCallersDescriptors(t *testing.T) {
	m := asMacOS(t)
	cmd := m.command("sh", "-c", `exec 9>nine; "$0" run -- "$0" run -- sh -c 'echo kept >&9'; cat nine`, m.program)
	if got := m.Start(cmd).Wait(); got.Stdout != "kept\n" {
		t.Errorf("got %+v", got)
	}
}
