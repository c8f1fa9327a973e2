//go:build !windows

package endpoint

import "fmt"

func pipeDialer(path string) (Dialer, error) {
	return nil, fmt.Errorf("npipe://%s is a Windows named pipe; on this system use unix://PATH", path)
}
