// Package capture stands between unmodified Docker clients and their engine, and puts a run's
// labels on what they create. It tells the run what they are about to use. Everything else passes
// through.
package capture

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/http/httputil"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/moby/moby/client"

	"github.com/reaper/reaper/plugins/docker/internal/endpoint"
	"github.com/reaper/reaper/plugins/docker/internal/ryuk"
	"github.com/reaper/reaper/sdk"
)

// Engine is what a capture endpoint stands in front of.
type Engine struct {
	Backend  sdk.Backend
	API      *client.Client
	Endpoint endpoint.Endpoint
	Dial     endpoint.Dialer
	// Peek cheaply finds what the engine would take a client's name for, with its labels as stored.
	Peek func(ctx context.Context, kind sdk.Kind, name string) (sdk.Resource, error)
	// Now reads the engine's clock.
	Now    func() time.Time
	Settle time.Duration
	Podman bool
	// Testcontainers means that it will follow DOCKER_HOST.
	Testcontainers bool
	// SameMachine means that the engine seems to be on this machine, and so may see its files.
	SameMachine bool
	CacheDir    string
}

type proxy struct {
	engine  Engine
	request sdk.CaptureRequest
	address endpoint.Endpoint
	forward *httputil.ReverseProxy
	// alive ends when the endpoint has stopped. Creates run under it, and not under their
	// client's context: a create that is abandoned half way can still land.
	alive    context.Context
	told     told
	leavings leavings
	// mountable reports whether the engine can mount the endpoint's socket.
	mountable func() bool
	buildKit  buildKit
	ryuk      *ryuk.Ryuk

	mu       sync.Mutex
	stopping bool
	// lost is when a create was last left without an answer.
	lost     time.Time
	creating int
	idle     chan struct{} // Closed once stopping is set and creating is zero.
}

// Start opens a capture endpoint.
func Start(ctx context.Context, engine Engine, req sdk.CaptureRequest) (sdk.Capture, error) {
	for _, kind := range req.Kinds {
		if !slices.Contains([]sdk.Kind{sdk.Sandbox, sdk.Network, sdk.Volume, sdk.Image}, kind) {
			return sdk.Capture{}, fmt.Errorf("docker cannot capture kind %q; ask for volume or image", kind)
		}
	}
	open := listen
	if req.Socket != nil {
		open = func(engine Engine) (net.Listener, endpoint.Endpoint, func(), error) {
			return stand(ctx, engine, req.Socket)
		}
	} else if len(req.Labels) == 0 {
		return sdk.Capture{}, errors.New("there are no labels to put on what is captured")
	}
	listener, address, unlisten, err := open(engine)
	if err != nil {
		return sdk.Capture{}, fmt.Errorf("cannot open a Docker capture endpoint: %w", err)
	}
	alive, end := context.WithCancel(context.WithoutCancel(ctx))
	p := &proxy{engine: engine, request: req, address: address, alive: alive, idle: make(chan struct{})}
	log := hclog.FromContext(ctx).StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Debug})
	transport := engine.Dial.Transport()
	p.forward = &httputil.ReverseProxy{Rewrite: p.rewrite, Transport: transport, ErrorHandler: p.failed, ErrorLog: log, BufferPool: &buffers}
	p.mountable = sync.OnceValue(p.probeMounts)
	p.buildKit.forward = p.grpcForwarder()
	p.ryuk = ryuk.New(alive, p.ryukConfig())
	server := &http.Server{
		Handler: p, ErrorLog: log, Protocols: new(http.Protocols),
		BaseContext: func(net.Listener) context.Context { return alive }, ConnContext: withClient,
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	go func() { _ = server.Serve(listener) }()

	var tellLeavings sync.Once
	return sdk.Capture{Env: p.env(), Stop: func(ctx context.Context) error {
		p.refuseCreates()
		unlisten()
		err := p.drain(ctx)
		tellLeavings.Do(func() { p.tellLeavings(ctx) })
		end()
		_ = server.Close()
		transport.CloseIdleConnections()
		return err
	}}, nil
}

func (p *proxy) env() map[string]string {
	env := map[string]string{
		"DOCKER_HOST":       p.address.String(),
		endpoint.EnvCapture: p.address.String(),
		endpoint.EnvEngine:  p.engine.Endpoint.String(),

		"DOCKER_CONTEXT": "", "DOCKER_TLS": "", "DOCKER_TLS_VERIFY": "", "DOCKER_CERT_PATH": "",
	}
	maps.Copy(env, p.testcontainersEnv())
	return env
}

func (p *proxy) captures(kind sdk.Kind) bool { return slices.Contains(p.request.Kinds, kind) }

// beginCreate counts a create as in flight, unless the endpoint is stopping.
func (p *proxy) beginCreate() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.stopping {
		p.creating++
	}
	return !p.stopping
}

func (p *proxy) endCreate() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.creating--; p.creating == 0 && p.stopping {
		close(p.idle)
	}
}

func (p *proxy) loseCreate() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lost = time.Now()
}

func (p *proxy) refuseCreates() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.stopping && p.creating == 0 {
		close(p.idle)
	}
	p.stopping = true
}

// drain waits for the creates in flight, and fails if one may still land.
func (p *proxy) drain(ctx context.Context) error {
	select {
	case <-p.idle:
	case <-ctx.Done():
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.creating > 0 || time.Since(p.lost) < p.engine.Settle {
		return errors.New("the Docker engine has not answered a create, which may still land")
	}
	return nil
}
