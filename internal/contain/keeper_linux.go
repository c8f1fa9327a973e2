package contain

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/reaper/reaper/internal/proc"
)

// Without a cgroup, a keeper stands between the starter and the tree. It is a subreaper, so every
// process of the tree stays its descendant, even after the starter's death. It signals nobody, and
// leaves when it has no child left.
//
// Its standard input is a socket. On it the starter sends the command's standard input and the
// open record, and then an order. The keeper answers with a birth and, later, a death.
type (
	order struct {
		Path      string
		Args, Env []string
		Dir       string
		Placement Placement
	}
	birth struct {
		PID   int
		Root  proc.Identity
		Errno syscall.Errno
	}
	death struct {
		Status syscall.WaitStatus
		Last   bool
	}
)

// keeperRuns checks the command line too, since all that descends from a keeper is killed.
func keeperRuns(r *record) bool {
	if r.Keeper.PID <= 1 {
		return false
	}
	line, _ := os.ReadFile(procPath(r.Keeper.PID, "cmdline"))
	return string(line) == keeperName+"\x00"+r.ID+"\x00" && idOf(r.Keeper).runs()
}

func isKeeper(pid int) bool {
	line, _ := os.ReadFile(procPath(pid, "cmdline"))
	return bytes.HasPrefix(line, []byte(keeperName+"\x00"))
}

// hasSubreapers is false under emulators such as qemu-user.
func hasSubreapers() bool {
	var isOne int32
	_, _, errno := unix.Syscall(unix.SYS_PRCTL, unix.PR_GET_CHILD_SUBREAPER, uintptr(unsafe.Pointer(&isOne)), 0)
	return errno == 0
}

func (t *Tree) startKept(helper string, spec Spec, command Command) error {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("cannot make a socket for %s: %w", keeperName, err)
	}
	socket, theirs := os.NewFile(uintptr(fds[0]), keeperName), os.NewFile(uintptr(fds[1]), keeperName)
	cmd := command.marked(t.record)
	keeper := &exec.Cmd{
		Path: helper, Args: []string{keeperName, t.record.ID},
		Stdin: theirs, Stdout: cmd.Stdout, Stderr: cmd.Stderr, ExtraFiles: cmd.ExtraFiles,
	}
	err = keeper.Start()
	_ = theirs.Close()
	if err != nil {
		_ = socket.Close()
		return errors.New("cannot start " + keeperName + ": " + err.Error()) // It is not the command's fault.
	}
	t.record.Keeper = identifyChild(keeper.Process.Pid)
	answers := gob.NewDecoder(socket)
	var born birth
	err = t.instruct(socket, command.Stdin, order{cmd.Path, cmd.Args, cmd.Env, cmd.Dir, spec.Placement})
	if err == nil {
		err = answers.Decode(&born)
	}
	if err != nil || born.Errno != 0 {
		_ = socket.Close()
		_ = keeper.Process.Kill()
		_ = keeper.Wait()
		if err != nil {
			return fmt.Errorf("%s did not start the command: %w", keeperName, err)
		}
		return &fs.PathError{Op: "fork/exec", Path: cmd.Path, Err: born.Errno}
	}
	t.pid, t.record.Root = born.PID, born.Root
	go func() {
		var died death
		err := answers.Decode(&died)
		if err != nil {
			err = fmt.Errorf("%s was killed, and the command's exit status is lost", keeperName)
		}
		t.provenEmpty = died.Last
		t.finish(died.Status, err)
		_ = socket.Close()
		_ = keeper.Wait()
	}()
	return nil
}

// instruct puts the keeper on record before it can start anything.
func (t *Tree) instruct(socket, stdin *os.File, o order) error {
	if err := t.record.note(record{Keeper: t.record.Keeper}); err != nil {
		return err
	}
	if stdin == nil {
		null, err := os.Open(os.DevNull)
		if err != nil {
			return err
		}
		defer null.Close()
		stdin = null
	}
	files := []int{int(stdin.Fd())}
	if t.held != nil {
		files = append(files, int(t.held.Fd()))
	}
	if err := unix.Sendmsg(int(socket.Fd()), []byte{0}, unix.UnixRights(files...), nil, unix.MSG_NOSIGNAL); err != nil {
		return err
	}
	return gob.NewEncoder(socket).Encode(o)
}
