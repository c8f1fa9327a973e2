package core

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/internal/contain"
	"github.com/reaper/reaper/sdk"
)

// Rehearse does all that comes before a command can work in a new run, and takes it back: it writes the
// run, and starts the watchdog, the backends' captures and a process tree. It sweeps nothing.
func (e *Engine) Rehearse(ctx context.Context, backends ...Target) error {
	if e.isOff() {
		return nil
	}
	options := e.options
	// A cache folder that is not there is not made: another one beside it shows as much.
	if _, err := os.Stat(options.CacheDir); errors.Is(err, fs.ErrNotExist) {
		above := filepath.Dir(options.CacheDir)
		for !isDir(above) && above != filepath.Dir(above) {
			above = filepath.Dir(above)
		}
		if options.CacheDir, err = os.MkdirTemp(above, ".reaper-"); err != nil {
			return fmt.Errorf("cannot make %s: %w", e.options.CacheDir, errors.Unwrap(err))
		}
		defer os.RemoveAll(options.CacheDir)
	}
	understudy, err := newEngine(ctx, options, e.sweeper.Catalog.Named)
	if err != nil {
		return err
	}
	understudy.rehearsing = true
	return errors.Join(understudy.rehearse(ctx, backends), understudy.Close(ctx))
}

func (e *Engine) rehearse(ctx context.Context, backends []Target) error {
	run, err := e.Begin(ctx, BeginOptions{Backends: append([]Target{contain.Backend}, backends...)})
	if err != nil {
		return err
	}
	for _, backend := range backends {
		if captureErr := run.Capture(ctx, backend); !errors.Is(captureErr, errors.ErrUnsupported) {
			err = errors.Join(err, captureErr)
		}
	}
	if err == nil && e.options.Program != "" {
		err = run.rehearseTree(ctx)
	}
	return err
}

// rehearseTree goes round Cmd, which would leave a receipt.
func (r *Run) rehearseTree(ctx context.Context) error {
	e, tree := r.engine, sdk.Ref{Kind: sdk.Sandbox, Name: treeName("reaper")}
	entry := []ledger.Entry{{Kind: tree.Kind, Name: tree.Name}}
	conn, err := r.enlist(ctx, contain.Backend, entry...)
	if err != nil {
		return err
	}
	spec := contain.Spec{CacheDir: e.options.CacheDir, Name: tree.Name, Labels: r.Labels(), Helper: e.options.Program}
	started, err := contain.Start(spec, contain.Command{Path: e.options.Program, Args: []string{e.options.Program, "version"}, Env: os.Environ()})
	if err != nil {
		return fmt.Errorf("cannot start a command: %w", err)
	}
	status, err := started.Status()
	if code := contain.ExitCode(status); err == nil && code != 0 {
		err = fmt.Errorf("cannot start a command: `reaper version` exits with %d", code)
	}
	if err := errors.Join(err, started.End(ctx), os.Remove(contain.RecordPath(spec.CacheDir, tree.Name))); err != nil {
		return err
	}
	stored, err := e.sweeper.Store.Get(ctx, r.ID())
	if record, found := stored.Find(conn.Record(stored.Host)); found {
		return e.sweeper.Store.Drop(ctx, stored, record, entry)
	}
	return err
}
