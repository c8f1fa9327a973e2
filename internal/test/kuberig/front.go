//go:build unix

package kuberig

import (
	"crypto/tls"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"testing"
)

// Interceptor answers a request itself, or passes it to next.
type Interceptor func(w http.ResponseWriter, r *http.Request, next http.Handler)

// Front stands before an API server, for the failures and the timing that a real one will not give on demand.
type Front struct {
	// Admin is the cluster's, by way of the front.
	Admin       Login
	interceptor atomic.Pointer[Interceptor]
}

// Front starts one that ends with the test.
func (c *Cluster) Front(t testing.TB) *Front {
	f, next := &Front{Admin: c.Admin}, c.Relay()
	f.Intercept(nil)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if intercept := *f.interceptor.Load(); intercept != nil {
			intercept(w, r, next)
		} else {
			next.ServeHTTP(w, r)
		}
	}))
	server.EnableHTTP2, server.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	server.TLS = &tls.Config{NextProtos: []string{"h2", "http/1.1"}, Certificates: []tls.Certificate{must(tls.X509KeyPair(keys().certificate, keys().private))}}
	server.StartTLS()
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	f.Admin.Server = server.URL
	return f
}

// Intercept replaces the interceptor. With nil, every request is passed on.
func (f *Front) Intercept(interceptor Interceptor) { f.interceptor.Store(&interceptor) }

// Relay passes requests to the cluster, with the credentials that they have.
func (c *Cluster) Relay() http.Handler {
	relay := httputil.NewSingleHostReverseProxy(must(url.Parse(c.Admin.Server)))
	relay.Transport, relay.ErrorLog = c.client.Transport, log.New(io.Discard, "", 0)
	return relay
}
