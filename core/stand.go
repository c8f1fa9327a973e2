package core

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"

	"github.com/reaper/reaper/core/internal/dispatch"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/internal/proc"
	"github.com/reaper/reaper/internal/text"
	"github.com/reaper/reaper/sdk"
)

// Stand serves a backend's clients on a listening Unix socket, for no one run. Each process that asks
// for its resources to be cleaned up gets a run of its own, with a watchdog, and processes that ask for the
// same ones share them. Nothing else is owned. Those runs last until their processes end, whatever becomes of
// the caller. Of options, only Grace, Lease and KeepOnFailure are read.
//
// The caller stops the capture, and closes the socket. For a backend that cannot do this, the error is
// [errors.ErrUnsupported].
func (e *Engine) Stand(ctx context.Context, backend Target, socket *os.File, options BeginOptions) (capture sdk.Capture, err error) {
	target, err := backend.parse()
	if err != nil {
		return capture, err
	}
	if e.isOff() {
		return capture, ErrOff
	}
	options = BeginOptions{Grace: options.Grace, Lease: options.Lease, KeepOnFailure: options.KeepOnFailure, Linger: KeepNothing, NoParent: true}
	if _, err := e.plan(ctx, options); err != nil {
		return capture, err
	}
	pool := dispatch.NewPool(e.sweeper.Catalog)
	conn, err := pool.Open(ctx, target, "")
	switch {
	case err != nil:
	case !conn.Capabilities.Stand:
		err = fmt.Errorf("backend %s cannot serve a standing socket: %w", conn.Name, errors.ErrUnsupported)
	default:
		capture, err = conn.Capture(ctx, sdk.CaptureRequest{Socket: socket, Host: &standingHost{engine: e, conn: conn, options: options, runs: map[client]RunID{}}})
	}
	if err != nil {
		pool.Close()
		return capture, err
	}
	stop := capture.Stop
	capture.Stop = func(ctx context.Context) error {
		defer pool.Close()
		return stop(ctx)
	}
	return capture, nil
}

// standingHost answers a capture that has no run.
type standingHost struct {
	engine  *Engine
	conn    *dispatch.Conn
	options BeginOptions

	mu   sync.Mutex
	runs map[client]RunID
}

// client is one process in one session.
type client struct {
	session string
	process proc.Identity
}

func (h *standingHost) Tell(ctx context.Context, event sdk.CaptureEvent) error {
	switch event.Step {
	case sdk.WillCreate:
		return h.engine.awaitName(ctx, h.conn, refsOf(event.Resources)...)
	case sdk.WillOwn:
		failures := make([]error, len(event.Clients))
		for i, pid := range event.Clients {
			if failures[i] = h.own(ctx, event, pid); errors.Is(failures[i], proc.ErrGone) {
				failures[i] = nil
			}
		}
		return errors.Join(failures...)
	default:
		return nil
	}
}

func (h *standingHost) own(ctx context.Context, event sdk.CaptureEvent, pid int) error {
	e := h.engine
	owner, err := e.sweeper.Probe.Identify(pid)
	if err != nil {
		return err
	}
	profile := proc.ProfileOf(pid)
	// A wrapper's run has what its command makes, whether that comes through its own capture or here.
	run, isWrapped := h.wrapperOf(ctx, profile)
	place, isCaptured := run.Find(h.conn.Record(run.Host))
	if !isWrapped || !isCaptured {
		if run, err = h.runOf(ctx, client{event.Session, owner.Identity}, profile); err != nil {
			return errors.Join(err, owner.Check())
		}
		place = run.Records[0]
	}
	if err := e.newRun(run).adopt(ctx, h.conn, place, event.Resources); err != nil {
		return errors.Join(err, owner.Check())
	}
	return nil
}

// wrapperOf returns the run that a process works in, if this ledger has that and it is not over.
func (h *standingHost) wrapperOf(ctx context.Context, profile proc.Profile) (run ledger.Run, found bool) {
	id := RunID(profile.Getenv(runVariable))
	if id == "" {
		return run, false
	}
	run, err := h.engine.sweeper.Store.Get(ctx, id)
	return run, err == nil && run.Flaw == nil && !h.engine.sweeper.Judge(run).Over
}

// runOf returns a client's run. It begins one if there is none, or if that has been ended.
func (h *standingHost) runOf(ctx context.Context, c client, profile proc.Profile) (ledger.Run, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	runs, err := h.engine.sweeper.Store.Runs(ctx, ledger.Query{ID: h.runs[c]}) // With no id, an earlier service may have begun it.
	if err != nil {
		return ledger.Run{}, err
	}
	i := slices.IndexFunc(runs, func(run ledger.Run) bool {
		return run.OwnerIsMain && run.Owner != nil && c == client{run.About.Name, run.Owner.Identity} && run.Ended == nil && len(run.Records) > 0
	})
	if i >= 0 {
		h.runs[c] = runs[i].ID
		return runs[i], nil
	}
	maps.DeleteFunc(h.runs, func(other client, _ RunID) bool { return other.process.Check() != nil })
	run, err := h.begin(ctx, c, profile)
	if err == nil {
		h.runs[c] = run.ID
	}
	return run, err
}

func (h *standingHost) begin(ctx context.Context, c client, profile proc.Profile) (ledger.Run, error) {
	e, options := h.engine, h.options
	options.Name, options.Command = c.session, append([]string{}, profile.Args...)
	if keep, err := text.ParseDuration(profile.Getenv(keepVariable)); err == nil {
		options.KeepOnFailure = cmp.Or(keep, KeepNothing)
	}
	run, err := e.plan(ctx, options)
	if err != nil {
		return run, err
	}
	run.OwnerIsMain, run.About.Folder = true, profile.Folder
	// The standing connection may be older than the engine that answers there now.
	pool := dispatch.NewPassPool(e.sweeper.Catalog)
	defer pool.Close()
	conn, err := pool.Open(ctx, dispatch.Target{Backend: h.conn.Name, Endpoint: h.conn.Endpoint}, h.conn.Program)
	if err == nil {
		_, _, err = run.Merge(conn.Record(run.Host))
	}
	if err != nil {
		return run, err
	}
	if parent, isWrapped := h.wrapperOf(ctx, profile); isWrapped {
		run.Parent = parent.ID
	}
	run, _, err = e.launch(ctx, run, c.process.PID, KeepNothing, nil)
	return run, err
}

func refsOf(resources []sdk.Resource) (refs []sdk.Ref) {
	for _, resource := range resources {
		refs = append(refs, resource.Ref)
	}
	return refs
}
