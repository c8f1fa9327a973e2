//go:build unix

package pgrig

import (
	"errors"
	"fmt"
	"os"
	"os/user"
	"strconv"
	"syscall"
)

// serverProcess has a session of its own, to outlive a signal to the test's process group. It is
// never root, whom PostgreSQL refuses.
func serverProcess() (*syscall.SysProcAttr, error) {
	process := &syscall.SysProcAttr{Setsid: true}
	if os.Geteuid() != 0 {
		return process, nil
	}
	account, err := user.Lookup("postgres")
	if err != nil {
		return nil, fmt.Errorf("a user other than root: %w", err)
	}
	uid, uidErr := strconv.ParseUint(account.Uid, 10, 32)
	gid, gidErr := strconv.ParseUint(account.Gid, 10, 32)
	process.Credential = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	return process, errors.Join(uidErr, gidErr)
}

func giveTo(process *syscall.SysProcAttr, paths ...string) (err error) {
	if process.Credential == nil {
		return nil
	}
	for _, path := range paths {
		err = errors.Join(err, os.Chown(path, int(process.Credential.Uid), int(process.Credential.Gid)))
	}
	return err
}
