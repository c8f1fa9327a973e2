package capture

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"sync"
)

const bufferSize = 256 << 10

// relay sends a request's head, and from then on copies bytes both ways. Unlike a reverse proxy it
// needs no Upgrade header to carry standard input, and does not take an archive's chunks apart.
func (p *proxy) relay(w http.ResponseWriter, r *http.Request) {
	// A client that has only half closed its connection still wants the answer.
	engine, err := p.engine.Dial(p.alive)
	if err != nil {
		p.failed(w, r, err)
		return
	}
	defer engine.Close()
	defer context.AfterFunc(p.alive, func() { _ = engine.Close() })()

	head, err := p.head(r)
	if err != nil {
		p.failed(w, r, err)
		return
	}
	client, read, err := http.NewResponseController(w).Hijack()
	if err != nil {
		p.failed(w, r, err)
		return
	}
	defer client.Close()
	defer context.AfterFunc(p.alive, func() { _ = client.Close() })()

	early, _ := read.Peek(read.Reader.Buffered())
	var sending sync.WaitGroup
	sending.Go(func() {
		if _, err := engine.Write(append(head, early...)); err == nil {
			pour(engine, client)
		}
	})
	pour(client, engine)
	_ = engine.Close()
	// Closing a socket that has unread input would turn the client's end-of-file into a reset.
	sending.Wait()
}

// head returns the request line and headers. They tell the engine to serve no further request on
// the connection, for that could be a create, and nothing here would see it.
func (p *proxy) head(r *http.Request) ([]byte, error) {
	out := r.Clone(r.Context())
	p.rewrite(&httputil.ProxyRequest{In: r, Out: out})
	out.RequestURI = ""
	out.Header.Add("Connection", "close")
	return httputil.DumpRequest(out, false)
}

// pour copies until src ends, and passes the end on.
func pour(dst, src net.Conn) {
	buffer := buffers.Get()
	defer buffers.Put(buffer)
	// The wrappers hide ReadFrom and WriteTo, whose own buffer is small.
	_, _ = io.CopyBuffer(struct{ io.Writer }{dst}, struct{ io.Reader }{src}, buffer)
	if half, ok := dst.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite()
	}
}

var buffers bufferPool

type bufferPool struct{ pool sync.Pool }

func (b *bufferPool) Get() []byte {
	if buffer, ok := b.pool.Get().(*[bufferSize]byte); ok {
		return buffer[:]
	}
	return make([]byte, bufferSize)
}

func (b *bufferPool) Put(buffer []byte) { b.pool.Put((*[bufferSize]byte)(buffer)) }
