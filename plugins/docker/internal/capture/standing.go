package capture

import (
	"context"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"

	"github.com/hashicorp/go-hclog"

	"github.com/reaper/reaper/plugins/docker/internal/endpoint"
	"github.com/reaper/reaper/plugins/docker/internal/peer"
	"github.com/reaper/reaper/sdk"
)

// A standing capture works for no one run. It labels nothing and holds nothing: it only plays Ryuk.

func (p *proxy) isStanding() bool { return p.request.Socket != nil }

// holds reports whether the capture has a run, that can be told what clients use.
func (p *proxy) holds() bool { return p.request.Host != nil && !p.isStanding() }

func stand(ctx context.Context, engine Engine, socket *os.File) (_ net.Listener, _ endpoint.Endpoint, unlisten func(), err error) {
	listener, err := net.FileListener(socket)
	if err != nil {
		return nil, endpoint.Endpoint{}, nil, err
	}
	address := endpoint.Endpoint{Scheme: endpoint.Unix, Path: listener.Addr().String()}
	if err := endpoint.NoteService(address.Path, engine.Endpoint); err != nil {
		_ = listener.Close()
		return nil, address, nil, err
	}
	return ownUserOnly{listener, hclog.FromContext(ctx)}, address, sync.OnceFunc(func() { _ = listener.Close() }), nil
}

// ownUserOnly does not rely on the socket's mode, which whoever made it has chosen.
type ownUserOnly struct {
	net.Listener
	log hclog.Logger
}

func (l ownUserOnly) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		client, err := peer.OfUnix(conn)
		if err == nil {
			err = client.Check()
		}
		if err == nil {
			return conn, nil
		}
		l.log.Warn("refused a connection", "error", err)
		_ = conn.Close()
	}
}

func (p *proxy) passerFor(call string) stamper {
	switch call {
	case "/containers/create":
		return p.passContainer
	case "/networks/create":
		return p.announcing(sdk.Network, unchanged)
	case "/volumes/create":
		return p.announcing(sdk.Volume, unchanged)
	}
	return nil
}

// passContainer changes only a mount of the standing socket, which serves no container.
func (p *proxy) passContainer(r *http.Request, body []byte) ([]byte, error) {
	if create, labels, err := parseCreate(body); err == nil { // Else the engine has its own words.
		p.chooseSocket(create, labels, true)
		body = create.bytes()
	}
	return body, p.awaitRemovals([]sdk.Ref{{Kind: sdk.Sandbox, Name: strings.TrimPrefix(r.URL.Query().Get("name"), "/")}})
}
