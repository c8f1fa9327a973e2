//go:build windows

package contain

import (
	"errors"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/windows"
)

// It starts a sleeper as Git Bash starts any program: outside the job, if the job permits that.
func init() {
	if len(os.Args) != 2 || os.Args[1] != "git-bash" {
		return
	}
	for _, flags := range []uint32{windows.CREATE_BREAKAWAY_FROM_JOB, 0} {
		cmd := exec.Command(puppet()[0], "puppet", "sleep")
		cmd.Stdout, cmd.SysProcAttr = os.Stdout, &syscall.SysProcAttr{CreationFlags: flags}
		if cmd.Start() == nil {
			break
		}
	}
	os.Exit(0)
}

func TestWhatGitBashStartsStaysInTheTree(t *testing.T) {
	s := newScene(t)
	s.start("bash", time.Minute, puppet()[0], "git-bash")
	sleeper := s.next()
	s.remove("bash")
	s.wantGone(sleeper)
}

func TestSparingIsRefused(t *testing.T) {
	if err := CheckSpare([]string{"sccache"}); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("got %v", err)
	}
}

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
