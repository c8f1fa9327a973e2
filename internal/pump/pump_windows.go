package pump

import (
	"io"
	"os"
)

// unread cannot ask: on Windows, a look at a pipe waits behind a read of it.
func unread(*os.File) bool { return false }

// Like is Pipe on Windows.
func Like(_ *os.File, to io.Writer) (*Pump, error) { return Pipe(to) }

// SameDestination is false, since on Windows any two pipes look alike.
func SameDestination(_, _ *os.File) bool { return false }
