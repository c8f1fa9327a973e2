package core

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/reaper/reaper/core/internal/dispatch"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/sdk"
)

// Capture makes the run own what unmodified clients of a backend create, if they are given
// [Run.Environ]. kinds adds those that hold data, which a backend leaves alone by default. For a
// backend that cannot capture, the error is [errors.ErrUnsupported].
func (r *Run) Capture(ctx context.Context, backend Target, kinds ...sdk.Kind) error {
	if r.engine.isOff() {
		return nil
	}
	conn, err := r.enlist(ctx, backend)
	if err != nil {
		return err
	}
	kinds = slices.DeleteFunc(slices.Clone(kinds), func(kind sdk.Kind) bool { return !slices.Contains(conn.Kinds, kind) })
	host := captureHost{r, conn, r.expectLabelled(conn)}
	run := r.limits()
	request := sdk.CaptureRequest{
		Labels: r.Labels(), Kinds: kinds, Deadline: lastMoment(run), Host: host, OwnReusable: run.Keep.Linger > 0,
		Joined: r.joined && !r.standing || run.Keep.Longest() > 0,
	}
	if run.Lease > 0 {
		request.Lease = run.Lease + run.Keep.Longest()
	}
	capture, err := conn.Capture(ctx, request)
	if err != nil {
		return err
	}
	watching, stopWatching := context.WithCancel(context.WithoutCancel(ctx))
	go r.watchCapture(watching, conn.Name, capture, request.Deadline)
	stop := func(ctx context.Context) error {
		stopWatching()
		ctx, cancel := context.WithTimeout(ctx, r.engine.options.CallTimeout)
		defer cancel()
		// A create that may still land is no failure: the run waits for the backend to settle.
		if err := capture.Stop(ctx); err != nil {
			r.engine.options.Logger.Debug("a capture did not stop cleanly", "backend", conn.Name, "error", err)
			r.unsettle()
		}
		return nil
	}
	if err = r.publish(backend, capture.Env); err == nil {
		_, err = r.onClose(stop)
	}
	if err != nil {
		return errors.Join(err, stop(ctx))
	}
	return nil
}

// watchCapture tells the user if a capture dies, and the capture if the run's deadline is moved.
func (r *Run) watchCapture(ctx context.Context, backend string, capture sdk.Capture, deadline time.Time) {
	var look <-chan time.Time
	if capture.MoveDeadline != nil {
		look = time.Tick(rereadEvery)
	}
	for logger := r.engine.options.Logger.With("backend", backend); ; {
		select {
		case <-capture.Lost:
			r.unsettle()
			logger.Warn("a capture has died with its plugin, so the command can no longer reach the backend; what it has made will still be removed")
			return
		case <-ctx.Done():
			return
		case <-look:
		}
		r.rereadDeadline()
		if moved := lastMoment(r.limits()); !moved.Equal(deadline) {
			if err := capture.MoveDeadline(ctx, moved); err != nil && ctx.Err() == nil {
				logger.Warn("new sandboxes will still get the run's old deadline", "error", err)
			}
			// For what was made meanwhile.
			if err := r.engine.sweeper.Retime(ctx, r.ID()); err != nil && ctx.Err() == nil {
				logger.Warn("a sandbox may still have the run's old deadline", "error", err)
			}
			deadline = moved
		}
	}
}

// AddBackend is [BeginOptions.Backends] for a run that has begun.
func (r *Run) AddBackend(ctx context.Context, backend Target) error {
	if r.engine.isOff() {
		return nil
	}
	conn, err := r.enlist(ctx, backend)
	if err == nil {
		r.expectLabelled(conn)
	}
	return err
}

// expectLabelled is for a backend at which the run may own things by their label alone. If its
// listing lags, no end is clean: the run stays until a listing must show them, unless cancel is called.
func (r *Run) expectLabelled(conn *dispatch.Conn) (cancel func()) {
	if !conn.ListLags {
		return func() {}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.lagging == nil {
		r.lagging = map[*dispatch.Conn]bool{}
	}
	r.lagging[conn] = true
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.lagging, conn)
	}
}

func (r *Run) enlist(ctx context.Context, backend Target, entries ...ledger.Entry) (*dispatch.Conn, error) {
	conn, err := r.engine.open(ctx, backend, "")
	if err != nil {
		return nil, err
	}
	return conn, r.add(ctx, conn.Record(r.engine.sweeper.Probe.Host), entries)
}
