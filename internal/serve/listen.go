package serve

import (
	"cmp"
	"fmt"
	"net"
	"strconv"

	"github.com/reaper/reaper/core"
)

const (
	loopback = "127.0.0.1"
	// DefaultAddress is where to listen unless told otherwise.
	DefaultAddress = loopback + ":9477"
	// NoAddress is for not listening at all.
	NoAddress = "off"
)

// Listen listens on [HOST:]PORT, and on loopback unless a host is named. For NoAddress it returns nil.
func Listen(address string) (net.Listener, error) {
	if address == NoAddress {
		return nil, nil
	}
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		port = address
	}
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return nil, fmt.Errorf("%w: cannot listen on %q: write PORT, HOST:PORT or %s", core.ErrInvalid, address, NoAddress)
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(cmp.Or(host, loopback), port))
	if err != nil {
		return nil, fmt.Errorf("%w; name another address with --listen, or none with --listen %s", err, NoAddress)
	}
	return listener, nil
}
