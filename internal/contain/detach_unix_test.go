//go:build unix

package contain

import (
	"fmt"
	"os/exec"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/reaper/reaper/internal/test/rig"
)

// On macOS, the runtime's kqueue lies among the lower descriptors.
func TestADetachedProcessInheritsNoHighDescriptor(t *testing.T) {
	s := newScene(t)
	fd, err := unix.FcntlInt(s.output.Fd(), unix.F_DUPFD, 50)
	rig.Check(t, err)
	defer func() { _ = unix.Close(fd) }()
	for want, start := range map[string]func(*exec.Cmd) error{"open": (*exec.Cmd).Start, "closed": Detach} {
		cmd := exec.Command("/bin/sh", "-c", fmt.Sprintf("[ -e /dev/fd/%d ] && echo open || echo closed", fd))
		cmd.Stdout = s.output
		rig.Check(t, start(cmd))
		rig.Check(t, cmd.Wait())
		if got := s.line(); got != want {
			t.Errorf("the descriptor is %s, want %s", got, want)
		}
	}
}
