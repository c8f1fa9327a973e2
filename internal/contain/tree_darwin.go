package contain

import (
	"bytes"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reaper/reaper/internal/proc"
)

const descriptorFolder = "/dev/fd"

// macOS has neither cgroups nor subreapers, so it needs no keeper and no mark.
func prepare(*record)             {}
func keep()                       {}
func keeperRuns(*record) bool     { return false }
func isKeeper(int) bool           { return false }
func ownDepth() uint64            { return 0 }
func markSpared(process, *record) {}

func startOutside(cmd *exec.Cmd) error     { return startOutsideLoose(cmd) }
func isDetached(p process, r *record) bool { return isDetachedLoose(p, r) }
func notes() []string                      { return looseNotes() }

func (t *Tree) start(spec Spec, command Command) error { return t.startLoose(spec, command) }

func thisBoot(r *record) bool {
	here, err := proc.Self()
	return err != nil || here.Boot == r.Starter.Boot
}

// containmentOf returns nil for a tree of which nothing is left.
func containmentOf(r *record, rootSeen time.Time) (containment, error) {
	if !thisBoot(r) {
		return nil, nil
	}
	return newFamily(r, rootSeen), nil
}

func running(r *record) bool { return thisBoot(r) && newFamily(r, time.Time{}).running() }

func fromKernel(info *unix.KinfoProc) process {
	const stopped, zombie = 4, 5 // SSTOP and SZOMB in sys/proc.h
	const exiting = 0x2000       // P_WEXIT
	started := time.Unix(info.Proc.P_starttime.Unix())
	return process{
		processID: processID{pid: int(info.Proc.P_pid), start: uint64(started.UnixMilli())},
		parent:    int(info.Eproc.Ppid), group: int(info.Eproc.Pgid),
		ended: info.Proc.P_stat == zombie, exiting: info.Proc.P_flag&exiting != 0, stopped: info.Proc.P_stat == stopped,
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

// programNames returns the name of a process's file, and the one that it was started by.
func programNames(pid int) []string {
	// The count of arguments comes first, then the file, padding, and the arguments.
	const countSize = 4
	var names []string
	if all := environment(pid); len(all) > countSize {
		for path := range bytes.FieldsFuncSeq(all[countSize:], func(r rune) bool { return r == 0 }) {
			if names = append(names, filepath.Base(string(path))); len(names) == 2 {
				break
			}
		}
	}
	if info, err := unix.SysctlKinfoProc("kern.proc.pid", pid); err == nil {
		names = append(names, unix.ByteSliceToString(info.Proc.P_comm[:]))
	}
	return names
}

func signalIfSame(p processID, sig syscall.Signal) error {
	if !p.runs() {
		return unix.ESRCH
	}
	return unix.Kill(p.pid, sig)
}
