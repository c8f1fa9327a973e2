//go:build unix

package contain

import (
	"slices"
	"time"
)

// activity is what can be seen from outside of a process at work. What a system does not show, or
// does not show to this user, stays zero.
type activity struct {
	// input is the pipe or socket that it takes its work from, and unread how much waits there.
	input  pipeID
	unread int
	// outputs are the pipes that it can write to.
	outputs []outputPipe
	// runnable means that a thread of it is running, or waits for a processor or a disk.
	runnable bool
	// subshell means that it was forked, and has started no other program in its place.
	subshell bool
	cpu      time.Duration
	written  uint64
	// position adds up how far it has read in large files.
	position int64
}

type outputPipe struct {
	id pipeID
	// standard means that it is the standard output or standard error.
	standard bool
	full     bool
}

func (a activity) writesTo(id pipeID) bool {
	return slices.ContainsFunc(a.outputs, func(output outputPipe) bool { return output.id == id })
}

func (a activity) printsTo(id pipeID) bool {
	return slices.ContainsFunc(a.outputs, func(output outputPipe) bool { return output.id == id && output.standard })
}

// observeIn leaves out an input that the whole tree has inherited, or that the process feeds itself.
// An inner tree's keeper has only its starter's orders there.
func observeIn(r *record, p process) activity {
	a := observe(p.pid)
	if a.input == r.Input || a.writesTo(a.input) || a.input != 0 && isKeeper(p.pid) {
		a.input, a.unread = 0, 0
	}
	return a
}
