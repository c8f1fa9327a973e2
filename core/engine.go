package core

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"sync"

	"github.com/reaper/reaper/core/internal/backup"
	"github.com/reaper/reaper/core/internal/computer"
	"github.com/reaper/reaper/core/internal/dispatch"
	"github.com/reaper/reaper/core/internal/mirror"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/core/liveness"
	"github.com/reaper/reaper/core/sweep"
	"github.com/reaper/reaper/core/watchdog"
	"github.com/reaper/reaper/internal/contain"
	"github.com/reaper/reaper/internal/text"
	"github.com/reaper/reaper/sdk"
)

var errClosed = errors.New("the engine is closed")

// Engine is one ledger and one set of backends. Any number of goroutines may use it.
type Engine struct {
	options Options
	// sweeper ends process trees itself, so that a run can always be closed.
	sweeper *sweep.Sweeper
	pool    *dispatch.Pool
	keeper  *backup.Keeper
	token   string
	// life is that of the process, which only in the simulator can be seen to end.
	life context.Context
	// hold opens program, which is the reaper command, and the plugins.
	hold    sync.Once
	program *os.File

	mu       sync.Mutex
	closed   bool
	runs     map[*Run]struct{}
	watchdog *watchdog.Handle
	// woken means that it has more to do than wait for this process's death.
	woken bool
	// leftOver means that a closed run is still in the ledger.
	leftOver bool
	// startUp is nil until the start-up sweep begins.
	startUp *startUp
	// rehearsing means that there is to be none.
	rehearsing bool
	// closing is closed once the runs have been.
	closing chan struct{}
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
	return newEngine(ctx, options, named)
}

func newEngine(ctx context.Context, options Options, namedDirs bool) (*Engine, error) {
	probe, err := liveness.NewProbeContext(ctx)
	if err != nil {
		return nil, err
	}
	var store ledger.Store = ledger.NewFiles(options.CacheDir)
	if options.Ledger != "" && options.Mode != ModeOff {
		if store, err = options.openLedger(ctx); err != nil {
			return nil, err
		}
	}
	if store.Shared() {
		store = mirror.New(store, options.CacheDir, options.Ledger)
	}
	keeper := backup.New(store, options.CacheDir, probe.Host, options.Logger)
	life := context.Background()
	if _, keeper.Simulated = computer.Of(ctx); keeper.Simulated {
		life = ctx
	}
	backends := map[string]sdk.Opener{contain.Backend: contain.Open}
	maps.Copy(backends, options.Backends)
	catalog := dispatch.Catalog{InProcess: backends, Dirs: options.PluginDirs, Named: namedDirs, CacheDir: options.CacheDir, CallTimeout: options.CallTimeout, Logger: options.Logger, Held: &dispatch.Held{}}
	pool := dispatch.NewPool(catalog)
	e := &Engine{
		options: options, pool: pool, token: randomHex(), runs: map[*Run]struct{}{},
		keeper: keeper, life: life, closing: make(chan struct{}),
		sweeper: &sweep.Sweeper{Store: store, Catalog: catalog, Probe: probe, Logger: options.Logger, Progress: options.Progress, Owners: pool},
	}
	e.sweeper.Watch = e.watch
	return e, nil
}

// Close closes every run that is still open, and ends the plugins and the watchdog. What cannot be
// reaped now is left to the watchdog, and then to the next sweep. In mode sweep, Close first lets the
// start-up sweep finish.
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
	close(e.closing)
	e.dismissWatchdog(e.stopSweep(ctx))
	e.pool.Close()
	e.keeper.Close()
	e.hold.Do(func() {})
	e.sweeper.Catalog.Held.Close()
	_ = e.program.Close()
	return errors.Join(append(failures, e.sweeper.Store.Close())...)
}

// open returns the engine's lasting connection to a backend that has a kind.
func (e *Engine) open(ctx context.Context, backend Target, kind sdk.Kind) (*dispatch.Conn, error) {
	target, err := backend.parse()
	if err != nil {
		return nil, err
	}
	conn, err := e.pool.Open(ctx, target, "")
	if err == nil && kind != "" && !slices.Contains(conn.Kinds, kind) {
		return nil, invalid("backend %s has no kind %q; it has %v%s", conn.Name, kind, conn.Kinds, text.Suggest(kind, conn.Kinds))
	}
	return conn, err
}

// openKind is open for a kind that may have been left to its default, which it fills in.
func (e *Engine) openKind(ctx context.Context, backend Target, kind *sdk.Kind) (*dispatch.Conn, error) {
	conn, err := e.open(ctx, backend, "")
	if err != nil {
		return nil, err
	}
	*kind = cmp.Or(*kind, conn.DefaultKind())
	return e.open(ctx, backend, *kind)
}

func (e *Engine) isOff() bool { return e.options.Mode == ModeOff }
