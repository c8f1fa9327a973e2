package dockerrig

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"testing"

	"github.com/reaper/reaper/internal/test/rig"
)

// Front returns another address for the engine, at which each request first meets check. Unless that
// gives 0, the request is refused with that status.
func (e *Engine) Front(t testing.TB, check func(*http.Request) (refusal int)) (host string) {
	t.Helper()
	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: "docker"})
	forward.ErrorLog = log.New(io.Discard, "", 0) // Tests kill its clients.
	forward.Transport = &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return e.Client.Dialer()(ctx)
	}}
	socket := filepath.Join(rig.TempDir(t), "front.sock")
	listener, err := net.Listen("unix", socket)
	rig.Check(t, err)
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if refusal := check(r); refusal != 0 {
			http.Error(w, "it failed, as the test asked", refusal)
			return
		}
		forward.ServeHTTP(w, r)
	})}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	return "unix://" + socket
}
