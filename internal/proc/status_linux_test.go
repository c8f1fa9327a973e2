package proc

import (
	"os/exec"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

// An old kernel tells no status at all, so the late parent is held against a prompt one.
func TestAParentThatCollectsLateGivesTheSameStatus(t *testing.T) {
	statusAfter := func(delay time.Duration) (status syscall.WaitStatus, known bool) {
		child := exec.Command("sh", "-c", "exit 3")
		if err := child.Start(); err != nil {
			t.Fatal(err)
		}
		exit, err := openPidfd(child.Process.Pid)
		if err != nil {
			t.Fatal(err)
		}
		defer exit.Close()
		synctest.Test(t, func(t *testing.T) {
			collected := make(chan error)
			go func() {
				time.Sleep(delay)
				collected <- child.Wait()
			}()
			status, known = exit.status(t.Context(), 2*time.Second)
			<-collected
		})
		return status, known
	}
	_, tells := statusAfter(0)
	if status, known := statusAfter(time.Second); known != tells || known && status.ExitStatus() != 3 {
		t.Errorf("got %v and %t, where a prompt parent gave %t", status, known, tells)
	}
	if _, known := statusAfter(time.Minute); known {
		t.Error("it has waited past its patience")
	}
}
