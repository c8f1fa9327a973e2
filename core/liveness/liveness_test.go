package liveness

import (
	"errors"
	"io/fs"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/reaper/reaper/internal/flock"
	"github.com/reaper/reaper/internal/proc"
)

// machine is what a probe would find.
type machine struct {
	held    bool
	file    flock.FileID
	lockErr error
	process error
	booted  time.Time
	started time.Time
}

func (m machine) probe() *Probe {
	return &Probe{
		Host: "here", self: proc.Identity{PID: 1, Boot: "this-boot"},
		lock:     func(string) (bool, flock.FileID, error) { return m.held, m.file, m.lockErr },
		check:    func(proc.Identity) error { return m.process },
		started:  func(int) (time.Time, error) { return m.started, m.process },
		bootTime: func() time.Time { return m.booted },
	}
}

func subject(host, boot string, lock flock.FileID) Subject {
	return Subject{Host: host, Owner: Owner{Identity: proc.Identity{PID: 42, Boot: boot}, Lock: lock}}
}

func TestJudge(t *testing.T) {
	unseen := errors.New("it is in another PID namespace")
	local, elsewhere := subject("here", "this-boot", 7), subject("there", "their-boot", 7)
	lapsed := func(s Subject) Subject { s.LeaseLapsed = true; return s }
	shared := func(s Subject) Subject { s.SharedLedger = true; return s }
	for name, test := range map[string]struct {
		Subject
		machine
		want State
	}{
		"lock held, process out of sight":             {local, machine{held: true, file: 7, process: unseen}, Alive},
		"lock held, lease lapsed":                     {lapsed(elsewhere), machine{held: true, file: 7}, Alive},
		"lock free, process running":                  {local, machine{file: 7}, Alive},
		"lock file deleted, process running":          {local, machine{lockErr: fs.ErrNotExist}, Alive},
		"lease lapsed, process running":               {lapsed(local), machine{file: 7}, Alive},
		"lock free, process out of sight":             {local, machine{file: 7, process: unseen}, Dead},
		"lock free, in a container with another name": {subject("box", "this-boot", 7), machine{file: 7, process: unseen}, Dead},
		"lock file replaced, process out of sight":    {local, machine{file: 8, process: unseen}, Unknown},
		"lock file deleted, process out of sight":     {local, machine{lockErr: fs.ErrNotExist, process: unseen}, Unknown},
		"lock file deleted, process gone":             {local, machine{lockErr: fs.ErrNotExist, process: proc.ErrGone}, Dead},
		"lock probe denied, process gone":             {local, machine{lockErr: fs.ErrPermission, process: proc.ErrGone}, Unknown},
		"another host, lock free on a shared disk":    {elsewhere, machine{file: 7, process: proc.ErrGone}, Unknown},
		"another host, lease lapsed":                  {lapsed(elsewhere), machine{lockErr: fs.ErrNotExist}, Dead},
		"another boot":                                {subject("here", "last-boot", 7), machine{file: 7}, Dead},
		"a clone of this host":                        {shared(subject("here", "their-boot", 7)), machine{lockErr: fs.ErrNotExist}, Unknown},
		"owner by pid, running":                       {subject("here", "this-boot", 0), machine{}, Alive},
		"owner by pid, gone or reused":                {subject("here", "this-boot", 0), machine{process: proc.ErrGone}, Dead},
		"owner by pid, probe denied":                  {subject("here", "this-boot", 0), machine{process: fs.ErrPermission}, Unknown},
	} {
		t.Run(name, func(t *testing.T) {
			if got := test.probe().Judge(test.Subject); got.State != test.want || got.Evidence == "" {
				t.Errorf("got %+v, want %s with evidence", got, test.want)
			}
		})
	}
}

func TestAClockStepLeavesOurOwnerAlive(t *testing.T) {
	now := time.Now()
	for _, step := range []time.Duration{3 * time.Second, -3 * time.Second, 12 * time.Hour, -12 * time.Hour} {
		for _, lock := range []flock.FileID{0, 7} {
			s := subject("here", "this-boot", lock)
			s.Owner.Started = now
			stepped := machine{held: lock != 0, file: lock, booted: now.Add(step), started: now.Add(step)}
			if got := stepped.probe().Judge(s); got.State != Alive {
				t.Errorf("after a step of %s, lock %d: %+v", step, lock, got)
			}
		}
	}
}

func TestJudgeForeign(t *testing.T) {
	recorded := time.Now()
	for name, test := range map[string]struct {
		machine
		want     State
		rebooted bool
	}{
		"started 2 s before": {machine{started: recorded.Add(-2 * time.Second)}, Alive, false},
		"started 2 s after":  {machine{started: recorded.Add(2 * time.Second)}, Alive, false},
		"pid reused":         {machine{started: recorded.Add(2001 * time.Millisecond)}, Dead, false},
		"gone":               {machine{process: proc.ErrGone}, Dead, false},
		"gone in a restart":  {machine{process: proc.ErrGone, booted: recorded.Add(time.Hour)}, Dead, true},
		"unreadable":         {machine{process: fs.ErrPermission}, Unknown, false},
	} {
		t.Run(name, func(t *testing.T) {
			if got := test.probe().JudgeForeign(42, recorded, recorded); got.State != test.want || got.Rebooted.IsZero() == test.rebooted {
				t.Errorf("got %+v, want %s, rebooted %t", got, test.want, test.rebooted)
			}
		})
	}
}

func TestHostNamesThatDifferStayApartInALabel(t *testing.T) {
	seen := map[string]string{}
	for _, name := range []string{"", "ci-1", "ci 1", "ci/1", "ci:1"} {
		t.Setenv("REAPER_HOST", name)
		id := hostID()
		if other, taken := seen[id]; taken || id != labelSafe(id[:min(len(id), 48)])+id[min(len(id), 48):] {
			t.Errorf("%q gives %q, which is unsafe or %q's too", name, id, other)
		}
		seen[id] = name
	}
}

func TestAMacKeepsTheNameThatItFirstHad(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("making a link needs a privilege there")
	}
	dir := filepath.Join(t.TempDir(), "reaper")
	if first, later := firstName(dir, "home.local"), firstName(dir, "dhcp-17.example.org"); first != "home.local" || later != first {
		t.Errorf("it was %q, and then %q", first, later)
	}
	if got := firstName(filepath.Join(dir, nameFile, "no-folder"), "now"); got != "now" {
		t.Errorf("where nothing can be written it is %q", got)
	}
}

func TestARestartIsSeenWhereBootsHaveNoID(t *testing.T) {
	booted := time.Now()
	for started, want := range map[time.Duration]time.Time{-time.Hour: booted, -time.Second: {}, time.Hour: {}} {
		for _, lock := range []flock.FileID{0, 7} {
			probe, s := machine{file: lock, process: proc.ErrGone, booted: booted}.probe(), subject("here", "", lock)
			probe.self.Boot, s.Owner.Started = "", booted.Add(started)
			if got := probe.Judge(s); got.State != Dead || !got.Rebooted.Equal(want) {
				t.Errorf("an owner that started %s after the machine, with lock %d: %+v", started, lock, got)
			}
		}
	}
}
