// Package sharing rides out the moments in which Windows refuses a file because another process is
// reading or deleting it.
package sharing

import "os"

// ReadFile is [os.ReadFile] under [Retry].
func ReadFile(path string) (data []byte, err error) {
	err = Retry(func() error {
		data, err = os.ReadFile(path)
		return err
	})
	return data, err
}
