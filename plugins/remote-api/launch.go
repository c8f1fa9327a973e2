package remoteapi

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/reaper/reaper/sdk"
)

// launch forwards a request that makes sandboxes, and sees it through even if its client dies. The
// run then lists by id what made says is its own, since a listing by label may lag.
func (p *proxy) launch(w http.ResponseWriter, r *http.Request, made func(sdk.Resource) (ours bool)) {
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
		// Until the run has the id, a listing that lags could miss the sandbox.
		outcomeKnown = !p.profile.List.Lags
		defer response.Body.Close()
		reply, err := newReply(r.Method+" "+r.URL.Path, response), error(nil)
		if reply.body, err = io.ReadAll(io.LimitReader(response.Body, maxReply)); err != nil {
			return err
		}
		response.Body = io.NopCloser(bytes.NewReader(reply.body))
		if box, _, err := p.readOne(reply, p.profile.Create.Item); err == nil {
			outcomeKnown = !made(box) || p.tell(box.Ref)
		}
		return nil
	})
	outcomeKnown = outcomeKnown || neverSent(err)
}

// tell returns false if the run may miss a new sandbox.
func (p *proxy) tell(made sdk.Ref) bool {
	if p.stamp().Host == nil {
		return true // An older host has only the label to go by.
	}
	err := p.stamp().Host.Tell(p.alive, sdk.CaptureEvent{Step: sdk.DidCreate, Resources: []sdk.Resource{{Ref: made}}})
	if err != nil {
		p.logger.Warn("cannot list a captured sandbox in its run, so only its label will find it", "sandbox", made.ID, "error", err)
	}
	return err == nil
}

// checkCreated warns of what would make a captured sandbox outlive the run, or end before it. It
// returns false for one that is in another account.
func (p *proxy) checkCreated(r *http.Request, id string, stamped stamped) (ours bool) {
	sameKey := p.hasOwnKey(r)
	if sameKey && stamped.deadline.IsZero() {
		return true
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
		return false
	case err != nil:
		p.logger.Warn("cannot read a captured sandbox back", "sandbox", id, "error", err)
	case stamped.deadline.IsZero():
	case box.Deadline.IsZero():
		p.logger.Warn("the provider ignored the deadline, and will not delete the sandbox by itself", "sandbox", id)
	case stamped.deadline.Sub(box.Deadline) > p.profile.Lifetime.Unit+minSkew:
		p.logger.Warn("the provider clamped the deadline", "sandbox", id, "asked", stamped.deadline.Format(time.RFC3339), "granted", box.Deadline.Format(time.RFC3339))
	}
	return true
}
