//go:build linux

package torture

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/internal/test/world"
)

const (
	ownersAtOnce   = 8
	sweepersAtOnce = 2
	stepsPerKill   = 2
)

// How each violation begins.
const (
	taken  = "taken from a live owner"
	leaked = "left after the last sweep"
)

var unshare = []string{"unshare", "--pid", "--fork", "--mount-proc", "--kill-child"}

var canUnshare = sync.OnceValue(func() bool { return exec.Command(unshare[0], append(unshare[1:], "true")...).Run() == nil })

type ordeal struct {
	t *testing.T
	w *world.World
	arena
	ground
	reaper string
	dice   *rand.Rand
	steps  string

	owners     []started
	born       int
	sweepers   []*world.Process
	kills      map[string]int
	violations []string
}

type started struct {
	*world.Process
	held string
}

func newOrdeal(t *testing.T, w *world.World, a arena) *ordeal {
	ground, err := a.ground()
	rig.Check(t, err)
	return &ordeal{
		t: t, w: w, arena: a, ground: ground, reaper: rig.Build(t, "cmd/reaper"),
		dice: rand.New(rand.NewPCG(*seed, 0)), steps: w.Write("steps", ""), kills: map[string]int{},
	}
}

// run returns what the witness saw.
func (o *ordeal) run(kills int) []string {
	for done := 0; done < kills && len(o.violations) == 0; {
		o.populate()
		o.awaitSteps()
		time.Sleep(time.Duration(o.dice.IntN(10_000)) * time.Microsecond) // So that kills fall anywhere in a step.
		if role := o.killOne(); role != "" {
			o.kills[role]++
			done++
		}
	}
	o.finish()
	steps, err := os.ReadFile(o.steps)
	rig.Check(o.t, err)
	count := func(step byte) int { return bytes.Count(steps, []byte{step}) }
	o.t.Logf("seed %d: killed %v; %d owners created %d, shared %d, released %d and closed %d runs",
		*seed, o.kills, o.born, count(created), count(shared), count(released), count(closed))
	return o.violations
}

func (o *ordeal) populate() {
	for len(o.owners) < ownersAtOnce {
		o.born++
		held := filepath.Join(o.w.Dir, "held", fmt.Sprint(o.born))
		rig.Check(o.t, os.MkdirAll(held, 0o700))
		told, err := json.Marshal(brief{Arena: o.arena, Reaper: o.reaper, Seed: *seed, Number: o.born, Held: held, Steps: o.steps})
		rig.Check(o.t, err)
		self, err := os.Executable()
		rig.Check(o.t, err)
		argv := []string{self}
		// In a PID namespace, only its lock shows that an owner lives, and its watchdog dies with it.
		if o.born%3 == 0 && canUnshare() {
			argv = slices.Concat(unshare, argv)
		}
		o.owners = append(o.owners, started{o.w.Start(o.w.With(ownerVariable+"="+string(told)).Command(argv[0], argv[1:]...)), held})
	}
	for o.sweepers = slices.DeleteFunc(o.sweepers, (*world.Process).Exited); len(o.sweepers) < sweepersAtOnce; {
		o.sweepers = append(o.sweepers, o.w.Start(o.w.Command(o.reaper, "sweep")))
	}
}

// awaitSteps keeps the kills from outrunning the work.
func (o *ordeal) awaitSteps() {
	size := func() int64 {
		info, err := os.Stat(o.steps)
		rig.Check(o.t, err)
		return info.Size()
	}
	want := size() + stepsPerKill
	rig.Eventually(o.t, "the owners have worked", func() bool { return size() >= want })
}

func (o *ordeal) killOne() (role string) {
	switch role = []string{"owner", "owner", "watchdog", "reaper-plugin", "sweep"}[o.dice.IntN(5)]; role {
	case "owner":
		o.killOwner(o.dice.IntN(len(o.owners)))
	default:
		found := o.w.Find(role)
		if len(found) == 0 {
			return ""
		}
		found[o.dice.IntN(len(found))].Kill()
	}
	return role
}

func (o *ordeal) killOwner(i int) {
	victim := o.owners[i]
	if victim.Exited() {
		o.t.Fatalf("an owner has ended by itself: %+v", victim.Wait())
	}
	o.checkHoldings(victim)
	victim.SignalGroup(syscall.SIGKILL) // An unshare that has only just forked takes no child with it.
	victim.Wait()
	o.owners = slices.Delete(o.owners, i, i+1)
}

// checkHoldings looks at the resource first and the claim second, since an owner lets go before it releases.
func (o *ordeal) checkHoldings(live started) {
	claims, err := os.ReadDir(live.held)
	rig.Check(o.t, err)
	for _, claim := range claims {
		exists, err := o.has(claim.Name())
		rig.Check(o.t, err)
		if _, err := os.Stat(filepath.Join(live.held, claim.Name())); err == nil && !exists {
			o.violate(taken, claim.Name(), "owner "+filepath.Base(live.held)+"\n"+o.w.Try("log", "--name", claim.Name()).Stdout)
		}
	}
}

func (o *ordeal) violate(how, what, detail string) {
	o.violations = append(o.violations, fmt.Sprintf("%s: %s %s", how, what, detail))
}

// finish kills everything, and lets one sweep clear up. A sweep that can remove nothing comes
// first: a leak made earlier may have been adopted by another owner, and so hidden.
func (o *ordeal) finish() {
	names, err := o.all()
	rig.Check(o.t, err)
	o.jam(names)
	for len(o.owners) > 0 {
		o.killOwner(0)
	}
	for _, sweeper := range o.sweepers {
		sweeper.Kill()
	}
	o.w.KillWatchdogs()
	o.w.AwaitNoProcess() // Plugins go by themselves.
	o.w.Start(o.w.Command(o.reaper, "sweep")).Wait()
	o.heal()
	if result := o.w.Start(o.w.Command(o.reaper, "sweep")).Wait(); result.Code != 0 {
		o.violate(leaked, "the sweep failed", result.Stderr)
	}
	names, err = o.all()
	rig.Check(o.t, err)
	for i, name := range names {
		if i < 5 {
			o.violate(leaked, name, o.w.Try("log", "--name", name).Stdout)
		}
	}
	for _, path := range slices.Concat(o.w.LedgerFiles(), o.w.Sockets()) {
		o.violate(leaked, path, "")
	}
	for _, process := range o.w.Processes() {
		o.violate(leaked, process.Command, "")
	}
}
