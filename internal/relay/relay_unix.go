//go:build unix

package relay

import (
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// OnTerminal reports whether this process has a controlling terminal. Its child must then stay in
// its process group, or job control would not reach the child.
func OnTerminal() bool {
	fd, err := unix.Open("/dev/tty", unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err == nil {
		_ = unix.Close(fd)
	}
	return err == nil
}

// relayed leaves out the signals that stop a process, so that the wrapper stops with its job.
func relayed(sharedGroup bool) []os.Signal {
	signals := []os.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM}
	if sharedGroup {
		return signals
	}
	return append(signals, unix.SIGWINCH, unix.SIGCONT)
}

func (r *Relay) pass(child Child, sig syscall.Signal) {
	keyboard := sig == unix.SIGINT || sig == unix.SIGQUIT
	switch {
	case r.witness == nil && keyboard:
		// A shell acts on these only once the command that it waits for has ended.
		_ = child.SignalGroup(sig)
	case r.witness != nil && r.witness.saw(sig, keyboard) && inOurGroup(child.PID()):
		r.interrupted = r.interrupted || sig == unix.SIGINT
	default:
		_ = child.Signal(sig)
	}
}

func inOurGroup(pid int) bool {
	group, err := unix.Getpgid(pid)
	return err != nil || group == syscall.Getpgrp()
}

// DieIfInterrupted ends this process by INT if its whole group was sent one, as by Ctrl-C. Call it
// last, when the child has died of INT: a shell abandons its script only if its own child did too.
func (r *Relay) DieIfInterrupted() {
	if r.interrupted && os.Getpid() != 1 {
		signal.Reset(unix.SIGINT)
		_ = unix.Kill(os.Getpid(), unix.SIGINT)
		time.Sleep(time.Second) // Another thread may be the one to act on it.
	}
}
