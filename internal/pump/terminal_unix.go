//go:build unix

package pump

import (
	"io"
	"os"
	"syscall"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// resizePoll stands in for SIGWINCH, since a library may not catch signals.
const resizePoll = 100 * time.Millisecond

// Like starts a pump whose Input is a terminal if model is one, and otherwise a pipe.
func Like(model *os.File, to io.Writer) (*Pump, error) {
	size := sizeOf(model)
	if size == nil {
		return Pipe(to)
	}
	source, input, err := openTerminal()
	if err != nil {
		return Pipe(to)
	}
	resize(source, size)
	p := New(source, input, to)
	go p.followSize(model, *size)
	return p, nil
}

// openTerminal returns a raw pty, since the real terminal will translate the line ends.
func openTerminal() (source, input *os.File, err error) {
	master, input, err := pty.Open()
	if err != nil {
		return nil, nil, err
	}
	defer master.Close()
	// Only a read of a non-blocking file ends when the file is closed.
	fd, err := unix.FcntlInt(master.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		_ = input.Close()
		return nil, nil, err
	}
	_ = unix.SetNonblock(fd, true)
	_, _ = term.MakeRaw(int(input.Fd()))
	return os.NewFile(uintptr(fd), master.Name()), input, nil
}

func (p *Pump) followSize(model *os.File, size unix.Winsize) {
	ticker := time.NewTicker(resizePoll)
	defer ticker.Stop()
	for {
		select {
		case <-p.done:
			return
		case <-ticker.C:
		}
		if now := sizeOf(model); now != nil && *now != size {
			size = *now
			resize(p.source, now)
			// The terminal's own signal came before the new size did.
			control(model, func(fd int) {
				if group, err := unix.IoctlGetInt(fd, unix.TIOCGPGRP); err == nil && group > 1 && group == syscall.Getpgrp() {
					_ = unix.Kill(-group, unix.SIGWINCH)
				}
			})
		}
	}
}

// sizeOf returns nil for what is no terminal.
func sizeOf(file *os.File) (size *unix.Winsize) {
	control(file, func(fd int) {
		if got, err := unix.IoctlGetWinsize(fd, unix.TIOCGWINSZ); err == nil {
			size = got
		}
	})
	return size
}

func resize(file *os.File, size *unix.Winsize) {
	control(file, func(fd int) { _ = unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, size) })
}
