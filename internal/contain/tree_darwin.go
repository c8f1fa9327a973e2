package contain

import (
	"context"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reaper/reaper/internal/proc"
)

const descriptorFolder = "/dev/fd"

// macOS has neither cgroups nor subreapers, so it needs no keeper and no mark.
func prepare(*record)         {}
func keep()                   {}
func keeperRuns(*record) bool { return false }
func ownDepth() uint64        { return 0 }

// detachedVariable is set for a detached process, which stays its starter's child.
const detachedVariable = "REAPER_DETACHED"

func startOutside(cmd *exec.Cmd) error {
	cmd.Env = append(cmd.Env, detachedVariable+"=1")
	return cmd.Start()
}

func isDetached(p process, r *record) bool {
	env := environment(p.pid)
	return hasValue(env, detachedVariable, "1") && !hasValue(env, markerVariable, r.ID)
}

func (t *Tree) start(spec Spec, command Command) error {
	return t.startChild(command, spec.Placement.attributes())
}

func thisBoot(r *record) bool {
	here, err := proc.Self()
	return err != nil || here.Boot == r.Starter.Boot
}

func end(ctx context.Context, r *record, rootSeen time.Time) error {
	if !thisBoot(r) {
		return nil
	}
	return drain(ctx, r, newFamily(r, rootSeen))
}

func running(r *record) bool { return thisBoot(r) && newFamily(r, time.Time{}).running() }

func notes() []string {
	return []string{
		"containment: process group, descendants and marker",
		"can escape: a process that has lost its parent, left its group and cleared its environment; " +
			"one that becomes another user; what launchd starts on the tree's behalf",
	}
}

func fromKernel(info *unix.KinfoProc) process {
	const stopped, zombie = 4, 5 // SSTOP and SZOMB in sys/proc.h
	started := time.Unix(info.Proc.P_starttime.Unix())
	return process{
		processID: processID{pid: int(info.Proc.P_pid), start: uint64(started.UnixMilli())},
		parent:    int(info.Eproc.Ppid), group: int(info.Eproc.Pgid),
		ended: info.Proc.P_stat == zombie, stopped: info.Proc.P_stat == stopped,
	}
}

func lookUp(pid int) (process, error) {
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return process{}, err
	}
	return fromKernel(info), nil
}

func processTable() ([]process, error) {
	infos, err := unix.SysctlKinfoProcSlice("kern.proc.all")
	table := make([]process, len(infos))
	for i := range infos {
		table[i] = fromKernel(&infos[i])
	}
	return table, err
}

// environment includes the arguments, which the kernel stores in front of it.
func environment(pid int) []byte {
	env, _ := unix.SysctlRaw("kern.procargs2", pid)
	return env
}

func signalIfSame(p processID, sig syscall.Signal) error {
	if !p.runs() {
		return unix.ESRCH
	}
	return unix.Kill(p.pid, sig)
}
