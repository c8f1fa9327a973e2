package postgres

import (
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/reaper/reaper/internal/test/pgrig"
	"github.com/reaper/reaper/internal/test/rig"
)

// link stands in for the network between a client and the test's server.
type link struct {
	url string
	// flowing is locked to hold all traffic up.
	flowing sync.RWMutex

	mu    sync.Mutex
	isCut bool
	conns []net.Conn
}

func newLink(t *testing.T, server *pgrig.Server, url string) *link {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Check(t, err)
	l := &link{url: strings.Replace(url, server.Address, listener.Addr().String(), 1)}
	t.Cleanup(func() {
		_ = listener.Close()
		l.setCut(true)
	})
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			l.connect(client, server.Address)
		}
	}()
	return l
}

func (l *link) connect(client net.Conn, address string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.isCut {
		if server, err := net.Dial("tcp", address); err == nil {
			l.conns = append(l.conns, client, server)
			go l.carry(client, server)
			go l.carry(server, client)
			return
		}
	}
	_ = client.Close()
}

func (l *link) carry(from, to net.Conn) {
	defer to.Close()
	for buffer := make([]byte, 32<<10); ; {
		n, err := from.Read(buffer)
		l.flowing.RLock()
		_, _ = to.Write(buffer[:n])
		l.flowing.RUnlock()
		if err != nil {
			return
		}
	}
}

func (l *link) setCut(isCut bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, conn := range l.conns {
		_ = conn.Close()
	}
	l.isCut, l.conns = isCut, nil
}
