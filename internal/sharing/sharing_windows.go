package sharing

import (
	"errors"
	"time"

	"golang.org/x/sys/windows"
)

// Retry repeats a file operation for about two seconds while Windows refuses it.
func Retry(operation func() error) error {
	for pause := time.Millisecond; ; pause *= 2 {
		err := operation()
		busy := errors.Is(err, windows.ERROR_SHARING_VIOLATION) || errors.Is(err, windows.ERROR_ACCESS_DENIED) ||
			errors.Is(err, windows.ERROR_DELETE_PENDING)
		if !busy || pause > time.Second {
			return err
		}
		time.Sleep(pause)
	}
}
