// Package ending puts a process's status into the ledger's words.
package ending

import (
	"syscall"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/internal/contain"
)

// Of is for a process that has ended by itself, or by somebody else's signal.
func Of(status syscall.WaitStatus) ledger.Exit {
	exit := ledger.Exit{Cause: ledger.Exited, Status: contain.ExitCode(status)}
	if exit.Failed = exit.Status != 0; status.Signaled() {
		exit.Cause, exit.Signal = ledger.Signalled, signalName(status.Signal())
	}
	return exit
}
