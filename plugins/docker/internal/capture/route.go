package capture

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"path"
	"regexp"
	"strings"

	"github.com/reaper/reaper/sdk"
)

// maxCreate bounds a request's body, where it is held in memory.
const maxCreate = 4 << 20

var (
	apiVersion = regexp.MustCompile(`^/v[0-9][^/]*`)
	// streams matches the calls that take over their connection, or move a whole archive.
	streams = regexp.MustCompile(`^/(containers/.+/(attach|archive|export)|exec/.+/start|images/(.+/)?get|images/(load|create)|build|session|grpc)$`)

	errTooLarge = fmt.Errorf("it is over the limit of %d MiB", maxCreate>>20)
)

// engineError is a failure to ask the engine something, and so no fault of the client's.
type engineError struct{ error }

// createKey marks the context of a create.
type createKey struct{}

// A stamper returns the body to send in place of a create's, and may change its query.
type stamper func(r *http.Request, body []byte) ([]byte, error)

func unchanged(_ *http.Request, body []byte) ([]byte, error) { return body, nil }

func (p *proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if isGRPC(r) {
		p.serveGRPC(w, r)
		return
	}
	call := callOf(r)
	if p.ryuk.Answer(w, r, call, clientOf(r)) {
		return
	}
	var err error
	if r.Method == http.MethodPost {
		if stamp := p.stamperFor(call); stamp != nil {
			p.create(w, r, stamp)
			return
		}
		if call == "/build" {
			err = p.prepareBuild(r)
		}
		if call == "/images/create" && p.captures(sdk.Image) {
			err = p.stampImport(r)
		}
	}
	if err == nil {
		err = p.holdUsed(r, call)
	}
	switch {
	case err != nil:
		refuse(w, err)
	case r.ProtoMajor == 2: // It has no upgrades, and no connection to take over.
		p.forwarderFor(r, call).ServeHTTP(w, r)
	case call == "/grpc" && p.captures(sdk.Image) && !p.engine.Podman:
		p.upgrade(w, r)
	case streams.MatchString(call) || r.Header.Get("Upgrade") != "":
		p.relay(w, r)
	default:
		p.forwarderFor(r, call).ServeHTTP(w, r)
	}
}

// callOf returns a request's path as the engine routes it, less the API version.
func callOf(r *http.Request) string { return apiVersion.ReplaceAllString(path.Clean(r.URL.Path), "") }

func (p *proxy) stamperFor(call string) stamper {
	switch {
	case p.isStanding():
		return p.passerFor(call)
	case call == "/containers/create":
		return p.stampContainer
	case call == "/networks/create":
		return p.announcing(sdk.Network, p.stampNamed)
	case call == "/volumes/create" && p.captures(sdk.Volume):
		return p.announcing(sdk.Volume, p.stampNamed)
	case call == "/volumes/create" && p.request.Host != nil:
		return p.announcing(sdk.Volume, unchanged)
	case call == "/commit":
		return p.stampCommit
	}
	return nil
}

func readBody(r *http.Request) ([]byte, error) {
	body, err := io.ReadAll(io.LimitReader(r.Body, maxCreate+1))
	if len(body) > maxCreate {
		// A client that is cut off while it writes never reads why.
		_, _ = io.CopyN(io.Discard, r.Body, 16*maxCreate)
		err = errTooLarge
	}
	return body, err
}

// peekBody reads an answer's body, and leaves it there for the client.
func peekBody(resp *http.Response) ([]byte, error) {
	body, err := io.ReadAll(resp.Body)
	_ = resp.Body.Close()
	resp.Body = io.NopCloser(bytes.NewReader(body))
	return body, err
}

func setBody(r *http.Request, body []byte) {
	r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
	r.Header.Del("Expect")
}

func (p *proxy) create(w http.ResponseWriter, r *http.Request, stamp stamper) {
	body, err := readBody(r)
	if err != nil {
		refuse(w, err)
		return
	}
	if !p.beginCreate() {
		answer(w, http.StatusServiceUnavailable, "the run or the service is ending, so nothing more can be created through it")
		return
	}
	defer p.endCreate()
	if callOf(r) == "/containers/create" && p.ryuk.Create(w, r, body, clientOf(r)) {
		return
	}
	_, labels, _ := parseCreate(body)
	err = p.joinSession(r, labels)
	r = r.Clone(context.WithValue(p.alive, createKey{}, true))
	if err == nil {
		body, err = stamp(r, body)
	}
	if err != nil {
		refuse(w, err)
		return
	}
	setBody(r, body)
	p.forward.ServeHTTP(w, r)
	// Stop closes the connection as soon as the create has ended.
	_ = http.NewResponseController(w).Flush()
}

func (p *proxy) rewrite(r *httputil.ProxyRequest) {
	host, prefix := p.engine.Endpoint.HTTPHost()
	to := *r.In.URL
	to.Scheme, to.Host, to.Path = "http", host, prefix+to.Path
	r.Out.URL, r.Out.Host = &to, host
}

func (p *proxy) failed(w http.ResponseWriter, r *http.Request, err error) {
	if _, unheld := errors.AsType[holdError](err); unheld {
		refuse(w, err)
		return
	}
	if r.Context().Value(createKey{}) != nil {
		p.loseCreate()
	}
	answer(w, http.StatusBadGateway, fmt.Sprintf("no answer from the Docker engine at %s: %v", p.engine.Endpoint, err))
}

func refuse(w http.ResponseWriter, err error) {
	if _, unheld := errors.AsType[holdError](err); unheld {
		answer(w, http.StatusServiceUnavailable, fmt.Sprintf("this request was refused because its run cannot make sure that what it needs will stay: %v", err))
		return
	}
	status := http.StatusBadRequest
	if _, unasked := errors.AsType[engineError](err); unasked {
		status = http.StatusBadGateway
	} else if errors.Is(err, errTooLarge) {
		status = http.StatusRequestEntityTooLarge
	}
	answer(w, status, fmt.Sprintf("this create was refused because it cannot be labelled for its run: %v; correct it, or run with --no-capture", err))
}

// answer writes an error in the engine's own shape.
func answer(w http.ResponseWriter, status int, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(map[string]string{"message": "reaper: " + strings.TrimSpace(message)})
}
