package proc

import (
	"fmt"

	"github.com/shirou/gopsutil/v3/process"
)

func checkRunning(pid int) error {
	exists, err := process.PidExists(int32(pid))
	if err != nil {
		return fmt.Errorf("cannot read process %d: %w", pid, err)
	}
	if !exists {
		return ErrGone
	}
	return nil
}

func bootID() string { return "" }

func hasAdopted(int) bool { return false }
