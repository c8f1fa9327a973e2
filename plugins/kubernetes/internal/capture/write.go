package capture

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/reaper/reaper/plugins/kubernetes/internal/cluster"
	"github.com/reaper/reaper/plugins/kubernetes/internal/stamp"
	"github.com/reaper/reaper/plugins/kubernetes/internal/wire"
	"github.com/reaper/reaper/sdk"
)

const (
	// largestBody is far above what an API server takes.
	largestBody = 64 << 20
	// mostTries bounds a write whose object keeps changing under it.
	mostTries = 10
)

// writer passes on the requests that can make or change an object at an address.
type writer struct {
	proxy *proxy
	at    cluster.Address
}

// write is one such request.
type write struct {
	*proxy
	ctx     context.Context
	at      cluster.Address
	inbound *http.Request
	body    []byte
	// document is nil unless the body is a whole object that can be read.
	document wire.Document
	dryRun   bool
}

func (w writer) RoundTrip(r *http.Request) (*http.Response, error) {
	p := w.proxy
	if ownable, err := p.isOwnable(r.Context(), w.at.Type); err != nil {
		return nil, err
	} else if !ownable || r.Body == nil {
		return p.client.Transport.RoundTrip(r)
	}
	body, err := io.ReadAll(http.MaxBytesReader(nil, r.Body, largestBody))
	if err != nil {
		return nil, err
	}
	p.writing.RLock()
	defer p.writing.RUnlock()
	if p.stopping.Load() {
		return nil, errOver
	}
	// It outlasts a client that hangs up, so that the run learns what was made.
	job := &write{proxy: p, ctx: p.alive, at: w.at, inbound: r, body: body, dryRun: r.URL.Query().Has("dryRun")}
	if contentType := r.Header.Get("Content-Type"); r.Method != http.MethodPatch || strings.Contains(contentType, "apply-patch") {
		job.document = readable(contentType, body)
	}
	if r.Method == http.MethodPost {
		return job.create(false)
	}
	return job.update()
}

// readable returns nil for a body that is no object. The server has its own words for that.
func readable(contentType string, body []byte) wire.Document {
	document, err := wire.Parse(contentType, body)
	if err == nil {
		_, err = document.Metadata()
	}
	if err != nil {
		return nil
	}
	return document
}

// send makes the request with a body, and returns the object in a successful answer, if it can be read.
func (w *write) send(body []byte) (response *http.Response, o cluster.Object, err error) {
	r := w.inbound.Clone(w.ctx)
	r.Header.Del("Accept-Encoding")
	r.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
	r.Body, _ = r.GetBody()
	r.ContentLength, r.TransferEncoding = int64(len(body)), nil
	var answer []byte
	if response, err = w.client.Transport.RoundTrip(r); err == nil {
		answer, err = io.ReadAll(response.Body)
		err = errors.Join(err, response.Body.Close())
	}
	if err != nil || response.StatusCode >= http.StatusInternalServerError {
		w.inDoubt.Store(true)
	}
	if err != nil {
		return nil, o, fmt.Errorf("%s: %w", w.client.Server.Host, err)
	}
	response.Body = io.NopCloser(bytes.NewReader(answer))
	if document := readable(response.Header.Get("Content-Type"), answer); document != nil && response.StatusCode/100 == 2 {
		o.Type = w.at.Type
		o.ObjectMeta, _ = document.Metadata()
	}
	return response, o, nil
}

// record lists an object in the run, if the answer says that it was made. It is then the run's even if its stamp is lost.
func (w *write) record(response *http.Response, made cluster.Object) {
	if response.StatusCode != http.StatusCreated || w.dryRun {
		return
	}
	if made.UID == "" || w.tell(w.ctx, sdk.DidCreate, stamp.Resource(made)) != nil {
		w.inDoubt.Store(true)
	}
}

// use lets the run hold an object that is another run's.
func (w *write) use(o cluster.Object) error {
	resource := stamp.Resource(o)
	if run := resource.Labels[sdk.LabelRun]; w.dryRun || run == "" || run == w.request.Load().Labels[sdk.LabelRun] {
		return nil
	}
	return w.tell(w.ctx, sdk.WillUse, resource)
}
