package process

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/internal/proc"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/internal/test/world"
)

// daemons prints the pids of one that is called gradled, one that is kept, and one that is neither.
const daemons = `trap exit USR1; ln -sf /bin/sh gradled; rm -f named kept
	setsid ./gradled -c 'echo $$; : >named; sleep 120; :' & until [ -e named ]; do sleep 0.01; done
	REAPER_KEEP=1 sh -c 'echo $$; : >kept; exec sleep 120' & until [ -e kept ]; do sleep 0.01; done
	sleep 120 & echo $!; wait`

// expectOnlySpared waits for the run to be gone, with its keeper or cgroup, and then ends the daemons.
func (m machine) expectOnlySpared(named, kept, other proc.Identity) {
	m.t.Helper()
	awaitGone(m.t, other)
	rig.Eventually(m.t, "nothing of reaper's is left", func() bool { return len(m.Find("reaper")) == 0 && len(traces(m.Cache, false)) == 0 })
	expectAlive(m.t, named, kept)
	if left := m.Processes(); len(left) != 3 {
		m.t.Errorf("want two daemons and a child, got %v", left)
	}
	ours, _ := os.ReadFile("/proc/self/cgroup")
	for _, resident := range m.Processes() {
		if theirs, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", resident.PID)); strings.Count(string(theirs), "reaper-tree") > strings.Count(string(ours), "reaper-tree") {
			m.t.Errorf("%s is still in %s", resident.Command, theirs)
		}
		resident.Kill()
	}
	m.awaitNothingLeft()
}

func TestDaemonsAreSparedHoweverTheRunEnds(t *testing.T) {
	for name, script := range map[string]string{
		"alone":  `exec reaper run --spare 'gradle?' "$@" sh -c "$0"`,
		"nested": `exec reaper run "$@" reaper run --spare 'gradle?' sh -c "$0"`,
	} {
		t.Run(name, func(t *testing.T) {
			inEachContainment(t, func(t *testing.T, m machine) {
				for way, end := range endings(m) {
					t.Log(way)
					wrapper := m.start("sh", append([]string{"-c", script, daemons}, flagsFor(way, "--grace", "1h")...)...)
					tree := m.printed(wrapper, 3)
					end(wrapper)
					m.expectOnlySpared(tree[0], tree[1], tree[2])
				}
			})
		})
	}
}

func TestWhatAnInnerRunSparedOutlivesAnOuterOneThatKeepsNoRecord(t *testing.T) {
	inEachContainment(t, func(_ *testing.T, m machine) {
		wrapper := m.start(m.program, "run", "--mode", "off", "reaper", "run", "--spare", "gradled", "sh", "-c", daemons)
		tree := m.printed(wrapper, 3)
		wrapper.Signal(syscall.SIGUSR1)
		m.expectOnlySpared(tree[0], tree[1], tree[2])
	})
}

func TestSparedProcessGetsAReceipt(t *testing.T) {
	inEachContainment(t, func(t *testing.T, m machine) {
		for way, end := range endings(m) {
			wrapper := m.wrap(daemons, flagsFor(way, "--spare", "gradled")...)
			tree := m.printed(wrapper, 3)
			end(wrapper)
			m.expectOnlySpared(tree[0], tree[1], tree[2])
			log := m.start(m.program, "log", "--json").Wait().Stdout
			receipts := world.Decode[struct{ Receipts []core.Receipt }](t, log).Receipts
			for name, id := range map[string]proc.Identity{"gradled": tree[0], "sleep": tree[1]} {
				if !slices.ContainsFunc(receipts, func(r core.Receipt) bool {
					return r.Outcome == ledger.Spared && r.Reason == ledger.KeepAlive && r.Kind == "process" && r.Name == name && r.ID == strconv.Itoa(id.PID)
				}) {
					t.Errorf("%s: %s %d has no receipt in %s", way, name, id.PID, log)
				}
			}
		}
	})
}

func TestCmdSparesFromGo(t *testing.T) {
	h := newHost(t, core.ModeOn)
	run := h.begin(core.BeginOptions{})
	cmd := run.Command(t.Context(), "sh", "-c", strings.Replace(daemons, "sleep 120; :", "read -r line <&3", 1))
	input, feed, err := os.Pipe()
	rig.Check(t, err)
	defer input.Close()
	defer feed.Close()
	cmd.Dir, cmd.Spare, cmd.ExtraFiles = rig.TempDir(t), []string{"gradled"}, []*os.File{input}
	output, err := cmd.StdoutPipe()
	rig.Check(t, err)
	rig.Check(t, cmd.Start())
	printed := readPIDs(t, output)
	named, kept, other := printed.next(), printed.next(), printed.next()
	_, err = run.Close(t.Context())
	rig.Check(t, err)
	awaitGone(t, other)
	expectAlive(t, named, kept)

	bad := h.begin(core.BeginOptions{}).Command(t.Context(), "true")
	bad.Spare = []string{"["}
	if err := bad.Run(); !errors.Is(err, core.ErrInvalid) {
		t.Errorf("a bad glob gave %v", err)
	}
}

func needPrograms(t *testing.T, names ...string) {
	t.Helper()
	for _, name := range names {
		if _, err := exec.LookPath(name); err != nil {
			rig.Missing(t, name+" is not installed")
		}
	}
}

func TestRecipeATmuxServerIsSpared(t *testing.T) {
	needPrograms(t, "tmux")
	inEachContainment(t, func(t *testing.T, m machine) {
		const tmux = "SHELL=/bin/sh tmux -f /dev/null -S socket "
		expectSuccess(t, m.wrap(tmux+"new-session -d -s work 'sleep 120'", "--spare", "tmux").Wait())
		expectResult(t, m.start("sh", "-c", tmux+"list-panes -t work -F '#{pane_dead}' && "+tmux+"kill-server").Wait(), world.Result{Stdout: "0\n"})
		m.AwaitNoProcess()

		expectSuccess(t, m.wrap(tmux+"new-session -d -s work 'sleep 120'").Wait())
		m.AwaitNoProcess()
	})
}

func TestRecipeAnSSHMasterIsSpared(t *testing.T) {
	const sshd = "/usr/sbin/sshd"
	needPrograms(t, "ssh", "ssh-keygen", sshd)
	if err := exec.Command("unshare", "--mount", "true").Run(); err != nil {
		rig.Missing(t, "cannot give sshd a /run of its own: "+err.Error())
	}
	inEachContainment(t, func(t *testing.T, m machine) {
		expectSuccess(t, m.start("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "key").Wait())
		listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		rig.Check(t, err)
		defer listener.Close()
		m.Write("sshd_config", "HostKey "+m.Dir+"/host\nAuthorizedKeysFile "+m.Dir+"/key.pub\nStrictModes no\nPasswordAuthentication no\nKbdInteractiveAuthentication no\n")
		expectSuccess(t, m.Start(m.Command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "host")).Wait())
		ssh := fmt.Sprintf("ssh -F /dev/null -i key -p %d -o IdentityAgent=none -o UserKnownHostsFile=known -o StrictHostKeyChecking=accept-new "+
			"-o BatchMode=yes -o LogLevel=ERROR -o ControlMaster=auto -o ControlPersist=2m -S master root@127.0.0.1 ", listener.Addr().(*net.TCPAddr).Port)
		wrapper := m.wrap(ssh+"echo first", "--spare", "ssh")

		// The server takes one connection, so the second login can only go through the master.
		rig.Check(t, listener.SetDeadline(time.Now().Add(rig.Patience)))
		conn, err := listener.AcceptTCP()
		rig.Check(t, err)
		socket, err := conn.File()
		rig.Check(t, errors.Join(err, conn.Close(), listener.Close()))
		defer socket.Close()
		server := m.Command("unshare", "--mount", "sh", "-c", "mount -t tmpfs -o mode=755 tmpfs /run && mkdir /run/sshd && exec "+sshd+" -i -f sshd_config")
		server.Stdin, server.Stdout = socket, socket
		m.Start(server)

		expectResult(t, wrapper.Wait(), world.Result{Stdout: "first\n"})
		expectResult(t, m.wrap(ssh+"echo second").Wait(), world.Result{Stdout: "second\n"})
		expectSuccess(t, m.start("sh", "-c", ssh+"-O exit").Wait())
	})
}
