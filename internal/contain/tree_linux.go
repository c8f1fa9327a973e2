package contain

import (
	"cmp"
	"errors"
	"os"
	"os/exec"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reaper/reaper/internal/flock"
	"github.com/reaper/reaper/internal/proc"
)

// prepare names the cgroup, so that it is on record before it exists.
func prepare(r *record) {
	if parent, err := cgroupForTrees(); err == nil && !asMacOS() {
		r.Cgroup = parent.file(cgroupPrefix + r.ID)
	}
}

func (t *Tree) start(spec Spec, command Command) error {
	marking.RLock()
	defer marking.RUnlock()
	if t.held != nil {
		// The lock shows other PID namespaces that the starter or the keeper is still there.
		_ = unix.Flock(int(t.held.Fd()), unix.LOCK_EX)
	}
	if asMacOS() {
		return t.startLoose(spec, command)
	}
	// If the fault is the command's, the next way meets it too, and reports it.
	if t.record.Cgroup != "" && t.startInCgroup(spec, command) == nil {
		return nil
	}
	if helper := cmp.Or(ownHelper(), spec.Helper); helper != "" && hasSubreapers() {
		return t.startKept(helper, spec, command)
	}
	return t.startChild(command, spec.Placement.attributes())
}

func (t *Tree) startInCgroup(spec Spec, command Command) error {
	if err := os.Mkdir(t.record.Cgroup, 0o755); err != nil {
		return err
	}
	dir, err := os.Open(t.record.Cgroup)
	if err == nil {
		defer dir.Close()
		attributes := spec.Placement.attributes()
		attributes.UseCgroupFD, attributes.CgroupFD = true, int(dir.Fd())
		err = t.startChild(command, attributes)
	}
	if err != nil {
		_ = unix.Rmdir(t.record.Cgroup)
	}
	return err
}

func startOutside(cmd *exec.Cmd) error {
	if asMacOS() {
		return startOutsideLoose(cmd)
	}
	own := ownCgroup()
	if outside := own.outside(); outside != own && outside.checkUsable() == nil {
		if dir, err := os.Open(string(outside)); err == nil {
			defer dir.Close()
			cmd.SysProcAttr.UseCgroupFD, cmd.SysProcAttr.CgroupFD = true, int(dir.Fd())
		}
	}
	return startMarked(cmd)
}

var errOutOfSight = errors.New("it runs in another PID namespace; end it from there")

// containmentOf returns nil for a tree of which nothing is left.
func containmentOf(r *record, rootSeen time.Time) (containment, error) {
	here, err := proc.Self()
	switch {
	case err != nil:
		return nil, err
	case r.Starter.Boot != here.Boot:
		return nil, nil
	case cgroup(r.Cgroup).exists():
		return cgroupTree{cgroup: cgroup(r.Cgroup), record: r}, nil
	case r.Starter.Namespace == here.Namespace:
		return newFamily(r, rootSeen), nil
	}
	// Its pids mean nothing here. When a namespace ends, so do its processes and their locks.
	if held, _, _ := flock.Probe(r.path); held {
		return nil, errOutOfSight
	}
	return nil, nil
}

func running(r *record) bool {
	c, err := containmentOf(r, time.Time{})
	switch c := c.(type) {
	case cgroupTree:
		populated, _ := c.populated()
		return populated
	case *family:
		return keeperRuns(r) || c.running()
	}
	return err != nil
}

func notes() []string {
	if asMacOS() {
		return looseNotes()
	}
	const services = "what a service starts on the tree's behalf (systemd, cron, sshd, a tmux server that was already running)"
	parent, err := cgroupForTrees()
	if err == nil {
		return []string{
			"containment: cgroup v2, below " + string(parent),
			"can escape: a process that moves itself to another cgroup; " + services,
		}
	}
	return []string{
		"containment: subreaper, process group and marker (no cgroup: " + err.Error() + ")",
		"can escape: a process that becomes another user; one that leaves its group and clears its environment, if " +
			keeperName + " is killed too; " + services,
	}
}
