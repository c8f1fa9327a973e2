//go:build unix

package sharing

// Retry runs a file operation once.
func Retry(operation func() error) error { return operation() }
