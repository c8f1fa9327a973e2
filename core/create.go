package core

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/reaper/reaper/core/internal/deadline"
	"github.com/reaper/reaper/core/internal/dispatch"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/internal/contain"
	"github.com/reaper/reaper/sdk"
)

// Created is a new resource, as its backend reports it.
type Created struct {
	sdk.Resource
	// Warning wraps ErrDeadlineNotKept if the provider will delete the resource at another time
	// than was asked, or never. The resource exists, and is the run's, all the same.
	Warning error
}

// Create makes a resource that the run covers from before it exists. Where the provider enforces
// lifetimes, it is told to delete the resource at the request's deadline, the run's, or the end of
// its lease, whichever is first. A keep-alive resource is made, and is not the run's.
func (r *Run) Create(ctx context.Context, backend Target, request sdk.CreateRequest) (Created, error) {
	if !request.Deadline.IsZero() && request.Deadline.Before(time.Now()) {
		return Created{}, invalid("the deadline %s has passed", deadline.Spell(request.Deadline))
	}
	conn, err := r.engine.openKind(ctx, backend, &request.Kind)
	if err != nil {
		return Created{}, err
	}
	if !request.Deadline.IsZero() && !conn.HasLifetimes(request.Kind) {
		return Created{}, fmt.Errorf("backend %s cannot delete a %s at a deadline; give the run one instead: %w", conn.Name, request.Kind, errors.ErrUnsupported)
	}
	if request.Labels.KeepAlive() {
		return r.create(ctx, conn, request)
	}
	request = r.stamp(conn, request)
	if r.engine.isOff() {
		created, err := r.create(ctx, conn, request)
		if err == nil && !conn.Capabilities.Labels {
			r.unrecorded.add(Selection{Backend: backend, Kind: request.Kind, Names: []string{created.Name}}, ledger.Tracked)
		}
		return created, err
	}
	// Before the record, so that a Close which this create outruns is not taken for clean.
	settle := r.unsettle()
	record := conn.Record(r.engine.sweeper.Probe.Host)
	if err = r.coverAhead(ctx, conn, record, request); err == nil {
		err = r.engine.awaitName(ctx, conn, sdk.Ref{Kind: request.Kind, Name: request.Name})
	}
	if err != nil {
		settle()
		return Created{}, err
	}
	created, err := r.create(ctx, conn, request)
	if err != nil {
		return Created{}, err
	}
	defer settle()
	if err := r.add(ctx, record, []ledger.Entry{{Kind: request.Kind, Name: created.Name}}); err != nil {
		// The run may have been reaped before the resource landed.
		return Created{}, errors.Join(err, r.engine.sweeper.TakeBack(context.WithoutCancel(ctx), r.stored, conn, created.Resource))
	}
	// A remover that came meanwhile did not find its name, and with no id cannot tell it from an older one.
	err = r.engine.sweeper.AwaitRemovals(ctx, conn, func(removed sdk.Resource) bool {
		return removed.Kind == created.Kind && created.Is(cmp.Or(removed.ID, removed.Name))
	})
	if err != nil {
		return Created{}, err
	}
	return created, nil
}

// awaitName waits for removals that could take the next resource of a name, or that are freeing it.
func (e *Engine) awaitName(ctx context.Context, conn *dispatch.Conn, names ...sdk.Ref) error {
	err := e.sweeper.AwaitRemovals(ctx, conn, func(removed sdk.Resource) bool {
		return slices.ContainsFunc(names, func(ref sdk.Ref) bool { return removed.Kind == ref.Kind && removed.Is(ref.Name) })
	})
	if errors.Is(err, ErrGone) {
		return nil
	}
	return err
}

func (r *Run) stamp(conn *dispatch.Conn, request sdk.CreateRequest) sdk.CreateRequest {
	if conn.HasLifetimes(request.Kind) {
		r.rereadDeadline()
	}
	hard := deadline.Earliest(request.Deadline, lastMoment(r.limits()))
	if conn.Capabilities.Labels {
		labels := sdk.Labels{}
		maps.Copy(labels, request.Labels)
		maps.Copy(labels, r.Labels())
		if request.Labels = labels; !hard.IsZero() {
			request.Labels = labels.WithDeadline(hard)
		}
	}
	if request.Name == "" && !isCoveredByLabel(conn) {
		request.Name = "reaper-" + randomHex()
	}
	if conn.HasLifetimes(request.Kind) {
		request.Deadline = deadline.Earliest(hard, deadline.Wanted(conn, r.limits()))
	}
	return request
}

// isCoveredByLabel is false of process trees too, which can be found by label only by reading them all.
func isCoveredByLabel(conn *dispatch.Conn) bool {
	return conn.Capabilities.Labels && conn.Name != contain.Backend
}

// coverAhead lists the name only where no label can cover the resource: if the create then fails
// because the name is taken, the list would cover someone else's.
func (r *Run) coverAhead(ctx context.Context, conn *dispatch.Conn, record ledger.Record, request sdk.CreateRequest) error {
	if request.Name != "" {
		if err := ledger.CheckName(request.Name); err != nil {
			return invalidCall{err}
		}
	}
	if isCoveredByLabel(conn) {
		return r.add(ctx, record, nil)
	}
	taken, err := conn.List(ctx, sdk.Filter{Kind: request.Kind, Names: []string{request.Name}})
	if err != nil {
		return err
	}
	if len(taken) > 0 {
		return fmt.Errorf("%s %q exists already", request.Kind, request.Name)
	}
	return r.add(ctx, record, []ledger.Entry{{Kind: request.Kind, Name: request.Name}})
}

func (r *Run) create(ctx context.Context, conn *dispatch.Conn, request sdk.CreateRequest) (Created, error) {
	resource, err := conn.Create(ctx, request)
	if err != nil {
		return Created{}, fmt.Errorf("cannot create a %s on %s: %w", request.Kind, conn.Name, err)
	}
	created := Created{Resource: resource}
	created.Kind, created.Name = request.Kind, cmp.Or(resource.Name, resource.ID, request.Name)
	if !request.Deadline.IsZero() {
		if created.Warning = deadline.CheckKept(conn, created.Name, request.Deadline, resource.Deadline); created.Warning != nil {
			r.engine.options.Logger.Warn(created.Warning.Error())
		}
	}
	return created, nil
}
