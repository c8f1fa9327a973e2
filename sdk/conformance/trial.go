package conformance

import (
	"context"
	"crypto/rand"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/reaper/reaper/internal/sleep"
	"github.com/reaper/reaper/sdk"
	"github.com/reaper/reaper/sdk/plugin"
)

const pollInterval = 50 * time.Millisecond

// A trial is one run of a case. As in package testing, a failure ends the calling goroutine.
type trial struct {
	*suite
	ctx context.Context
	// stem begins every name that the case uses, so that even a plugin which matches by prefix or
	// pattern reaches nothing but the case's own resources.
	stem string

	mu              sync.Mutex
	failures, notes []string
	cleanups        []func()
}

func newTrial(s *suite) *trial {
	return &trial{suite: s, stem: "reaper-test-" + strings.ToLower(rand.Text()[:10])}
}

func (t *trial) run(ctx context.Context, body func(*trial)) (Outcome, string) {
	var cancel context.CancelFunc
	t.ctx, cancel = context.WithTimeout(ctx, t.config.Timeout)
	defer cancel()
	together(func() { body(t) })

	t.ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), t.config.Timeout)
	defer cancel()
	for _, cleanup := range slices.Backward(t.cleanups) {
		together(cleanup)
	}
	if len(t.failures) > 0 {
		together(t.removeStrays)
		return Failed, strings.Join(slices.Compact(t.failures), "; ")
	}
	return Passed, strings.Join(t.notes, "; ")
}

// removeStrays finds by the stem what a faulty plugin has made under another name than it said.
func (t *trial) removeStrays() {
	for _, kind := range t.config.Kinds {
		var found []sdk.Resource
		// The case has failed already, so nothing here is tried twice or reported.
		_ = t.once(func() (err error) {
			found, err = t.client.List(t.ctx, sdk.Filter{Kind: kind})
			return err
		})
		for _, resource := range found {
			if strings.Contains(resource.Name, t.stem) {
				_ = t.once(func() error { return t.client.RemoveByName(t.ctx, resource.Ref) })
			}
		}
	}
}

func together(steps ...func()) {
	var running sync.WaitGroup
	for _, step := range steps {
		running.Go(step)
	}
	running.Wait()
}

// concurrently runs the steps at once, and ends the case if one fails.
func (t *trial) concurrently(steps ...func()) {
	together(steps...)
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.failures) > 0 {
		runtime.Goexit()
	}
}

func (t *trial) failf(format string, args ...any) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.failures = append(t.failures, fmt.Sprintf(format, args...))
	runtime.Goexit()
}

func (t *trial) check(err error, doing string) {
	if err != nil {
		t.failf("%s: %v", doing, err)
	}
}

// notef records what a case could not check.
func (t *trial) notef(format string, args ...any) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.notes = append(t.notes, fmt.Sprintf(format, args...))
}

func (t *trial) cleanup(step func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.cleanups = append(t.cleanups, step)
}

func (t *trial) name(suffix string) string { return t.stem + "-" + suffix }

func (t *trial) pause(d time.Duration) bool { return sleep.For(t.ctx, d) == nil }

func (t *trial) eventually(what string, done func() bool) {
	for !done() {
		if !t.pause(pollInterval) {
			t.failf("waited in vain until %s", what)
		}
	}
}

// once makes a call within the plugin's concurrency.
func (t *trial) once(call func() error) error {
	select {
	case t.slots <- struct{}{}:
		defer func() { <-t.slots }()
		return call()
	case <-t.ctx.Done():
		return t.ctx.Err()
	}
}

// retrying repeats a call whose failure is transient, as a host does.
func (t *trial) retrying(call func() error) error {
	for {
		err := t.once(call)
		if verdict := sdk.Classify(err); verdict.Class != sdk.Transient || !t.pause(max(verdict.Wait, pollInterval)) {
			return err
		}
	}
}

// launch starts a further plugin process, which ends with the case at the latest.
func (t *trial) launch(config plugin.Config) *plugin.Client {
	client, err := launch(t.ctx, config)
	t.check(err, fmt.Sprintf("open %q in another plugin process", config.Open.Target))
	t.cleanup(func() { _ = client.Close() })
	return client
}

// answer describes the end of a call for a failure message.
func answer(err error) string {
	if err == nil {
		return "success"
	}
	return fmt.Sprintf("a %s error (%q)", sdk.Classify(err).Class, err)
}

func isGone(err error) bool { return sdk.Classify(err).Class == sdk.Gone }
