package endpoint

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/docker/cli/cli/connhelper"
	"github.com/docker/go-connections/tlsconfig"
	"golang.org/x/sync/semaphore"
)

// MaxLogins bounds the ssh logins under way. Each connection is one, and sshd drops some beyond ten.
const MaxLogins = 4

const (
	dialTimeout     = 10 * time.Second
	loginTimeout    = time.Minute
	placeholderHost = "api.moby.localhost"
)

// Dialer opens a connection that carries plain HTTP to the engine, whatever lies beneath.
type Dialer func(ctx context.Context) (net.Conn, error)

// Dialer loads what the endpoint needs, such as its keys. It does not connect.
func (e Endpoint) Dialer() (Dialer, error) {
	plain := &net.Dialer{Timeout: dialTimeout}
	switch {
	case e.Scheme == Unix:
		return func(ctx context.Context) (net.Conn, error) { return plain.DialContext(ctx, "unix", e.Path) }, nil
	case e.Scheme == Pipe:
		return pipeDialer(e.Path)
	case e.Scheme == SSH:
		return e.sshDialer()
	case e.tls == "":
		return func(ctx context.Context) (net.Conn, error) { return plain.DialContext(ctx, "tcp", e.Host) }, nil
	}
	config, err := tlsconfig.Client(tlsconfig.Options{
		CAFile: e.pem("ca.pem"), CertFile: e.pem("cert.pem"), KeyFile: e.pem("key.pem"),
		ExclusiveRootPools: true, InsecureSkipVerify: e.tls == unverified,
	})
	if err != nil {
		return nil, fmt.Errorf("cannot load the TLS files for %s: %w; check ca.pem, cert.pem and key.pem", e, err)
	}
	secure := &tls.Dialer{NetDialer: plain, Config: config}
	return func(ctx context.Context) (net.Conn, error) { return secure.DialContext(ctx, "tcp", e.Host) }, nil
}

// pem returns the path of one of the TLS files, each of which is optional.
func (e Endpoint) pem(name string) string {
	path := filepath.Join(e.certs, name)
	if _, err := os.Stat(path); e.certs == "" || os.IsNotExist(err) {
		return ""
	}
	return path
}

func (e Endpoint) sshDialer() (Dialer, error) {
	if _, err := exec.LookPath("ssh"); err != nil {
		return nil, fmt.Errorf("%s needs the ssh program: %w; install OpenSSH's client", e, err)
	}
	// Nobody is there to answer a watchdog's prompt.
	helper, err := connhelper.GetConnectionHelperWithSSHOpts(e.String(), []string{"-oBatchMode=yes"})
	if err != nil {
		return nil, err
	}
	logins := semaphore.NewWeighted(MaxLogins)
	return func(ctx context.Context) (net.Conn, error) {
		if err := logins.Acquire(ctx, 1); err != nil {
			return nil, err
		}
		defer logins.Release(1)
		conn, err := helper.Dialer(ctx, "", "")
		if err != nil {
			return nil, err
		}
		if err := awaitLogin(ctx, conn); err != nil {
			_ = conn.Close()
			return nil, err
		}
		return conn, nil
	}, nil
}

// awaitLogin pings the engine. The connection's first real call could take minutes, as a stop can,
// and so cannot show when the login is over.
func awaitLogin(ctx context.Context, conn net.Conn) error {
	ctx, cancel := context.WithTimeout(ctx, loginTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	ping := &http.Request{Method: http.MethodHead, URL: &url.URL{Host: placeholderHost, Path: "/_ping"}}
	if err := ping.Write(conn); err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	resp, err := http.ReadResponse(bufio.NewReader(conn), ping)
	if err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	return resp.Body.Close()
}

// Transport sends every request through the dialer, and never through HTTP_PROXY.
func (dial Dialer) Transport() *http.Transport {
	return &http.Transport{
		DialContext:         func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) },
		DisableCompression:  true,
		MaxIdleConnsPerHost: 32,
		IdleConnTimeout:     30 * time.Second,
	}
}

// HTTPHost returns the Host header and the path prefix of a request to the engine.
func (e Endpoint) HTTPHost() (host, prefix string) {
	if e.Scheme == TCP {
		return e.Host, e.Path
	}
	return placeholderHost, ""
}
