package peer

import "errors"

func credentials(int) (Process, error) { return Process{}, errors.ErrUnsupported }

func userOf(int) (int, error) { return 0, errors.ErrUnsupported }

// SharesLoopback is false, since no peer is known here.
func (Process) SharesLoopback() bool { return false }
