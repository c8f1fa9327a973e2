// Package liveness decides whether a run's owner is alive, dead or unknown. Only dead permits
// removal, so it takes proof; every doubt is unknown.
package liveness

import (
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/reaper/reaper/internal/flock"
	"github.com/reaper/reaper/internal/proc"
)

// State is what is known of an owner.
type State string

// The three states.
const (
	Alive   State = "alive"
	Dead    State = "dead"
	Unknown State = "unknown"
)

// Verdict is a state with the evidence for it.
type Verdict struct {
	State    State
	Evidence string
	// Lapsed means that the proof of death is a lease that was not renewed.
	Lapsed bool
	// Rebooted is when this machine started, if that is what killed the owner.
	Rebooted time.Time
}

// Owner is the process whose death ends a run.
type Owner struct {
	proc.Identity
	Started time.Time `json:"started"`
	// Lock is the lock file that the owner holds. An owner named by its pid holds none.
	Lock flock.FileID `json:"lock,omitempty"`
}

// Identify returns the process that has pid now, as an owner.
func Identify(pid int) (*Owner, error) { return identify(proc.Identify, pid) }

func identify(find func(pid int) (proc.Identity, error), pid int) (*Owner, error) {
	id, err := find(pid)
	if err != nil {
		return nil, fmt.Errorf("process %d cannot own a run: %w", pid, err)
	}
	return &Owner{Identity: id, Started: id.Started().UTC()}, nil
}

// Subject is what the ledger holds on one owner.
type Subject struct {
	Owner    Owner
	Host     string
	LockPath string
	// LeaseLapsed means that the owner asked for a lease, and has let it lapse.
	LeaseLapsed bool
	// SharedLedger means that other machines write to the ledger too.
	SharedLedger bool
}

// Probe judges owners from this process's point of view.
type Probe struct {
	Host string
	self proc.Identity

	lock     func(path string) (held bool, file flock.FileID, err error)
	check    func(proc.Identity) error
	identify func(pid int) (proc.Identity, error)
	started  func(pid int) (time.Time, error)
	bootTime func() time.Time
}

// Identify is [Identify] on the probe's machine.
func (p *Probe) Identify(pid int) (*Owner, error) { return identify(p.identify, pid) }

// PID is the id of the calling process.
func (p *Probe) PID() int { return p.self.PID }

// IsSelf reports whether the owner is the calling process.
func (p *Probe) IsSelf(owner Owner) bool { return owner.Identity == p.self }

// SameBoot reports whether the owner ran on this kernel since it last started. Where boots have no
// id, the host's id stands in.
func (p *Probe) SameBoot(owner Owner, host string) bool {
	return owner.Boot == p.self.Boot && (owner.Boot != "" || host == p.Host)
}

// bootSlack allows for a clock that was set just after the machine started.
const bootSlack = time.Minute

// Judge applies the liveness table. No clock bears on the state, so a clock step cannot change it.
func (p *Probe) Judge(s Subject) Verdict {
	verdict := p.judge(s)
	// Windows gives a boot no id, so there only the times show that a restart came after the owner.
	if verdict.State == Dead && s.Owner.Boot == "" && p.SameBoot(s.Owner, s.Host) && !s.Owner.Started.IsZero() {
		if boot := p.bootTime(); s.Owner.Started.Add(bootSlack).Before(boot) {
			verdict.Rebooted = boot
		}
	}
	return verdict
}

func (p *Probe) judge(s Subject) Verdict {
	held, file, lockErr := false, flock.FileID(0), fs.ErrNotExist
	if s.Owner.Lock != 0 {
		held, file, lockErr = p.lock(s.LockPath)
	}
	if held {
		return Verdict{State: Alive, Evidence: "its lock is held"}
	}
	sameBoot := p.SameBoot(s.Owner, s.Host)
	processErr := errors.New("it belongs to another boot")
	if sameBoot {
		processErr = p.check(s.Owner.Identity)
	}
	// Machines cloned from one image share an id. Only one of them has the lock file.
	maybeClone := s.SharedLedger && !sameBoot && lockErr != nil
	switch {
	case processErr == nil:
		return Verdict{State: Alive, Evidence: fmt.Sprintf("process %d is running", s.Owner.PID)}
	case sameBoot && lockErr == nil && file == s.Owner.Lock:
		return Verdict{State: Dead, Evidence: "its lock is free"}
	case s.Host != p.Host || maybeClone:
		if s.LeaseLapsed {
			return Verdict{State: Dead, Evidence: "its lease has lapsed", Lapsed: true}
		}
		return Verdict{State: Unknown, Evidence: "it is on host " + s.Host}
	case lockErr != nil && !errors.Is(lockErr, fs.ErrNotExist):
		return Verdict{State: Unknown, Evidence: "its lock cannot be probed: " + lockErr.Error()}
	case !sameBoot && s.Owner.Boot != "" && p.self.Boot != "":
		return Verdict{State: Dead, Evidence: "the machine has restarted since", Rebooted: p.bootTime()}
	case errors.Is(processErr, proc.ErrGone):
		return Verdict{State: Dead, Evidence: fmt.Sprintf("pid %d: %v", s.Owner.PID, processErr)}
	}
	return Verdict{State: Unknown, Evidence: fmt.Sprintf("process %d cannot be checked: %v", s.Owner.PID, processErr)}
}

// startTolerance is rightsize's.
const startTolerance = 2 * time.Second

// JudgeForeign applies rightsize's rule to a record that has no owner file, and was last written
// at modified. The rule cannot see across PID namespaces or clock steps.
func (p *Probe) JudgeForeign(pid int, recordedStart, modified time.Time) Verdict {
	started, err := p.started(pid)
	dead := Verdict{State: Dead, Evidence: fmt.Sprintf("pid %d: %v", pid, err)}
	switch {
	case err == nil && started.Sub(recordedStart).Abs() <= startTolerance:
		return Verdict{State: Alive, Evidence: fmt.Sprintf("process %d is running", pid)}
	case err == nil:
		dead.Evidence = fmt.Sprintf("pid %d belongs to a process that started at another time", pid)
	case !errors.Is(err, proc.ErrGone):
		return Verdict{State: Unknown, Evidence: err.Error()}
	}
	if boot := p.bootTime(); recordedStart.Before(boot) && modified.Before(boot) {
		dead.Rebooted = boot
	}
	return dead
}
