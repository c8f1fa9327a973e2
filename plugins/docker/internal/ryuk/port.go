package ryuk

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"strconv"
	"strings"

	"github.com/reaper/reaper/plugins/docker/internal/peer"
	"github.com/reaper/reaper/sdk"
)

const (
	longestLine = 4096
	mostFilters = 1000
)

// webRequest matches the first line of what a web page can make its user's browser send to any port.
var webRequest = regexp.MustCompile(`^[A-Z]+ /`)

// listen opens the port of a session's container, or a free one if it has none yet. The caller holds mu.
func (r *Ryuk) listen(s *session) error {
	host := "127.0.0.1"
	if InContainer() {
		host = "0.0.0.0" // Clients dial the engine's bridge. Whoever is not on this machine is refused.
	}
	listener, err := net.Listen("tcp4", net.JoinHostPort(host, strconv.Itoa(s.Container.HostPort)))
	if err != nil {
		return err
	}
	s.listener, s.Container.HostPort = listener, listener.Addr().(*net.TCPAddr).Port
	go func() {
		defer context.AfterFunc(r.alive, func() { _ = listener.Close() })()
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go r.converse(s, conn)
		}
	}()
	return nil
}

// converse takes filters until the connection ends, which ends nothing else.
func (r *Ryuk) converse(s *session, conn net.Conn) {
	defer conn.Close()
	defer context.AfterFunc(r.alive, func() { _ = conn.Close() })()
	lines := bufio.NewReaderSize(conn, longestLine)
	if _, err := lines.Peek(1); err != nil {
		return // Go probes the port, and sends nothing.
	}
	r.mu.Lock()
	likely := pidsOf(s.Clients)
	r.mu.Unlock()
	client, err := peer.OfTCP(r.alive, conn, likely)
	if err == nil {
		err = client.Check()
	}
	if err != nil {
		r.log.Debug("refused a connection to Ryuk's port", "error", err)
		return
	}
	defer r.countConnection(s)()
	for {
		line, isWhole, err := readLine(lines)
		if err != nil || webRequest.MatchString(line) {
			return
		}
		if line == "" {
			continue
		}
		if err := r.take(s, client, line, isWhole); err != nil {
			r.log.Warn("cannot record a Testcontainers filter", "error", err)
			return
		}
		if _, err := io.WriteString(conn, "ACK\n"); err != nil {
			return
		}
	}
}

func (r *Ryuk) countConnection(s *session) (uncount func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	s.connections++
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		s.connections--
		s.expiry.Reset(afterlife)
	}
}

// readLine returns only the start of a line that is too long. One that has no end is an error, since
// it may have been cut to another project's name.
func readLine(lines *bufio.Reader) (line string, isWhole bool, err error) {
	start, err := lines.ReadSlice('\n')
	line, isWhole = strings.TrimSpace(string(start)), err == nil
	for errors.Is(err, bufio.ErrBufferFull) {
		_, err = lines.ReadSlice('\n')
	}
	return line, isWhole, err
}

// take records a line. A bad one is no error: Ryuk acknowledges it too, and Java would send it for ever.
func (r *Ryuk) take(s *session, client peer.Process, line string, isWhole bool) error {
	r.mu.Lock()
	count := len(s.Filters)
	r.mu.Unlock()
	var filter sdk.Labels
	var flaw error
	switch {
	case !isWhole:
		flaw = fmt.Errorf("it is over %d bytes", longestLine)
	case count >= mostFilters:
		flaw = fmt.Errorf("its session has %d already", count)
	default:
		filter, flaw = parseFilter(line)
	}
	if flaw != nil {
		r.log.Warn("a Testcontainers filter matches nothing", "filter", fmt.Sprintf("%.200q", line), "because", flaw)
		return nil
	}
	return r.join(s.ID, client, filter)
}
