//go:build unix

package relay

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
)

// ActAsInit is for PID 1. It runs this program again as its child, relays signals to it, and
// collects every orphan until that child ends. In a single process, collecting orphans would rob
// os/exec of its own children's statuses.
func ActAsInit() (syscall.WaitStatus, error) {
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	shared := OnTerminal()
	signals := Catch(shared)
	defer signals.Stop()
	cmd := &exec.Cmd{
		Path: self, Args: os.Args, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
		SysProcAttr: &syscall.SysProcAttr{Setpgid: !shared},
	}
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	done := make(chan struct{})
	var status syscall.WaitStatus
	go func() {
		defer close(done)
		for pid := 0; pid != cmd.Process.Pid && (err == nil || errors.Is(err, syscall.EINTR)); {
			pid, err = syscall.Wait4(-1, &status, 0, nil)
		}
	}()
	signals.Forward(onlyChild{cmd.Process}, done)
	if err != nil {
		return 0, fmt.Errorf("cannot wait for the command: %w", err)
	}
	return status, nil
}

// onlyChild passes signals on by itself.
type onlyChild struct{ process *os.Process }

func (c onlyChild) PID() int                             { return c.process.Pid }
func (c onlyChild) Signal(sig syscall.Signal) error      { return c.process.Signal(sig) }
func (c onlyChild) SignalGroup(sig syscall.Signal) error { return c.process.Signal(sig) }
