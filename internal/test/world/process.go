//go:build unix

package world

import (
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/reaper/reaper/internal/contain"
	"github.com/reaper/reaper/internal/test/rig"
)

// Process is a started command, which leads a process group of its own.
type Process struct {
	PID int

	w              *World
	cmd            *exec.Cmd
	stdout, stderr string
	exited         chan struct{}
}

// Start starts a command. The streams that it has not set go to files, which no descendant can
// hold open against Wait.
func (w *World) Start(cmd *exec.Cmd) *Process {
	w.t.Helper()
	stdout, stderr := w.outputFile(), w.outputFile()
	defer stdout.Close()
	defer stderr.Close()
	if cmd.Stdout == nil {
		cmd.Stdout = stdout
	}
	if cmd.Stderr == nil {
		cmd.Stderr = stderr
	}
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	}
	rig.Check(w.t, cmd.Start())
	p := &Process{PID: cmd.Process.Pid, w: w, cmd: cmd, stdout: stdout.Name(), stderr: stderr.Name(), exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // Wait reads the status.
		close(p.exited)
	}()
	w.t.Cleanup(func() { _ = cmd.Process.Kill() })
	return p
}

func (w *World) outputFile() *os.File {
	file, err := os.CreateTemp(w.Dir, "output")
	rig.Check(w.t, err)
	return file
}

// Sleeper starts a process that does nothing, to own a run by its pid.
func (w *World) Sleeper() *Process { return w.Start(w.Command("sleep", "600")) }

// Output returns what the process has printed so far.
func (p *Process) Output() Result {
	stdout, _ := os.ReadFile(p.stdout)
	stderr, _ := os.ReadFile(p.stderr)
	return Result{Stdout: string(stdout), Stderr: string(stderr)}
}

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Await waits for a condition, and fails the test at once if the process ends before it holds.
func (p *Process) Await(what string, done func() bool) {
	p.w.t.Helper()
	timedOut := true
	defer func() {
		if timedOut {
			p.w.t.Logf("%q has printed %.2000q and %.2000q", p.cmd.Args, p.Output().Stdout, p.Output().Stderr)
		}
	}()
	rig.Eventually(p.w.t, what, func() bool { return p.Exited() || done() })
	timedOut = false
	if p.Exited() && !done() {
		p.w.t.Fatalf("%q ended before %s: %+v", p.cmd.Args, what, p.Wait())
	}
}

// Wait waits for the process to end.
func (p *Process) Wait() Result {
	p.w.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(rig.Patience):
		p.w.t.Fatalf("%q has not ended: %+v", p.cmd.Args, p.Output())
	}
	result := p.Output()
	result.Code = contain.ExitCode(p.cmd.ProcessState.Sys().(syscall.WaitStatus))
	return result
}

// Signal signals the process alone.
func (p *Process) Signal(signal syscall.Signal) {
	_ = p.cmd.Process.Signal(signal) // It may have ended.
}

// SignalGroup signals its process group, as a CI runner or a terminal would.
func (p *Process) SignalGroup(signal syscall.Signal) {
	if !p.Exited() {
		_ = syscall.Kill(-p.PID, signal)
	}
}

// KillUnwatched kills a wrapper and every watchdog, so that only a sweep can reap.
func (p *Process) KillUnwatched() {
	p.w.t.Helper()
	p.Signal(syscall.SIGSTOP) // Or it would replace its watchdog.
	p.w.KillWatchdogs()
	p.Kill()
}

// Kill sends SIGKILL to the process alone, and waits for it.
func (p *Process) Kill() {
	p.w.t.Helper()
	p.Signal(syscall.SIGKILL)
	p.Wait()
}
