package pgrig

import (
	"errors"
	"syscall"
)

func serverProcess() (*syscall.SysProcAttr, error) { return nil, errors.New("a Unix shell") }

func giveTo(*syscall.SysProcAttr, ...string) error { return nil }
