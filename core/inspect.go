package core

import (
	"context"
	"time"

	"github.com/reaper/reaper/core/internal/dispatch"
	"github.com/reaper/reaper/sdk"
)

// Runs describes every run, oldest first, from the ledger alone.
func (e *Engine) Runs(ctx context.Context) ([]RunStatus, error) { return e.sweeper.Status(ctx) }

// Verdicts is Runs without the records, in one read of the ledger however many runs it has.
func (e *Engine) Verdicts(ctx context.Context) ([]RunStatus, error) { return e.sweeper.Verdicts(ctx) }

// Survey is Inspect for every run. A backend that has not answered within patience gets an error in
// its records, and holds up no other.
func (e *Engine) Survey(ctx context.Context, patience time.Duration) ([]RunStatus, error) {
	return e.sweeper.Survey(ctx, patience)
}

// Status describes one run, from the ledger alone.
func (e *Engine) Status(ctx context.Context, id RunID) (RunStatus, error) {
	if id == "" {
		return RunStatus{}, invalid("name the run to describe")
	}
	return e.sweeper.StatusOf(ctx, id)
}

// Inspect describes one run, and asks its backends what it covers there.
func (e *Engine) Inspect(ctx context.Context, id RunID) (RunStatus, error) {
	if id == "" {
		return RunStatus{}, invalid("name the run to inspect")
	}
	return e.sweeper.Inspect(ctx, id)
}

// Settings are what an Engine made of its options and the environment.
type Settings struct {
	Mode       Mode     `json:"mode"`
	CacheDir   string   `json:"cacheDir"`
	PluginDirs []string `json:"pluginDirs"`
	// Host is this machine's name in the ledger and in labels.
	Host         string `json:"host"`
	SharedLedger bool   `json:"sharedLedger"`
}

// Settings returns the engine's settings.
func (e *Engine) Settings() Settings {
	return Settings{
		Mode: e.options.Mode, CacheDir: e.options.CacheDir, PluginDirs: append([]string{}, e.options.PluginDirs...),
		Host: e.sweeper.Probe.Host, SharedLedger: e.sweeper.Store.Shared(),
	}
}

// Plugin is a backend that an Engine can use.
type Plugin struct {
	Name string `json:"name"`
	// Path is empty for a backend that is served in this process.
	Path string `json:"path,omitempty"`
}

// Plugins lists the backends that a sweep can use, and starts none.
func (e *Engine) Plugins() []Plugin {
	catalog := e.throughPlugins().Catalog
	plugins := []Plugin{}
	for _, name := range catalog.Backends() {
		path, _ := catalog.Find(name) // Backends lists only what it finds.
		plugins = append(plugins, Plugin{Name: name, Path: path})
	}
	return plugins
}

// Describe opens a backend as a sweep would, and checks that it answers a listing.
func (e *Engine) Describe(ctx context.Context, backend Target) (sdk.Description, error) {
	target, err := backend.parse()
	if err != nil {
		return sdk.Description{}, err
	}
	pool := dispatch.NewPassPool(e.throughPlugins().Catalog)
	defer pool.Close()
	conn, err := pool.Open(ctx, target, "")
	if err != nil {
		return sdk.Description{}, err
	}
	_, err = conn.List(ctx, sdk.Filter{Kind: conn.Kinds[0], Names: []string{"reaper-" + randomHex()}})
	return conn.Description, err
}
