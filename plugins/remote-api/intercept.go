package remoteapi

import (
	"bytes"
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/reaper/reaper/internal/lifetime"
	"github.com/reaper/reaper/plugins/remote-api/internal/profile"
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
	if !stamped.owned {
		p.launch(w, r, nil)
		return
	}
	p.launch(w, r, func(made sdk.Resource) (ours bool) { return p.checkCreated(r, made.ID, stamped) })
}

// ifEntitled handles a request that leads to calls with the run's own key. Any local user can reach
// the port, so a client with another key must first be able to read the sandbox with that.
func (p *proxy) ifEntitled(w http.ResponseWriter, r *http.Request, id string, handle func(http.ResponseWriter, *http.Request, string)) {
	if p.hasOwnKey(r) {
		handle(w, r, id)
		return
	}
	theirs := p.api.withHeaders(r.Header, p.profile)
	call := theirs.newCall(p.profile.List.Request, nil, nil)
	if !p.profile.Get.Request.IsZero() && fitsInPath(id) {
		call = theirs.newCall(p.profile.Get.Request, nil, profile.Values{"id": id})
	}
	switch _, err := theirs.send(r.Context(), call); {
	case err == nil:
		handle(w, r, id)
	case statusOf(err)/100 == 4:
		p.refuse(w, statusOf(err), "the provider does not show this sandbox to this request's key")
	default:
		p.refuse(w, http.StatusBadGateway, "cannot tell whose request this is: "+err.Error())
	}
}

func (p *proxy) hasOwnKey(r *http.Request) bool {
	for name := range p.account.headers {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get(name)), []byte(p.account.headers.Get(name))) == 0 {
			return false
		}
	}
	return true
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
		p.launch(w, r, func(sdk.Resource) (ours bool) { return true })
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
			bound = p.stamp().Deadline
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
	if p.stamp().Lease == 0 || p.bound().IsZero() {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	box, err := p.look(ctx, id)
	return err == nil && time.Until(box.Deadline) > p.stamp().Lease+p.profile.Lifetime.Unit+minSkew
}

func (p *proxy) look(ctx context.Context, name string) (sdk.Resource, error) {
	return p.find(ctx, sdk.Ref{Kind: sdk.Sandbox, Name: name})
}

func (p *proxy) owns(box sdk.Resource) bool {
	if run, ok := p.stamp().Labels[sdk.LabelRun]; ok {
		return box.Labels[sdk.LabelRun] == run
	}
	return box.Labels.Contain(p.stamp().Labels)
}

// bound is the latest deadline that a sandbox may be given now, or zero if there is none.
func (p *proxy) bound() time.Time {
	if p.profile.Lifetime.Request.IsZero() {
		return time.Time{}
	}
	stamp := p.stamp()
	leased := time.Now().Add(lifetime.ForLease(stamp.Lease, p.profile.Lifetime.Unit))
	if stamp.Lease > 0 && (stamp.Deadline.IsZero() || leased.Before(stamp.Deadline)) {
		return leased
	}
	return stamp.Deadline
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
