package capture

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strconv"
	"strings"

	"google.golang.org/grpc/codes"
)

// An engine serves BuildKit's gRPC on a connection that POST /grpc has upgraded and, since version
// 29, on one that speaks HTTP/2 from the start.

func isGRPC(r *http.Request) bool {
	return r.ProtoMajor == 2 && strings.HasPrefix(r.Header.Get("Content-Type"), "application/grpc")
}

func (p *proxy) serveGRPC(w http.ResponseWriter, r *http.Request) {
	done, err := p.stampSolve(r)
	if err != nil {
		failCall(w, codes.FailedPrecondition, "this build was refused because it cannot be labelled for its run: "+err.Error())
		return
	}
	defer done()
	p.buildKit.forward.ServeHTTP(w, r)
}

// upgrade answers POST /grpc itself, so that each call on the connection is seen.
func (p *proxy) upgrade(w http.ResponseWriter, r *http.Request) {
	conn, read, err := http.NewResponseController(w).Hijack()
	if err != nil {
		p.failed(w, r, err)
		return
	}
	context.AfterFunc(p.alive, func() { _ = conn.Close() })
	_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n\r\n")
	// From here on it is like a connection that has spoken HTTP/2 from the start.
	_ = r.Context().Value(http.ServerContextKey).(*http.Server).Serve(&handOver{conn: buffered{conn, read.Reader}})
}

// handOver is a listener that gives a server one connection, which outlives it.
type handOver struct {
	conn  net.Conn
	taken bool
}

func (h *handOver) Accept() (net.Conn, error) {
	if h.taken {
		return nil, net.ErrClosed
	}
	h.taken = true
	return h.conn, nil
}

func (h *handOver) Addr() net.Addr { return h.conn.LocalAddr() }
func (*handOver) Close() error     { return nil }

// buffered is a connection from which a reader has read ahead.
type buffered struct {
	net.Conn
	reader *bufio.Reader
}

func (b buffered) Read(data []byte) (int, error) { return b.reader.Read(data) }

func (p *proxy) grpcForwarder() *httputil.ReverseProxy {
	transport := &http.Transport{DialContext: p.dialGRPC, DisableCompression: true, Protocols: new(http.Protocols)}
	transport.Protocols.SetUnencryptedHTTP2(true)
	forward := *p.forward
	forward.Transport, forward.FlushInterval, forward.ModifyResponse = transport, -1, moveStatusToTrailer
	forward.Rewrite = func(r *httputil.ProxyRequest) {
		r.Out.URL.Scheme = "http"
		r.Out.URL.Host, _ = p.engine.Endpoint.HTTPHost()
	}
	forward.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, err error) {
		failCall(w, codes.Unavailable, "no answer from the Docker engine at "+p.engine.Endpoint.String()+": "+err.Error())
	}
	return &forward
}

// dialGRPC tries the upgrade first, since that also works through TLS and ssh.
func (p *proxy) dialGRPC(ctx context.Context, _, _ string) (net.Conn, error) {
	conn, err := p.dialWhileAlive(ctx)
	if err != nil {
		return nil, err
	}
	host, prefix := p.engine.Endpoint.HTTPHost()
	ask := &http.Request{
		Method: http.MethodPost, URL: &url.URL{Host: host, Path: prefix + "/grpc"},
		Header: http.Header{"Connection": {"Upgrade"}, "Upgrade": {"h2c"}},
	}
	if reader := bufio.NewReader(conn); ask.Write(conn) == nil {
		if resp, err := http.ReadResponse(reader, ask); err == nil && resp.StatusCode == http.StatusSwitchingProtocols { //nolint:bodyclose // It has none.
			return buffered{conn, reader}, nil
		}
	}
	_ = conn.Close()
	return p.dialWhileAlive(ctx)
}

func (p *proxy) dialWhileAlive(ctx context.Context) (net.Conn, error) {
	conn, err := p.engine.Dial(ctx)
	if err == nil {
		context.AfterFunc(p.alive, func() { _ = conn.Close() })
	}
	return conn, err
}

// moveStatusToTrailer is for an answer that has only headers. A reverse proxy sends those before it
// ends the stream, and a gRPC client then waits for a status in the trailer.
func moveStatusToTrailer(resp *http.Response) error {
	if resp.Header.Get("Grpc-Status") == "" {
		return nil
	}
	resp.Trailer = http.Header{}
	for name, values := range resp.Header {
		if strings.HasPrefix(name, "Grpc-Status") || name == "Grpc-Message" {
			resp.Trailer[name] = values
			delete(resp.Header, name)
		}
	}
	return nil
}

func failCall(w http.ResponseWriter, code codes.Code, message string) {
	w.Header().Set("Content-Type", "application/grpc")
	w.Header().Set("Grpc-Status", strconv.Itoa(int(code)))
	w.Header().Set("Grpc-Message", url.PathEscape("reaper: "+message))
}
