//go:build unix

package relay

import (
	"fmt"
	"io"
	"os/exec"
	"strings"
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
	// seen holds the group's signals that have not been asked about: this process can get two in either order.
	seen map[syscall.Signal]bool
}

// bySignal is what a shell adds to a signal's number for an exit status.
const bySignal = 128

func witnessScript() string {
	var script strings.Builder
	for _, sig := range relayed(true) {
		fmt.Fprintf(&script, "trap 'exit %d' %d; ", bySignal+sig.(syscall.Signal), sig)
	}
	return script.String() + "while read -r line; do echo; done; exit 0"
}

func newWitness() *witness {
	w := &witness{seen: map[syscall.Signal]bool{}}
	w.start()
	return w
}

func (w *witness) start() {
	cmd := &exec.Cmd{Path: "/bin/sh", Args: []string{"sh", "-c", witnessScript(), "reaper-witness"}, Env: []string{}, Dir: "/"}
	question, errIn := cmd.StdinPipe()
	answer, errOut := cmd.StdoutPipe()
	if errIn == nil && errOut == nil && cmd.Start() == nil {
		w.cmd, w.question, w.answer = cmd, question, answer
	}
}

// saw reports whether the group has been sent a signal since it was last asked about. Where there is no
// shell, it returns the guess.
func (w *witness) saw(sig syscall.Signal, guess bool) bool {
	if w.cmd == nil {
		return guess
	}
	_ = w.cmd.Process.Signal(syscall.SIGCONT)
	line := []byte{'\n'}
	_, _ = w.question.Write(line)
	if n, _ := w.answer.Read(line); n == 0 {
		w.dismiss()
		w.start()
	}
	defer delete(w.seen, sig)
	return w.seen[sig]
}

// dismiss ends the witness, and reports whether it has seen an INT that was not asked about.
func (w *witness) dismiss() (interrupted bool) {
	if w == nil || w.cmd == nil {
		return false
	}
	cmd := w.cmd
	w.cmd = nil
	_ = w.question.Close()
	_ = cmd.Process.Signal(syscall.SIGCONT)
	if _ = cmd.Wait(); cmd.ProcessState != nil {
		if status := cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() { // It had set no trap yet.
			w.seen[status.Signal()] = true
		} else if status.ExitStatus() > bySignal {
			w.seen[syscall.Signal(status.ExitStatus()-bySignal)] = true
		}
	}
	return w.seen[syscall.SIGINT]
}
