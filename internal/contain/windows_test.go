//go:build windows

package contain

import (
	"testing"
)

func TestTreeStartedThroughCmdGoesWithItsTerminatedOwner(t *testing.T) {
	s := newScene(t)
	s.spawn(puppet("sleep")...)
	namesake := s.next()
	owner := s.spawn(puppet(append([]string{"own", s.cacheDir, "cmd.exe", "/c"}, puppet("leave")...)...)...)
	s.next()
	orphan := s.next()
	_, _ = owner.Process.Kill(), owner.Wait()

	s.wantGone(orphan)
	s.wantAlive(namesake)
	s.remove("owned")
}
