//go:build unix

package sim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing/synctest"
	"time"

	"github.com/reaper/reaper/sdk"
)

var (
	errKilled = errors.New("the process was killed")
	errFault  = errors.New("a simulated fault")
)

// faults are the ways in which a call may fail.
type faults int

const (
	never faults = iota
	before
	beforeOrAfter
)

// call is a process's goroutine, parked. Its effect runs in the scheduler, as all changes to the world do.
type call struct {
	process *process
	key     string
	// arrived orders calls that look alike. It is 0 until the scheduler has seen the call.
	arrived int
	faults  faults
	effect  func() error
	answer  chan error
}

// event is something that happens at a time, whatever becomes of its cause.
type event struct {
	at     time.Time
	effect func()
}

func (p *process) call(ctx context.Context, faults faults, effect func() error, what ...any) error {
	w := p.world
	if p.dead {
		return errKilled
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	key := p.name + " " + strings.ReplaceAll(strings.TrimSpace(fmt.Sprintln(what...)), w.dir, "CACHE")
	c := &call{process: p, key: key, faults: faults, effect: effect, answer: make(chan error, 1)}
	w.mu.Lock()
	w.parked = append(w.parked, c)
	w.mu.Unlock()
	select {
	case w.woken <- struct{}{}:
	default:
	}
	select {
	case err := <-c.answer:
		return err
	case <-ctx.Done():
		w.take(func(other *call) bool { return other == c })
		return ctx.Err()
	}
}

// do changes the world in a process's name, and reports whether that process lived to do it.
func (p *process) do(effect func(), what ...any) bool {
	return p.call(context.Background(), never, func() error { effect(); return nil }, what...) == nil
}

func (w *world) take(match func(*call) bool) (taken []*call) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.parked = slices.DeleteFunc(w.parked, func(c *call) bool {
		if match(c) {
			taken = append(taken, c)
		}
		return match(c)
	})
	return taken
}

func (w *world) after(delay time.Duration, effect func()) {
	w.events = append(w.events, event{time.Now().Add(delay), effect})
	slices.SortStableFunc(w.events, func(a, b event) int { return a.at.Compare(b.at) })
}

func (w *world) note(format string, args ...any) {
	w.trace = append(w.trace, fmt.Sprintf("%9.3f ", time.Since(w.began).Seconds())+fmt.Sprintf(format, args...))
}

// awaitRest lets every goroutine park. All that arrive in one rest count as arriving together,
// since the order in which the runtime ran them is no part of the seed.
func (w *world) awaitRest() {
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, c := range w.parked {
		c.arrived = cmp.Or(c.arrived, len(w.trace))
	}
}

// schedule runs the world until finished is closed.
func (w *world) schedule(finished <-chan struct{}) {
	for {
		w.awaitRest()
		if len(w.events) > 0 && !w.events[0].at.After(time.Now()) {
			due := w.events[0]
			w.events = w.events[1:]
			due.effect()
			continue
		}
		nap := time.Hour
		if next := w.choose(); next != nil {
			w.release(next)
			w.awaitRest()
			nap = w.upTo(6 * time.Millisecond)
		}
		if len(w.events) > 0 {
			nap = min(nap, time.Until(w.events[0].at))
		}
		select {
		case <-w.woken:
		default:
		}
		woken := w.woken
		if w.ready() != nil {
			woken = nil
		}
		select {
		case <-finished:
			return
		case <-woken:
		case <-time.After(nap):
		}
	}
}

func (w *world) ready() (ready []*call) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, c := range w.parked {
		if !c.process.frozen {
			ready = append(ready, c)
		}
	}
	slices.SortStableFunc(ready, func(a, b *call) int { return cmp.Or(cmp.Compare(a.key, b.key), cmp.Compare(a.arrived, b.arrived)) })
	return ready
}

// choose picks the next call, and may first do its process some harm.
func (w *world) choose() *call {
	ready := w.ready()
	if len(ready) == 0 {
		return nil
	}
	c := ready[w.dice.IntN(len(ready))]
	// Harm is likeliest where it tells: within an announcement.
	odds := 1.0
	if len(c.process.announced) > 0 {
		odds = 6
	}
	switch p := c.process; {
	case w.calm || p.sturdy:
	case w.chance(odds * w.traits.kills):
		p.kill()
	case w.chance(odds * 0.01):
		p.freeze(w.upTo(1500 * time.Millisecond))
	case len(p.announced) > 0 && w.traits.stops && w.chance(0.05):
		w.traits.stops = false
		p.freeze(2 * longestCall)
	}
	return c
}

// release answers a call together with its twins, which nothing could tell from it at a replay.
func (w *world) release(c *call) {
	if c.process.frozen {
		return
	}
	fails := !w.calm && !c.process.sturdy && c.faults != never && w.chance(w.traits.faults)
	late := fails && c.faults == beforeOrAfter && w.chance(0.5)
	twins := w.take(func(other *call) bool { return other.key == c.key && other.arrived == c.arrived })
	answers := make([]error, len(twins))
	for i, twin := range twins {
		if w.note("%s", c.key); !fails || late {
			answers[i] = twin.effect()
		}
		if fails {
			w.note("  fails; after its effect: %t", late)
			c.process.troubled, answers[i] = true, errFault
			if len(w.trace)%2 == 0 {
				answers[i] = sdk.Retry(errFault, 0)
			}
		}
	}
	// Only now, or one would run on beside the next one's effect.
	for i, twin := range twins {
		twin.answer <- answers[i]
	}
}

func (w *world) chance(odds float64) bool { return w.dice.Float64() < odds }

func (w *world) upTo(limit time.Duration) time.Duration {
	return time.Duration(w.dice.Int64N(int64(limit))) + 1
}
