//go:build !windows

package capture

import (
	"net"
	"os"
	"path/filepath"
	"sync"
	"syscall"

	"github.com/reaper/reaper/internal/scratch"
	"github.com/reaper/reaper/plugins/docker/internal/endpoint"
)

func listen(engine Engine) (_ net.Listener, _ endpoint.Endpoint, unlisten func(), err error) {
	// Clients hash the path into what decides reuse, so one project's runs should all get the same.
	project, _ := os.Getwd()
	dir, err := scratch.Lasting(engine.Endpoint.String() + "\x00" + project)
	if err != nil {
		return nil, endpoint.Endpoint{}, nil, err
	}
	name := "docker.sock"
	if engine.Podman {
		name = "podman.sock" // Testcontainers knows Podman by this name.
	}
	address := endpoint.Endpoint{Scheme: endpoint.Unix, Path: filepath.Join(dir.Path, name)}
	listener, err := net.Listen("unix", address.Path)
	if err != nil {
		dir.Remove()
		return nil, address, nil, err
	}
	// The folder keeps other users out. Within a container that mounts the socket, these admit
	// whom the engine's own would.
	if info, err := os.Stat(engine.Endpoint.Path); err == nil && engine.SameMachine {
		if owner, ok := info.Sys().(*syscall.Stat_t); ok && os.Chown(address.Path, -1, int(owner.Gid)) == nil {
			_ = os.Chmod(address.Path, info.Mode().Perm()|0o600)
		}
	}
	return listener, address, sync.OnceFunc(func() {
		_ = listener.Close()
		dir.Remove()
	}), nil
}
