// Package peer finds the process at the other end of a local connection.
package peer

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"

	sockets "github.com/shirou/gopsutil/v3/net"
)

// Process is the other end. Its PID is 0 where that is hidden, as in another PID namespace.
type Process struct{ PID, UID int }

// Check fails for another user's process.
func (p Process) Check() error {
	if p.UID != os.Geteuid() {
		return fmt.Errorf("it is user %d's, and only user %d is served", p.UID, os.Geteuid())
	}
	return nil
}

// OfUnix returns the process that connected to a Unix socket.
func OfUnix(conn net.Conn) (p Process, err error) {
	socket, ok := conn.(*net.UnixConn)
	if !ok {
		return p, errors.ErrUnsupported
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return p, err
	}
	controlErr := raw.Control(func(fd uintptr) { p, err = credentials(int(fd)) })
	return p, errors.Join(controlErr, err)
}

// OfTCP returns the process that has the other end of a connection open. It tries the likely ones
// first, since a search of all is slow.
func OfTCP(ctx context.Context, conn net.Conn, likely []int) (Process, error) {
	const everyProcess = 0
	for _, pid := range append(likely, everyProcess) {
		open, _ := sockets.ConnectionsPidWithoutUidsWithContext(ctx, "tcp", int32(pid)) // It may have ended.
		for _, socket := range open {
			if socket.Pid > 0 && isAt(socket.Laddr, conn.RemoteAddr()) && isAt(socket.Raddr, conn.LocalAddr()) {
				uid, err := userOf(int(socket.Pid))
				return Process{int(socket.Pid), uid}, err
			}
		}
	}
	return Process{}, errors.New("no process of this user has it open")
}

func isAt(listed sockets.Addr, address net.Addr) bool {
	ip, err := netip.ParseAddr(listed.IP)
	want := address.(*net.TCPAddr).AddrPort()
	return err == nil && ip.Unmap() == want.Addr().Unmap() && listed.Port == uint32(want.Port())
}
