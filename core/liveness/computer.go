package liveness

import (
	"context"
	"time"

	"github.com/reaper/reaper/core/internal/computer"
	"github.com/reaper/reaper/internal/flock"
	"github.com/reaper/reaper/internal/proc"
)

// thisComputer is the real one.
type thisComputer struct{}

func (thisComputer) Host() string                            { return hostID() }
func (thisComputer) Self() (proc.Identity, error)            { return proc.Self() }
func (thisComputer) Identify(pid int) (proc.Identity, error) { return proc.Identify(pid) }
func (thisComputer) Check(process proc.Identity) error       { return process.Check() }
func (thisComputer) BootTime() time.Time                     { return proc.BootTime() }

func (thisComputer) ProbeLock(path string) (bool, flock.FileID, error) { return flock.Probe(path) }

// NewProbe returns a probe of the real machine.
func NewProbe() (*Probe, error) { return NewProbeContext(context.Background()) }

// NewProbeContext is NewProbe, except within reaper's own simulator.
func NewProbeContext(ctx context.Context) (*Probe, error) {
	c, simulated := computer.Of(ctx)
	if !simulated {
		c = thisComputer{}
	}
	self, err := c.Self()
	if err != nil {
		return nil, err
	}
	started := func(pid int) (time.Time, error) {
		id, err := c.Identify(pid)
		return id.Started(), err
	}
	return &Probe{
		Host: c.Host(), self: self,
		lock: c.ProbeLock, check: c.Check, identify: c.Identify, started: started, bootTime: c.BootTime,
	}, nil
}
