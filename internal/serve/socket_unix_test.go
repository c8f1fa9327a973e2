//go:build unix

package serve

import (
	"net"
	"path/filepath"
	"testing"

	"github.com/reaper/reaper/internal/test/rig"
)

func TestASocketIsTakenFromAServiceThatIsJustGoing(t *testing.T) {
	path := filepath.Join(rig.TempDir(t), "docker.sock")
	dying, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	rig.Check(t, err)
	dying.SetUnlinkOnClose(false)
	go func() {
		defer dying.Close()
		if conn, err := dying.Accept(); err == nil {
			_ = conn.Close()
		}
	}()
	socket, err := ListenUnix(path)
	rig.Check(t, err)
	defer socket.Close()
	conn, err := net.Dial("unix", path)
	rig.Check(t, err)
	_ = conn.Close()
}
