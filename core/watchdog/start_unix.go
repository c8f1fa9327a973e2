//go:build unix

package watchdog

import (
	"io"
	"os"
	"os/exec"
	"syscall"

	"github.com/reaper/reaper/internal/contain"
)

const shell = "/bin/sh"

// The shell's descriptors. It gives a background job no standard input, so the orders come on another.
const (
	ordersFD = 3 + iota
	programFD
	willFD
)

// waitingShell stands in for an idle watchdog, in a fraction of the memory. If the program has been
// deleted by the time that it is needed, a copy of it serves.
const waitingShell = `trap '' HUP INT TERM; read -r order; [ "$order" = quit ] && exit; [ -x "$0" ] && exec "$0" watchdog
copy=$(command -p mktemp) || exit; command -p cat <&4 >"$copy" && command -p chmod 700 "$copy" && "$copy" watchdog; command -p rm -f "$copy"`

// startOrphan starts cmd through a shell that exits at once, so that no walk down from this process finds it.
func startOrphan(cmd *exec.Cmd, mayDefer bool, heirlooms Heirlooms) (orphan, error) {
	cmd.ExtraFiles = []*os.File{nil, nil, heirlooms.Will}
	places := heirloomPlaces{Plugins: map[string]uintptr{}}
	if heirlooms.Will != nil {
		places.Will = willFD
	}
	for backend, file := range heirlooms.Plugins {
		places.Plugins[backend], cmd.ExtraFiles = uintptr(ordersFD+len(cmd.ExtraFiles)), append(cmd.ExtraFiles, file)
	}
	cmd.Env = append(cmd.Env, places.variable())

	_, noShell := os.Stat(shell)
	deferred, script := mayDefer && noShell == nil, `exec "$0" watchdog`
	if deferred {
		_, _ = heirlooms.Program.Seek(0, io.SeekStart) // An earlier watchdog may have read it.
		script, cmd.ExtraFiles[programFD-ordersFD] = waitingShell, heirlooms.Program
	}
	// The first process would only adopt it again, and never wait for it.
	if os.Getpid() != 1 && noShell == nil {
		script, cmd.ExtraFiles[0] = "{ exec <&3 3<&-; "+script+"; } &", cmd.Stdin.(*os.File)
	}
	if noShell == nil {
		cmd.Path, cmd.Args = shell, []string{shell, "-c", script, cmd.Path}
	}
	if err := contain.Detach(cmd); err != nil {
		return orphan{}, err
	}
	go func() { _ = cmd.Wait() }() // What went wrong is in its log.
	// The group's id is not used again while the watchdog is in it.
	return orphan{deferred: deferred, kill: func() { _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }}, nil
}

func inherit(fd uintptr) *os.File {
	syscall.CloseOnExec(int(fd))
	return os.NewFile(fd, "heirloom")
}
