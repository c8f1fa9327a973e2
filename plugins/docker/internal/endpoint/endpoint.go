// Package endpoint finds a Docker engine, names it so that any process can find it again, and
// dials it.
package endpoint

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/docker/cli/cli/connhelper/ssh"
)

// Scheme is a way to reach an engine.
type Scheme string

// The schemes of DOCKER_HOST.
const (
	Unix Scheme = "unix"
	Pipe Scheme = "npipe"
	TCP  Scheme = "tcp"
	SSH  Scheme = "ssh"
)

type tlsMode string

const (
	verified   tlsMode = "verify"
	unverified tlsMode = "skip-verify"
)

// Endpoint is where an engine listens. It depends on no variable, context or working directory.
type Endpoint struct {
	Scheme Scheme
	// Host is HOST:PORT for TCP, and HOST[:PORT] for SSH.
	Host string
	// Path is a socket or pipe, here or at the far end of SSH. For TCP it prefixes each request's path.
	Path string

	user  string
	tls   tlsMode
	certs string // The folder of ca.pem, cert.pem and key.pem.
}

var errForm = errors.New("write unix://PATH, npipe://PATH, tcp://HOST:PORT or ssh://[USER@]HOST")

// Parse reads what String writes, and whatever the docker CLI takes as DOCKER_HOST.
func Parse(address string) (Endpoint, error) {
	scheme, rest, found := strings.Cut(strings.TrimSpace(address), "://")
	if !found {
		scheme, rest = string(TCP), scheme
	}
	e, err := parse(Scheme(scheme), rest)
	if err != nil {
		if at := strings.LastIndex(address, "@"); at >= 0 {
			address = "..." + address[at:] // What came before may be a password.
		}
		return Endpoint{}, fmt.Errorf("%q is not a Docker address: %w", address, err)
	}
	return e, nil
}

func parse(scheme Scheme, rest string) (Endpoint, error) {
	switch scheme {
	case Unix:
		path, err := filepath.Abs(cmp.Or(rest, SystemSocket))
		return Endpoint{Scheme: Unix, Path: path}, err
	case Pipe:
		return Endpoint{Scheme: Pipe, Path: cmp.Or(rest, systemPipe)}, nil
	case TCP, SSH:
		u, err := url.Parse(string(scheme) + "://" + rest)
		if err != nil {
			return Endpoint{}, errForm
		}
		if scheme == TCP {
			return parseTCP(u)
		}
		if _, err := ssh.NewSpec(u); err != nil {
			return Endpoint{}, errors.New("write ssh://[USER@]HOST[:PORT][/SOCKET], with no password or query")
		}
		return Endpoint{Scheme: SSH, Host: u.Host, Path: u.Path, user: u.User.Username()}, nil
	}
	return Endpoint{}, errForm
}

func parseTCP(u *url.URL) (Endpoint, error) {
	query, err := url.ParseQuery(u.RawQuery)
	port, portErr := strconv.ParseUint(cmp.Or(u.Port(), "2375"), 10, 16)
	_, ipErr := netip.ParseAddr(u.Hostname())
	if err != nil || portErr != nil || u.User != nil || ipErr != nil && strings.ContainsAny(u.Hostname(), ":[]") {
		return Endpoint{}, errForm
	}
	e := Endpoint{
		Scheme: TCP,
		Host:   net.JoinHostPort(cmp.Or(u.Hostname(), "localhost"), strconv.FormatUint(port, 10)),
		Path:   strings.TrimRight(u.Path, "/"),
	}
	if len(query) == 0 {
		return e, nil
	}
	mode, certs := tlsMode(query.Get("tls")), query.Get("certs")
	query.Del("tls")
	query.Del("certs")
	if len(query) > 0 || mode != verified && mode != unverified {
		return Endpoint{}, errors.New("its options are ?tls=verify or ?tls=skip-verify, and &certs=FOLDER")
	}
	return e.withTLS(mode, certs)
}

// withTLS changes only TCP: the docker CLI ignores its TLS settings for the other schemes.
func (e Endpoint) withTLS(mode tlsMode, certs string) (_ Endpoint, err error) {
	if e.Scheme != TCP {
		return e, nil
	}
	e.tls = mode
	if certs != "" {
		e.certs, err = filepath.Abs(certs)
	}
	return e, err
}

// String holds no secret: for TLS it names the folder of the keys.
func (e Endpoint) String() string {
	if e.Scheme == Unix || e.Scheme == Pipe {
		return string(e.Scheme) + "://" + e.Path
	}
	u := url.URL{Scheme: string(e.Scheme), Host: e.Host, Path: e.Path}
	if e.user != "" {
		u.User = url.User(e.user)
	}
	if e.tls != "" {
		u.RawQuery = "tls=" + string(e.tls)
	}
	if e.certs != "" {
		u.RawQuery += "&certs=" + strings.ReplaceAll(url.QueryEscape(e.certs), "%2F", "/")
	}
	return u.String()
}

// Hostname is the machine's name or address, and empty for a socket or pipe.
func (e Endpoint) Hostname() string { return (&url.URL{Host: e.Host}).Hostname() }

// Local reports whether the endpoint would mean another engine on another machine.
func (e Endpoint) Local() bool {
	ip, _ := netip.ParseAddr(e.Hostname())
	return e.Host == "" || strings.EqualFold(e.Hostname(), "localhost") || ip.IsLoopback() || ip.IsUnspecified()
}
