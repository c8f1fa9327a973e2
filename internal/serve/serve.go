// Package serve is the standing service. It sweeps and reconciles on an interval, reaps a local run when its
// owner dies, and reports on that over HTTP. It can also serve a backend's clients on a socket.
package serve

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sync/errgroup"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/internal/text"
)

// Options say what to do, and how often.
type Options struct {
	// Every is the time from the start of one sweep to the start of the next, unless it takes longer.
	Every time.Duration
	Sweep core.SweepOptions
	// Reconcile, if set, has a loop of its own, so that a slow one holds up no sweep.
	Reconcile *core.ReconcileOptions
	// Listener, if set, serves the page, /healthz and /metrics.
	Listener net.Listener
	// Standing, if set, is served too.
	Standing *Standing
	Logger   hclog.Logger
}

type server struct {
	Options
	engine  *core.Engine
	health  *health
	metrics *metrics
	orphans orphans
}

// Run returns nil once ctx is done and the work under way has stopped. What fails is logged and
// tried again, unless it is a wrong call.
func Run(ctx context.Context, engine *core.Engine, options Options) error {
	s := &server{Options: options, engine: engine, health: newHealth(options.Every), metrics: newMetrics()}
	s.metrics.registry.MustRegister(newReceiptCounter(engine))
	loops, ctx := errgroup.WithContext(ctx)
	loops.Go(func() error { return s.repeat(ctx, "sweep", s.sweep) })
	loops.Go(func() error {
		return engine.Vigil(ctx, s.Sweep, func(report core.Report, err error) { s.noteDeath(ctx, report, err) })
	})
	if s.Standing != nil {
		loops.Go(func() error { return s.stand(ctx) })
	}
	if s.Reconcile != nil {
		loops.Go(func() error { return s.repeat(ctx, "reconcile", s.reconcile) })
	}
	if s.Listener != nil {
		loops.Go(func() error { return s.answer(ctx) })
	}
	return loops.Wait()
}

func (s *server) repeat(ctx context.Context, task string, once func(context.Context) error) error {
	failures := s.metrics.failures.WithLabelValues(task)
	ticker := time.NewTicker(s.Every)
	defer ticker.Stop()
	for {
		switch err := once(ctx); {
		case isWrongCall(err):
			return err
		case err != nil && ctx.Err() == nil:
			failures.Inc()
			s.Logger.Error("the "+task+" failed", "error", text.Printable(err.Error()))
		}
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
	}
}

func isWrongCall(err error) bool {
	return errors.Is(err, core.ErrInvalid) || errors.Is(err, core.ErrOff)
}

// noteDeath is for the sweep of one run, whose owner has just died.
func (s *server) noteDeath(ctx context.Context, report core.Report, err error) {
	s.accountRuns(report)
	if err != nil && ctx.Err() == nil {
		s.Logger.Error("left for the next sweep", "error", text.Printable(err.Error()))
	}
}

func (s *server) accountRuns(report core.Report) {
	for _, record := range report.Runs {
		s.account(record.Resources, record.Backend, report.DryRun, "run", text.Printable(string(record.ID)), "reason", record.Reason)
	}
}

func (s *server) sweep(ctx context.Context) error {
	began := time.Now()
	report, err := s.engine.Sweep(ctx, s.Sweep)
	if report.Runs == nil {
		s.health.note(err)
		return err
	}
	s.health.note(nil)
	s.metrics.sweepTime.Observe(time.Since(began).Seconds())
	s.accountRuns(report)
	if s.Listener == nil {
		return err
	}
	runs, verdictsErr := s.engine.Verdicts(ctx)
	if verdictsErr == nil {
		s.orphans = s.orphans.after(report, runs, began)
		s.metrics.setFleet(runs, s.orphans)
	}
	return errors.Join(err, verdictsErr)
}

func (s *server) reconcile(ctx context.Context) error {
	result, err := s.engine.Reconcile(ctx, *s.Reconcile)
	s.account(result.Resources, result.Backend, result.DryRun, "by", "reconcile")
	return err
}

// account counts and logs the removals among some results. Failures are logged with their task's.
func (s *server) account(results []core.ResourceResult, backend string, planned bool, about ...any) {
	for _, r := range results {
		if r.Outcome != ledger.Spared && !planned {
			s.metrics.removals.WithLabelValues(backend, string(r.Outcome)).Inc()
		}
		if r.Outcome != ledger.Removed {
			continue
		}
		message := "removed"
		if planned {
			message = "would remove"
		}
		s.Logger.With(about...).Info(message, "backend", backend, "kind", r.Kind, "name", text.Printable(r.Name))
	}
}

func (s *server) answer(ctx context.Context) error {
	routes := http.NewServeMux()
	routes.Handle("GET /{$}", newPage(s.engine, s.Listener))
	routes.Handle("GET /healthz", s.health)
	routes.Handle("GET /metrics", s.metrics.handler())
	web := &http.Server{Handler: routes, ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute}
	defer context.AfterFunc(ctx, func() { _ = web.Close() })()
	if err := web.Serve(s.Listener); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("cannot serve HTTP: %w", err)
	}
	return nil
}
