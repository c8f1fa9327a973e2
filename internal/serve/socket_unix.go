//go:build unix

package serve

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/coreos/go-systemd/v22/activation"
	"golang.org/x/sys/unix"

	"github.com/reaper/reaper/core"
)

// longestSocketPath is macOS's limit, and the lowest.
const longestSocketPath = 103

// afterlife is how long the plugin of a service that was killed may still hold its socket.
const afterlife = 3 * time.Second

// ListenUnix takes the socket at path from systemd, or else makes it. Call it before any child is started.
func ListenUnix(path string) (*Socket, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if len(path) > longestSocketPath {
		return nil, fmt.Errorf("%w: a socket's path is at most %d bytes, and %s is longer", core.ErrInvalid, longestSocketPath, path)
	}
	for _, file := range activation.Files(true) {
		address, _ := unix.Getsockname(int(file.Fd()))
		if named, ok := address.(*unix.SockaddrUnix); ok && named.Name == path {
			return &Socket{file: file, Path: path}, nil
		}
	}
	if err := clearPath(path); err != nil {
		return nil, err
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	if err := os.Chmod(path, 0o600); err != nil {
		return nil, err
	}
	file, err := listener.File()
	listener.SetUnlinkOnClose(err != nil)
	return &Socket{file: file, Path: path, made: true}, err
}

// clearPath removes only a socket on which nothing listens.
func clearPath(path string) error {
	info, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return os.MkdirAll(filepath.Dir(path), 0o700)
	case err != nil:
		return err
	case info.Mode().Type() != fs.ModeSocket:
		return fmt.Errorf("%w: %s exists, and is no socket; name a new path", core.ErrInvalid, path)
	}
	for giveUp := time.Now().Add(afterlife); time.Now().Before(giveUp); time.Sleep(50 * time.Millisecond) {
		switch conn, err := net.Dial("unix", path); {
		case errors.Is(err, unix.ECONNREFUSED):
			return os.Remove(path)
		case errors.Is(err, fs.ErrNotExist):
			return nil
		case err == nil:
			_ = conn.Close()
		}
	}
	return fmt.Errorf("%s is in use; stop what listens there, or name a new path", path)
}

// hasClient waits for at most patience.
func (s *Socket) hasClient(patience time.Duration) (waits bool) {
	raw, err := s.file.SyscallConn()
	return err == nil && raw.Control(func(fd uintptr) {
		ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, int(patience.Milliseconds()))
		waits = ready > 0
	}) == nil && waits
}

func (s *Socket) awaitClient(ctx context.Context) {
	for ctx.Err() == nil {
		if s.hasClient(time.Second) {
			return
		}
	}
}

// turnAway closes the connections that are waiting.
func (s *Socket) turnAway() {
	listener, err := net.FileListener(s.file)
	if err != nil {
		return
	}
	defer listener.Close()
	_ = listener.(*net.UnixListener).SetDeadline(time.Now().Add(time.Second))
	for err == nil && s.hasClient(0) {
		var conn net.Conn
		if conn, err = listener.Accept(); err == nil {
			_ = conn.Close()
		}
	}
}
