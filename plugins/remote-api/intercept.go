package remoteapi

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/reaper/reaper/internal/lifetime"
	"github.com/reaper/reaper/sdk"
)

// checkTimeout bounds what the proxy reads back while a client waits.
const checkTimeout = 5 * time.Second

func (p *proxy) create(w http.ResponseWriter, r *http.Request) {
	var stamped stamped
	if !p.rewrite(w, r, func(body []byte) (_ []byte, err error) {
		stamped, err = p.stampCreate(body, p.bound())
		return stamped.body, err
	}) {
		return
	}
	p.launch(w, r, func(made sdk.Resource) {
		if stamped.owned {
			p.checkCreated(r, made.ID, stamped)
		}
	})
}

// fork passes only if the fork inherits the run's labels, since it takes none of its own.
func (p *proxy) fork(w http.ResponseWriter, r *http.Request, id string) {
	parent, err := p.look(r.Context(), id)
	switch {
	case err != nil && !errors.Is(err, sdk.ErrGone):
		p.refuse(w, http.StatusBadGateway, "cannot tell who would own the fork: "+err.Error())
	case err != nil || !p.owns(parent):
		p.refuse(w, http.StatusBadRequest, "a fork takes its parent's labels, and this run does not own the parent; use --no-capture, and track the fork")
	default:
		p.launch(w, r, nil)
	}
}

// relabel keeps the run's labels on its sandbox when a client replaces them all.
func (p *proxy) relabel(w http.ResponseWriter, r *http.Request, id string) {
	box, err := p.look(r.Context(), id)
	if err != nil && !errors.Is(err, sdk.ErrGone) {
		p.refuse(w, http.StatusBadGateway, "cannot tell who owns the sandbox: "+err.Error())
		return
	}
	if err == nil && p.owns(box) && !p.rewrite(w, r, func(body []byte) ([]byte, error) {
		stamped, err := p.stampCreate(body, time.Time{})
		return stamped.body, err
	}) {
		return
	}
	_ = p.forward(w, r, nil)
}

// extend takes a sandbox's deadline back to the run's bound when a client has moved it past.
func (p *proxy) extend(w http.ResponseWriter, r *http.Request, id string) {
	offLease := p.isOffLease(r.Context(), id)
	_ = p.forward(w, r, func(response *http.Response) error {
		bound := p.bound()
		if offLease {
			bound = p.stamp.Deadline
		}
		if response.StatusCode/100 != 2 || bound.IsZero() {
			return nil
		}
		ctx, cancel := context.WithTimeout(p.alive, checkTimeout)
		defer cancel()
		box, err := p.look(ctx, id)
		if err == nil && p.owns(box) && (box.Deadline.IsZero() || box.Deadline.After(bound)) {
			_, err = p.moveDeadline(ctx, box.ID, bound)
		}
		if err != nil && !errors.Is(err, sdk.ErrGone) {
			p.logger.Warn("a client may have extended a sandbox past the run's deadline", "sandbox", id, "error", err)
		}
		return nil
	})
}

// isOffLease tells a sandbox that the run has disowned or shares, which keeps its label, by its having
// more time than the lease gives.
func (p *proxy) isOffLease(ctx context.Context, id string) bool {
	if p.stamp.Lease == 0 || p.bound().IsZero() {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	box, err := p.look(ctx, id)
	return err == nil && time.Until(box.Deadline) > p.stamp.Lease+p.profile.Lifetime.Unit+minSkew
}

func (p *proxy) look(ctx context.Context, name string) (sdk.Resource, error) {
	return p.find(ctx, sdk.Ref{Kind: sdk.Sandbox, Name: name})
}

func (p *proxy) owns(box sdk.Resource) bool {
	if run, ok := p.stamp.Labels[sdk.LabelRun]; ok {
		return box.Labels[sdk.LabelRun] == run
	}
	return box.Labels.Contain(p.stamp.Labels)
}

// bound is the latest deadline that a sandbox may be given now, or zero if there is none.
func (p *proxy) bound() time.Time {
	if p.profile.Lifetime.Request.IsZero() {
		return time.Time{}
	}
	leased := time.Now().Add(lifetime.ForLease(p.stamp.Lease, p.profile.Lifetime.Unit))
	if p.stamp.Lease > 0 && (p.stamp.Deadline.IsZero() || leased.Before(p.stamp.Deadline)) {
		return leased
	}
	return p.stamp.Deadline
}

// rewrite replaces a request's body, or refuses the request and returns false.
func (p *proxy) rewrite(w http.ResponseWriter, r *http.Request, change func([]byte) ([]byte, error)) bool {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxStamped))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		p.refuse(w, http.StatusRequestEntityTooLarge, fmt.Sprintf("a request over %d MiB cannot be labelled", maxStamped>>20))
		return false
	}
	if err == nil {
		body, err = change(body)
	}
	if err != nil {
		p.refuse(w, http.StatusBadRequest, "the request cannot be labelled: "+err.Error())
		return false
	}
	r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
	r.Header.Set("Content-Type", "application/json")
	return true
}

// launch forwards a request that makes sandboxes, and sees it through even if its client dies.
func (p *proxy) launch(w http.ResponseWriter, r *http.Request, made func(sdk.Resource)) {
	if !p.flights.begin() {
		p.refuse(w, http.StatusGone, "the run is over")
		return
	}
	outcomeKnown := false
	defer func() { p.flights.end(outcomeKnown) }()
	r.Header.Del("Accept-Encoding") // The transport then decompresses the reply, so it can be read.
	err := p.forward(w, r.WithContext(p.alive), func(response *http.Response) error {
		outcomeKnown = response.StatusCode < 500
		switch {
		case response.StatusCode/100 == 3:
			return errors.New("it redirects a create, which would then escape the run; give the final URL")
		case response.StatusCode/100 != 2 || made == nil:
			return nil
		}
		defer response.Body.Close()
		reply, err := newReply(r.Method+" "+r.URL.Path, response), error(nil)
		if reply.body, err = io.ReadAll(io.LimitReader(response.Body, maxReply)); err != nil {
			return err
		}
		response.Body = io.NopCloser(bytes.NewReader(reply.body))
		if box, _, err := p.readOne(reply, p.profile.Create.Item); err == nil {
			made(box)
		}
		return nil
	})
	outcomeKnown = outcomeKnown || neverSent(err)
}

// checkCreated warns of what would make a captured sandbox outlive the run, or end before it.
func (p *proxy) checkCreated(r *http.Request, id string, stamped stamped) {
	sameKey := true
	for name := range p.account.headers {
		sameKey = sameKey && r.Header.Get(name) == p.account.headers.Get(name)
	}
	if sameKey && stamped.deadline.IsZero() {
		return
	}
	ctx, cancel := context.WithTimeout(p.alive, checkTimeout)
	defer cancel()
	box, err := p.await(ctx, id, "", time.Second)
	if err == nil && !stamped.deadline.IsZero() && p.profile.Create.Fields.Lifetime == "" {
		box.Deadline, err = p.moveDeadline(ctx, id, stamped.deadline)
	}
	switch {
	case errors.Is(err, sdk.ErrGone) && !sameKey:
		p.logger.Warn("a client made a sandbox in another account, where reaper cannot remove it; give both the same key", "sandbox", id)
	case err != nil:
		p.logger.Warn("cannot read a captured sandbox back", "sandbox", id, "error", err)
	case stamped.deadline.IsZero():
	case box.Deadline.IsZero():
		p.logger.Warn("the provider ignored the deadline, and will not delete the sandbox by itself", "sandbox", id)
	case stamped.deadline.Sub(box.Deadline) > p.profile.Lifetime.Unit+minSkew:
		p.logger.Warn("the provider clamped the deadline", "sandbox", id, "asked", stamped.deadline.Format(time.RFC3339), "granted", box.Deadline.Format(time.RFC3339))
	}
}
