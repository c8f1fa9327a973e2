package serve

import (
	"net/http"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/reaper/reaper/core"
)

type metrics struct {
	registry  *prometheus.Registry
	runs      *prometheus.GaugeVec
	removals  *prometheus.CounterVec
	failures  *prometheus.CounterVec
	sweepTime prometheus.Histogram
	orphans   atomic.Pointer[orphans]
}

func newMetrics() *metrics {
	m := &metrics{registry: prometheus.NewRegistry()}
	m.orphans.Store(&orphans{})
	m.registry.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with := promauto.With(m.registry)
	m.runs = with.NewGaugeVec(prometheus.GaugeOpts{
		Name: "reaper_runs", Help: "Runs in the ledger after the last sweep.",
	}, []string{"verdict"})
	m.removals = with.NewCounterVec(prometheus.CounterOpts{
		Name: "reaper_removals_total", Help: "Removals that this sweeper has tried.",
	}, []string{"backend", "outcome"})
	m.failures = with.NewCounterVec(prometheus.CounterOpts{
		Name: "reaper_failures_total", Help: "Sweeps and reconciles in which anything failed.",
	}, []string{"task"})
	m.sweepTime = with.NewHistogram(prometheus.HistogramOpts{
		Name: "reaper_sweep_duration_seconds", Help: "How long sweeps took.", Buckets: prometheus.ExponentialBuckets(0.005, 3, 11),
	})
	for _, where := range []reach{here, elsewhere} {
		with.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "reaper_oldest_orphan_age_seconds", Help: "How long the oldest run that is not reaped has been over, or 0.",
			ConstLabels: prometheus.Labels{"reach": string(where)},
		}, func() float64 { return secondsSince(m.orphans.Load().oldest(where)) })
	}
	return m
}

func secondsSince(t time.Time) float64 {
	if t.IsZero() {
		return 0
	}
	return max(0, time.Since(t).Seconds())
}

func (m *metrics) setFleet(runs []core.RunStatus, left orphans) {
	m.orphans.Store(&left)
	counts := map[core.Verdict]float64{core.Alive: 0, core.Over: 0, core.Unknown: 0}
	for _, run := range runs {
		counts[run.Verdict]++
	}
	for verdict, count := range counts {
		m.runs.WithLabelValues(string(verdict)).Set(count)
	}
}

func (m *metrics) handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{})
}
