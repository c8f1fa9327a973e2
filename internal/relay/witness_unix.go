//go:build unix

package relay

import (
	"io"
	"os/exec"
	"syscall"
)

// A witness tells a signal sent to the whole process group from one sent to this process alone,
// which Go itself cannot. It is a shell in the same group that answers each line, and exits on any
// relayed signal. A process handles a pending signal before it runs on, so one that answers has
// been sent none.
type witness struct {
	cmd      *exec.Cmd
	question io.WriteCloser
	answer   io.Reader
}

const witnessScript = `trap 'exit 130' INT; trap 'exit 1' HUP QUIT TERM USR1 USR2 ALRM; while read -r line; do echo; done; exit 0`

func newWitness() *witness {
	w := &witness{}
	w.start()
	return w
}

func (w *witness) start() {
	cmd := &exec.Cmd{Path: "/bin/sh", Args: []string{"sh", "-c", witnessScript, "reaper-witness"}, Env: []string{}, Dir: "/"}
	question, errIn := cmd.StdinPipe()
	answer, errOut := cmd.StdoutPipe()
	if errIn == nil && errOut == nil && cmd.Start() == nil {
		*w = witness{cmd: cmd, question: question, answer: answer}
	}
}

// sawSignal reports whether the group has been signalled since the last call. Where there is no
// shell, it returns the guess.
func (w *witness) sawSignal(guess bool) bool {
	if w.cmd == nil {
		return guess
	}
	_ = w.cmd.Process.Signal(syscall.SIGCONT)
	line := []byte{'\n'}
	_, _ = w.question.Write(line)
	if n, _ := w.answer.Read(line); n > 0 {
		return false
	}
	w.dismiss()
	w.start()
	return true
}

// dismiss ends the witness, and reports whether an INT had ended it first.
func (w *witness) dismiss() (interrupted bool) {
	if w == nil || w.cmd == nil {
		return false
	}
	cmd := w.cmd
	w.cmd = nil
	_ = w.question.Close()
	_ = cmd.Process.Signal(syscall.SIGCONT)
	if _ = cmd.Wait(); cmd.ProcessState == nil {
		return false
	}
	status := cmd.ProcessState.Sys().(syscall.WaitStatus)
	return status.ExitStatus() == 130 || status.Signal() == syscall.SIGINT
}
