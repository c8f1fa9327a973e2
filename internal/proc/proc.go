// Package proc identifies processes in a way that survives pid reuse and clock steps.
package proc

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"time"
)

// ErrGone means that a process provably runs no more. A zombie is gone. Any other error from this
// package proves nothing.
var ErrGone = errors.New("no such process")

// Identity names one process for good.
type Identity struct {
	PID int `json:"pid"`
	// Start is in raw clock ticks since boot on Linux, and Unix milliseconds elsewhere.
	Start uint64 `json:"start"`
	// Boot is empty on Windows, where Start alone tells boots apart.
	Boot string `json:"boot,omitempty"`
	// Namespace names the PID and time namespaces in which PID and Start hold, on Linux.
	Namespace string `json:"namespace,omitempty"`
}

// Self identifies the calling process.
func Self() (Identity, error) { return self() }

var self = sync.OnceValues(func() (Identity, error) {
	start, err := ownStart()
	return Identity{PID: os.Getpid(), Start: start, Boot: bootID(), Namespace: namespace()}, err
})

// Identify identifies the process that has pid now.
func Identify(pid int) (Identity, error) {
	id, err := Self()
	if err != nil || pid == id.PID {
		return id, err
	}
	if pid <= 0 || pid != int(int32(pid)) {
		return Identity{}, fmt.Errorf("%d is not a process id", pid)
	}
	id.PID = pid
	id.Start, err = startOf(pid)
	return id, err
}

// Parent identifies the process that started this one, or fails with ErrGone if that has ended.
func Parent() (Identity, error) {
	here, err := Self()
	if err != nil {
		return Identity{}, err
	}
	parent, err := Identify(os.Getppid())
	// Windows goes on giving a dead parent's pid, which a younger process may have by now.
	if err == nil && (parent.Start > here.Start || hasAdopted(parent.PID)) {
		return Identity{}, fmt.Errorf("%w: it has ended", ErrGone)
	}
	return parent, err
}

// Check returns nil if the process still runs, and ErrGone if it has ended or its pid is another's.
// A process of another boot or namespace cannot be checked.
func (id Identity) Check() error {
	here, err := Self()
	switch {
	case err != nil:
		return err
	case id.Boot != here.Boot:
		return errors.New("it belongs to another boot")
	case id.Namespace != here.Namespace:
		return errors.New("it is in another PID or time namespace")
	}
	now, err := Identify(id.PID)
	if err == nil && now.Start != id.Start {
		return fmt.Errorf("%w: its pid has been reused", ErrGone)
	}
	return err
}

// Started returns when the process started, by the wall clock as it is set now.
func (id Identity) Started() time.Time { return wallTime(id.Start) }
