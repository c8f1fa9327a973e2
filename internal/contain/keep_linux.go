package contain

import (
	"cmp"
	"encoding/gob"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
)

// keep is the keeper's whole life.
func keep() {
	// Unlike ignoring a signal, catching it is not inherited.
	for _, sig := range []os.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGPIPE} {
		if !signal.Ignored(sig) {
			signal.Notify(make(chan os.Signal, 1), sig)
		}
	}
	files := receiveFiles()
	var o order
	if len(files) == 0 || gob.NewDecoder(os.Stdin).Decode(&o) != nil {
		return // The starter has died.
	}
	answers := gob.NewEncoder(os.Stdin)
	root, err := o.start(files[0])
	if err != nil {
		errno, _ := errors.AsType[syscall.Errno](err)
		_ = answers.Encode(birth{Errno: cmp.Or(errno, unix.EINVAL)})
		return
	}
	withdraw(files[0])
	_ = answers.Encode(birth{PID: root, Root: identifyChild(root)})

	var died death
	for pid := 0; pid != root; {
		if pid = collect(&died.Status); pid < 0 {
			return
		}
	}
	if died.Last = childless(); !died.Last {
		_ = answers.Encode(died)
		for more := true; more; {
			more = collect(nil) > 0
		}
	}
	if len(files) > 1 {
		_ = appendLine(os.NewFile(uintptr(files[1]), "record"), record{Empty: true})
	}
	if died.Last {
		_ = answers.Encode(died)
	}
}

func receiveFiles() []int {
	control := make([]byte, unix.CmsgSpace(2*4))
	_, n, _, _, err := unix.Recvmsg(0, make([]byte, 1), control, unix.MSG_CMSG_CLOEXEC)
	if err != nil {
		return nil
	}
	messages, _ := unix.ParseSocketControlMessage(control[:n])
	if len(messages) != 1 {
		return nil
	}
	files, _ := unix.ParseUnixRights(&messages[0])
	return files
}

func (o order) start(stdin int) (pid int, err error) {
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return 0, err
	}
	return syscall.ForkExec(o.Path, o.Args, &syscall.ProcAttr{
		Dir: o.Dir, Env: o.Env, Files: []uintptr{uintptr(stdin), 1, 2}, Sys: o.Placement.attributes(),
	})
}

// withdraw leaves the starter's job, and lets go of all that someone could be waiting for.
func withdraw(stdin int) {
	_, _ = unix.Setsid()
	_ = unix.Chdir("/")
	for _, fd := range append(inheritableFiles(), stdin) {
		_ = unix.Close(fd)
	}
	if null, err := unix.Open(os.DevNull, unix.O_WRONLY|unix.O_CLOEXEC, 0); err == nil {
		_ = unix.Dup3(null, 1, 0)
		_ = unix.Dup3(null, 2, 0)
	}
}

// collect waits for any child, and returns its pid, or -1 if there is none.
func collect(status *syscall.WaitStatus) int {
	for {
		pid, err := syscall.Wait4(-1, status, unix.WALL, nil)
		if !errors.Is(err, unix.EINTR) {
			return pid
		}
	}
}

func childless() bool {
	for {
		if pid, err := syscall.Wait4(-1, nil, unix.WALL|unix.WNOHANG, nil); pid <= 0 {
			return errors.Is(err, unix.ECHILD)
		}
	}
}
