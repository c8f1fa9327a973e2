// Package capture stands between unmodified clients and an API server, and makes what they create a run's.
package capture

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"k8s.io/client-go/rest"

	"github.com/reaper/reaper/plugins/kubernetes/internal/cluster"
	"github.com/reaper/reaper/plugins/kubernetes/internal/kubeconfig"
	"github.com/reaper/reaper/sdk"
)

// Upstream is the cluster behind a capture.
type Upstream struct {
	Client   *cluster.Client
	Context  kubeconfig.Context
	CacheDir string
}

// proxy adds the user's credentials to each request, so its token is all that keeps other local users out.
type proxy struct {
	client *cluster.Client
	// upgrader speaks only HTTP/1.1, as exec and port-forward need.
	upgrader http.RoundTripper
	token    string
	logger   hclog.Logger
	// request is replaced whole when the deadline moves.
	request atomic.Pointer[sdk.CaptureRequest]
	// alive ends when the proxy has stopped.
	alive context.Context

	// writing is held for reading by each write under way.
	writing  sync.RWMutex
	stopping atomic.Bool
	// inDoubt means that a create may have landed, or may yet, with the run not told.
	inDoubt atomic.Bool
	// used has the namespaces that the run has been told of, and warned those that got no anchor.
	used, warned sync.Map
	// lasting has the Helm releases that the command has changed, and that are no run's.
	lasting sync.Map
}

// Start opens the endpoint.
func Start(ctx context.Context, upstream Upstream, req sdk.CaptureRequest) (sdk.Capture, error) {
	p := &proxy{client: upstream.Client, token: rand.Text(), logger: hclog.FromContext(ctx)}
	p.request.Store(&req)
	config, err := upstream.Context.Rest()
	if err != nil {
		return sdk.Capture{}, err
	}
	config.NextProtos = []string{"http/1.1"}
	if p.upgrader, err = rest.TransportFor(config); err != nil {
		return sdk.Capture{}, err
	}
	certificate, pem, err := newCertificate()
	if err != nil {
		return sdk.Capture{}, err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", loopback+":0")
	if err != nil {
		return sdk.Capture{}, err
	}
	overlay, err := upstream.Context.Overlay(upstream.CacheDir, kubeconfig.Door{URL: "https://" + listener.Addr().String(), Token: p.token, Certificate: pem})
	if err != nil {
		return sdk.Capture{}, errors.Join(fmt.Errorf("cannot write a kubeconfig for the command: %w", err), listener.Close())
	}
	var abandon context.CancelFunc
	p.alive, abandon = context.WithCancel(context.WithoutCancel(ctx))
	server := &http.Server{
		Handler: p, TLSConfig: &tls.Config{Certificates: []tls.Certificate{certificate}}, ReadHeaderTimeout: time.Minute,
		ErrorLog: p.debugLog(), BaseContext: func(net.Listener) context.Context { return p.alive },
	}
	go func() { _ = server.ServeTLS(listener, "", "") }()
	return sdk.Capture{Env: overlay.Env, MoveDeadline: p.moveDeadline, Stop: func(ctx context.Context) error {
		defer overlay.Remove() //nolint:errcheck // The next capture takes what is left.
		defer server.Close()
		defer abandon()
		return p.drain(ctx)
	}}, nil
}

func (p *proxy) debugLog() *log.Logger {
	return p.logger.StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Debug})
}

func (p *proxy) moveDeadline(_ context.Context, deadline time.Time) error {
	moved := *p.request.Load()
	moved.Deadline, moved.Labels = deadline, moved.Labels.WithDeadline(deadline)
	p.request.Store(&moved)
	return nil
}

// drain admits no more requests, and fails if a create may still land.
func (p *proxy) drain(ctx context.Context) error {
	p.stopping.Store(true)
	landed := make(chan struct{})
	go func() {
		p.writing.Lock()
		defer p.writing.Unlock()
		close(landed)
	}()
	select {
	case <-landed:
	case <-ctx.Done():
		return fmt.Errorf("a create is still in flight: %w", ctx.Err())
	}
	if p.inDoubt.Load() {
		return errors.New("a create got no clear answer from the cluster, and may still land")
	}
	return nil
}

func (p *proxy) tell(ctx context.Context, step sdk.CaptureStep, resource sdk.Resource) error {
	if host := p.request.Load().Host; host != nil {
		return host.Tell(ctx, sdk.CaptureEvent{Step: step, Resources: []sdk.Resource{resource}})
	}
	return nil
}
