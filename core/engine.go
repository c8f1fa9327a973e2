package core

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/reaper/reaper/core/internal/dispatch"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/core/liveness"
	"github.com/reaper/reaper/core/sweep"
	"github.com/reaper/reaper/core/watchdog"
	"github.com/reaper/reaper/internal/contain"
	"github.com/reaper/reaper/sdk"
)

// sweepUnwind is how long Close gives a cancelled start-up sweep to put its files away.
const sweepUnwind = 100 * time.Millisecond

var errClosed = errors.New("the engine is closed")

// Engine is one ledger and one set of backends. Any number of goroutines may use it.
type Engine struct {
	options Options
	// namedDirs means that the caller chose the plugin folders.
	namedDirs bool
	// sweeper ends process trees itself, so that a run can always be closed.
	sweeper *sweep.Sweeper
	pool    *dispatch.Pool
	token   string

	mu       sync.Mutex
	closed   bool
	runs     map[*Run]struct{}
	watchdog *watchdog.Handle
	// leftOver means that a closed run is still in the ledger.
	leftOver bool
	// swept is nil until the start-up sweep begins, and closed when it ends.
	swept       chan struct{}
	cancelSweep context.CancelFunc
}

// Open returns an Engine. It starts no process and writes nothing until there is work.
func Open(ctx context.Context, options Options) (*Engine, error) {
	options, err := options.resolve()
	if err != nil {
		return nil, err
	}
	named := len(options.PluginDirs) > 0
	if !named {
		options.PluginDirs = defaultPluginDirs(options.Program)
	}
	e, err := newEngine(ctx, options)
	if err == nil {
		e.namedDirs = named
	}
	return e, err
}

func newEngine(ctx context.Context, options Options) (*Engine, error) {
	probe, err := liveness.NewProbe()
	if err != nil {
		return nil, err
	}
	var store ledger.Store = ledger.NewFiles(options.CacheDir)
	if options.Ledger != "" && options.Mode != ModeOff {
		if options.OpenLedger == nil {
			return nil, errors.New("it cannot open a shared ledger: give core.Init the same OpenLedger as core.Open")
		}
		if store, err = options.OpenLedger(ctx, options.Ledger, options.CacheDir); err != nil {
			return nil, err
		}
	}
	backends := map[string]sdk.Opener{contain.Backend: contain.Open}
	maps.Copy(backends, options.Backends)
	catalog := dispatch.Catalog{InProcess: backends, Dirs: options.PluginDirs, CacheDir: options.CacheDir, CallTimeout: options.CallTimeout, Logger: options.Logger}
	return &Engine{
		options: options, pool: dispatch.NewPool(catalog), token: randomHex(), runs: map[*Run]struct{}{},
		sweeper: &sweep.Sweeper{Store: store, Catalog: catalog, Probe: probe, Logger: options.Logger, Progress: options.Progress},
	}, nil
}

// Close closes every run that is still open, and ends the plugins and the watchdog. What cannot be
// reaped now is left to the watchdog, and then to the next sweep.
func (e *Engine) Close(ctx context.Context) error {
	e.mu.Lock()
	again, runs := e.closed, slices.Collect(maps.Keys(e.runs))
	e.closed = true
	e.mu.Unlock()
	if again {
		return nil
	}
	failures := make([]error, len(runs))
	var closing sync.WaitGroup
	for i, run := range runs {
		closing.Go(func() { _, failures[i] = run.Close(ctx) })
	}
	closing.Wait()
	e.dismissWatchdog(e.stopSweep())
	e.pool.Close()
	return errors.Join(append(failures, e.sweeper.Store.Close())...)
}

func (e *Engine) dismissWatchdog(unswept bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	switch {
	case e.watchdog == nil:
	case unswept:
		e.watchdog.Sweep()
		e.watchdog.Detach()
	case e.leftOver:
		e.watchdog.Detach()
	default:
		e.watchdog.Quit()
	}
}

// startSweep begins the start-up sweep, once. The caller holds mu.
func (e *Engine) startSweep() {
	if e.swept != nil {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	e.swept, e.cancelSweep = make(chan struct{}), cancel
	// Other runs' troubles are not this host's output. They are in the receipts.
	quiet := *e.sweeper
	if quiet.Progress = nil; !quiet.Logger.IsDebug() {
		quiet.Logger, quiet.Catalog.Logger = hclog.NewNullLogger(), hclog.NewNullLogger()
	}
	go func() {
		defer close(e.swept)
		report, err := quiet.Sweep(ctx, sweep.Options{LeaveOwn: true})
		quiet.Logger.Debug("the start-up sweep has ended", "error", errors.Join(err, report.Err()))
	}()
}

// stopSweep reports whether it cut the start-up sweep short.
func (e *Engine) stopSweep() bool {
	if e.swept == nil {
		return false
	}
	defer e.cancelSweep()
	select {
	case <-e.swept:
		return false
	default:
	}
	e.cancelSweep()
	select {
	case <-e.swept:
	case <-time.After(sweepUnwind):
	}
	return true
}

// open returns the engine's lasting connection to a backend that has a kind.
func (e *Engine) open(ctx context.Context, backend Target, kind sdk.Kind) (*dispatch.Conn, error) {
	target, err := backend.parse()
	if err != nil {
		return nil, err
	}
	conn, err := e.pool.Open(ctx, target, "")
	if err == nil && kind != "" && !slices.Contains(conn.Kinds, kind) {
		return nil, invalid("backend %s has no kind %q; it has %v", conn.Name, kind, conn.Kinds)
	}
	return conn, err
}

func (e *Engine) isOff() bool { return e.options.Mode == ModeOff }
