package remoteapi

import (
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/reaper/reaper/internal/sleep"
	"github.com/reaper/reaper/plugins/remote-api/internal/profile"
	"github.com/reaper/reaper/sdk"
)

// maxHold is the longest Retry-After that a call sits out. A longer one is left to the host.
const maxHold = time.Minute

// pacer keeps calls under the profile's rate, and holds back all calls to a route after a 429.
// Providers throttle by route, and throttled deletes must not hold back a lease's renewal.
type pacer struct {
	limiter   *rate.Limiter
	mu        sync.Mutex
	heldUntil map[profile.Route]time.Time
}

func newPacer(r profile.Rate) *pacer {
	return &pacer{limiter: rate.NewLimiter(rate.Limit(r.PerSecond), r.Burst), heldUntil: map[profile.Route]time.Time{}}
}

func (p *pacer) hold(route profile.Route, wait time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if until := time.Now().Add(wait); until.After(p.heldUntil[route]) {
		p.heldUntil[route] = until
	}
}

func (p *pacer) admit(ctx context.Context, route profile.Route) error {
	if err := p.awaitHold(ctx, route); err != nil {
		return err
	}
	if err := p.limiter.Wait(ctx); err != nil {
		return sdk.Retry(fmt.Errorf("%s was not sent: %w", route, err), 0)
	}
	return nil
}

func (p *pacer) awaitHold(ctx context.Context, route profile.Route) error {
	p.mu.Lock()
	until := p.heldUntil[route]
	p.mu.Unlock()
	wait := time.Until(until)
	if wait <= 0 {
		return nil
	}
	if deadline, ok := ctx.Deadline(); wait > maxHold || ok && deadline.Before(until) {
		return sdk.Retry(fmt.Errorf("%s was not sent: the provider answered 429, and asks to wait %s more", route, wait.Round(time.Second)), wait)
	}
	return sitOut(ctx, wait)
}

// sitOut calls a wait that was cut short transient.
func sitOut(ctx context.Context, d time.Duration) error {
	if err := sleep.For(ctx, d); err != nil {
		return sdk.Retry(err, 0)
	}
	return nil
}

// poll asks until the answer is yes or an error, or patience has run out.
func poll(ctx context.Context, patience time.Duration, done func() (bool, error)) (bool, error) {
	end := time.Now().Add(patience)
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		ok, err := done()
		if ok || err != nil || !time.Now().Before(end) {
			return ok, err
		}
		pause = min(pause, time.Until(end))
		// Leave time to say what was seen, which a bare timeout would not.
		if deadline, bounded := ctx.Deadline(); bounded && time.Until(deadline) < 2*pause {
			return false, nil
		}
		if err := sitOut(ctx, pause); err != nil {
			return false, err
		}
	}
}
