//go:build unix

package plugin

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"syscall"

	"github.com/reaper/reaper/internal/scratch"
)

// offerFile gives an open file to whoever connects to path, which only this user can.
func offerFile(file *os.File) (path string, withdraw func(), err error) {
	raw, err := file.SyscallConn()
	if err != nil {
		return "", nil, err
	}
	dir, err := scratch.New()
	if err != nil {
		return "", nil, err
	}
	path = filepath.Join(dir.Path, "file")
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	if err != nil {
		dir.Remove()
		return "", nil, err
	}
	go func() {
		for conn, err := listener.AcceptUnix(); err == nil; conn, err = listener.AcceptUnix() {
			// The other end reports a file that does not come.
			_ = raw.Control(func(fd uintptr) { _, _, _ = conn.WriteMsgUnix([]byte{0}, syscall.UnixRights(int(fd)), nil) })
			_ = conn.Close()
		}
	}()
	return path, func() {
		_ = listener.Close()
		dir.Remove()
	}, nil
}

func receiveFile(path string) (*os.File, error) {
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: path})
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	control := make([]byte, syscall.CmsgSpace(4))
	_, length, _, _, err := conn.ReadMsgUnix(make([]byte, 1), control)
	messages, parseErr := syscall.ParseSocketControlMessage(control[:length])
	if err != nil || len(messages) != 1 {
		return nil, errors.Join(fmt.Errorf("no file came from %s", path), err, parseErr)
	}
	descriptors, err := syscall.ParseUnixRights(&messages[0])
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(descriptors[0]), path), nil
}
