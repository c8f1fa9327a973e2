//go:build unix

package endpoint

import (
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/reaper/reaper/internal/test/rig"
)

func TestLoginsTakeTurnsButConnectionsDoNot(t *testing.T) {
	dir := t.TempDir()
	// Like sshd, it drops a login when too many are under way.
	const ssh = `#!/bin/sh
		cd "$(dirname "$0")"; : >login.$$
		[ $(ls login.* | wc -l) -le 4 ] || exit 255
		sleep 0.1; rm login.$$
		printf 'HTTP/1.1 200 OK\r\n\r\n'; exec cat 3>&1 >/dev/null`
	rig.Check(t, os.WriteFile(filepath.Join(dir, "ssh"), []byte(ssh), 0o700))
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	dial, err := Endpoint{Scheme: SSH, Host: "far.invalid"}.Dialer()
	rig.Check(t, err)
	var dialing sync.WaitGroup
	for range 3 * MaxLogins {
		dialing.Go(func() {
			conn, err := dial(t.Context())
			if err != nil {
				t.Error(err)
				return
			}
			t.Cleanup(func() { _ = conn.Close() })
		})
	}
	dialing.Wait()
}
