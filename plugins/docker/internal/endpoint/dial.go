package endpoint

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/docker/cli/cli/connhelper"
	"github.com/docker/go-connections/tlsconfig"
)

const dialTimeout = 10 * time.Second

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
	return func(ctx context.Context) (net.Conn, error) { return helper.Dialer(ctx, "", "") }, nil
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
	return "api.moby.localhost", ""
}
