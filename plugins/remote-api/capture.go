package remoteapi

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/reaper/reaper/plugins/remote-api/internal/profile"
	"github.com/reaper/reaper/sdk"
)

const loopback = "127.0.0.1"

// captureHeader marks the proxy's replies, so that Open can never take it for the provider.
const captureHeader = "Reaper-Capture"

// proxy stands between unmodified clients and the provider. It forwards their credentials and
// adds none; what it reads back for itself goes in requests of its own.
type proxy struct {
	*backend
	// request is replaced whole when the deadline moves.
	request atomic.Pointer[sdk.CaptureRequest]
	logger  hclog.Logger
	address string
	// alive ends when the proxy has stopped.
	alive   context.Context
	flights flights
}

func (b *backend) Capture(ctx context.Context, req sdk.CaptureRequest) (sdk.Capture, error) {
	variable := b.profile.Capture.Env
	if variable == "" {
		return sdk.Capture{}, errors.New("the profile has no capture section")
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", loopback+":0")
	if err != nil {
		return sdk.Capture{}, err
	}
	alive, abandon := context.WithCancel(context.WithoutCancel(ctx))
	p := &proxy{backend: b, logger: hclog.FromContext(ctx), address: listener.Addr().String(), alive: alive}
	p.request.Store(&req)
	if (req.Lease > 0 || !req.Deadline.IsZero()) && p.bound().IsZero() {
		p.logger.Warn(errNoLifetime.Error() + ", and will not delete the run's sandboxes if this machine is lost")
	}
	server := &http.Server{Handler: p, ReadHeaderTimeout: time.Minute, ErrorLog: p.debugLog(), BaseContext: func(net.Listener) context.Context { return alive }}
	go func() { _ = server.Serve(listener) }()

	address := "http://" + p.address + b.account.url.EscapedPath()
	return sdk.Capture{
		Env: map[string]string{
			variable: address, proxyPrefix + variable: address, realPrefix + variable: b.account.url.String(),
			"NO_PROXY": withLoopback("NO_PROXY", "no_proxy"), "no_proxy": withLoopback("no_proxy", "NO_PROXY"),
		},
		MoveDeadline: p.moveBound,
		Stop: func(ctx context.Context) error {
			defer server.Close()
			defer abandon()
			return p.flights.drain(ctx, b.profile.Settle)
		},
	}, nil
}

func (p *proxy) stamp() *sdk.CaptureRequest { return p.request.Load() }

func (p *proxy) moveBound(_ context.Context, deadline time.Time) error {
	moved := *p.stamp()
	moved.Deadline, moved.Labels = deadline, moved.Labels.WithDeadline(deadline)
	p.request.Store(&moved)
	return nil
}

// withLoopback adds the endpoint's host to those that are reached with no HTTP proxy. Many clients
// would send it there, with the key in clear. They differ in which spelling they read.
func withLoopback(variable, other string) string {
	hosts := strings.TrimSpace(cmp.Or(os.Getenv(variable), os.Getenv(other)))
	if hosts == "*" || slices.Contains(strings.Split(strings.ReplaceAll(hosts, " ", ""), ","), loopback) {
		return hosts
	}
	return strings.TrimPrefix(strings.TrimSuffix(hosts, ",")+","+loopback, ",")
}

func (p *proxy) debugLog() *log.Logger {
	return p.logger.StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Debug})
}

func (p *proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set(captureHeader, "1")
	capture := p.profile.Capture
	takes := func(routes []profile.Route) (string, bool) {
		for _, route := range routes {
			if id, ok := route.Match(r.Method, p.account.url.Path, r.URL.Path); ok {
				return id, true
			}
		}
		return "", false
	}
	if r.Host != p.address { // A web page could reach the port under a name of its own.
		p.refuse(w, http.StatusMisdirectedRequest, "this endpoint answers only as "+p.address)
	} else if p.flights.isClosed() {
		p.refuse(w, http.StatusGone, "the run is over")
	} else if _, ok := takes(capture.Creates); ok {
		p.create(w, r)
	} else if id, ok := takes(capture.Forks); ok {
		p.ifEntitled(w, r, id, p.fork)
	} else if id, ok := takes(capture.Relabels); ok {
		p.ifEntitled(w, r, id, p.relabel)
	} else if id, ok := takes(capture.Extends); ok {
		p.ifEntitled(w, r, id, p.extend)
	} else {
		_ = p.forward(w, r, nil)
	}
}

// forward relays a request, upgrades and streams included. It shows the reply to inspect, if
// given, before the client sees it, and returns why there was none.
func (p *proxy) forward(w http.ResponseWriter, r *http.Request, inspect func(*http.Response) error) (failure error) {
	relay := httputil.ReverseProxy{
		Transport: p.api.transport,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host, r.Out.Host = p.account.url.Scheme, p.account.url.Host, ""
			r.Out.URL.RawQuery = r.In.URL.RawQuery
		},
		ModifyResponse: inspect,
		ErrorLog:       p.debugLog(),
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			failure = err
			p.refuse(w, http.StatusBadGateway, fmt.Sprintf("%s: %v", p.account.url, err))
		},
	}
	relay.ServeHTTP(w, r)
	return failure
}

// refuse answers in the API's own error shape, which its clients know how to show.
func (p *proxy) refuse(w http.ResponseWriter, status int, message string) {
	shape := p.profile.Capture.Error
	if shape == nil {
		shape = profile.Object{"message": "{message}"}
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(shape.Fill(profile.Values{
		"status":  json.Number(strconv.Itoa(status)),
		"reason":  http.StatusText(status),
		"message": "reaper: " + p.account.redact(message),
	}))
}
