package relay

import (
	"errors"
	"os"
	"syscall"
)

// OnTerminal is always true: a console sends Ctrl-C to all of its processes, and there is no other
// signal to pass on.
func OnTerminal() bool { return true }

func relayed(bool) []os.Signal { return []os.Signal{os.Interrupt} }

func (*Relay) pass(Child, syscall.Signal) {}

// DieIfInterrupted does nothing: on Windows the exit status alone tells of a Ctrl-C.
func (*Relay) DieIfInterrupted() {}

// ActAsInit fails, since no process has the id 1 on Windows.
func ActAsInit() (syscall.WaitStatus, error) { return syscall.WaitStatus{}, errors.ErrUnsupported }

type witness struct{}

func newWitness() *witness     { return nil }
func (*witness) dismiss() bool { return false }
