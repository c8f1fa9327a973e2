// Package relay makes signals reach a wrapped command as if there were no wrapper: once each.
package relay

import (
	"os"
	"os/signal"
	"sync"
	"syscall"
)

// Child is the wrapped command.
type Child interface {
	PID() int
	Signal(syscall.Signal) error
	// SignalGroup also signals the process group that the child leads.
	SignalGroup(syscall.Signal) error
}

// Relay holds the signals that this process receives, until there is a child to pass them to.
type Relay struct {
	signals chan os.Signal
	// witness is nil unless the child shares this process's group.
	witness *witness
	// interrupted means that an INT was sent to the whole group.
	interrupted bool
	caught      bool
	cancelled   chan struct{}
}

// Catch starts catching signals. sharedGroup says whether the child will stay in this process's
// group, where whatever is sent to the group reaches it directly.
func Catch(sharedGroup bool) *Relay {
	r := &Relay{signals: make(chan os.Signal, 32), cancelled: make(chan struct{})}
	if sharedGroup {
		r.witness = newWitness()
	}
	for _, sig := range relayed(sharedGroup) {
		// What is ignored, as under nohup, stays so for the child.
		if !signal.Ignored(sig) {
			signal.Notify(r.signals, sig)
		}
	}
	// Go would die of writing to a closed output, and the child is the one to learn of that.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	return r
}

// Forward passes signals on until done is closed.
func (r *Relay) Forward(child Child, done <-chan struct{}) {
	cancel := sync.OnceFunc(func() { close(r.cancelled) })
	for {
		select {
		case sig := <-r.signals:
			r.caught = true
			r.pass(child, sig.(syscall.Signal))
			if sig == syscall.SIGTERM || sig == syscall.SIGINT || sig == syscall.SIGHUP {
				cancel()
			}
		case <-done:
			r.interrupted = r.witness.dismiss() || r.interrupted
			return
		}
	}
}

// Cancelled is closed once Forward has passed on a TERM, INT or HUP, or the child has had it directly.
func (r *Relay) Cancelled() <-chan struct{} { return r.cancelled }

// Caught reports, after Forward, whether there was any signal.
func (r *Relay) Caught() bool { return r.caught || r.interrupted || len(r.signals) > 0 }

// Stop gives signals their usual effect again.
func (r *Relay) Stop() {
	signal.Stop(r.signals)
	r.witness.dismiss()
}
