package rig

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"sync/atomic"
)

const lowestPort, portCount = 20000, 12000

var (
	firstPort  = rand.Int64N(portCount)
	portsTried atomic.Int64
)

// FreePort returns a loopback port for another process to listen on. It is below those that the kernel
// hands out, and comes only once, so that nothing takes it before that process starts or while it is stopped.
func FreePort() (port string, err error) {
	for range 100 {
		port = strconv.FormatInt(lowestPort+(firstPort+portsTried.Add(1))%portCount, 10)
		var listener net.Listener
		if listener, err = net.Listen("tcp", "127.0.0.1:"+port); err == nil {
			return port, listener.Close()
		}
	}
	return "", fmt.Errorf("no port is free: %w", err)
}
