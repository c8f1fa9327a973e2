package pgrig

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/reaper/reaper/internal/test/rig"
)

// Bouncer starts a PgBouncer in transaction mode, which ends with the test. It returns a function
// that gives the URL of an empty database behind it, with no parameter.
func (s *Server) Bouncer(t testing.TB) (ledger func(testing.TB) string) {
	t.Helper()
	program, err := exec.LookPath("pgbouncer")
	if err != nil {
		if program, err = exec.LookPath("/usr/sbin/pgbouncer"); err != nil {
			rig.Missing(t, "needs pgbouncer")
		}
	}
	port, err := rig.FreePort()
	rig.Check(t, err)
	address := "127.0.0.1:" + port
	_, serverPort, _ := net.SplitHostPort(s.Address)
	dir, err := os.MkdirTemp(s.dir, "bouncer")
	rig.Check(t, err)
	settings, users := filepath.Join(dir, "pgbouncer.ini"), filepath.Join(dir, "users")

	// It goes at the end of its input, and so with the test, however that ends.
	cmd := exec.Command("/bin/sh", "-c", `"$0" "$1" & read -r _; kill $!; wait`, program, settings)
	cmd.SysProcAttr, err = serverProcess()
	rig.Check(t, errors.Join(err,
		os.WriteFile(users, fmt.Appendf(nil, "\"reaper\" %q\n", Password), 0o600),
		os.WriteFile(settings, fmt.Appendf(nil, `[databases]
* = host=127.0.0.1 port=%s
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %s
unix_socket_dir =
auth_type = scram-sha-256
auth_file = %s
pool_mode = transaction
default_pool_size = 2
server_round_robin = 1
`, serverPort, port, users), 0o600),
		giveTo(cmd.SysProcAttr, dir, settings, users)))
	alive, err := cmd.StdinPipe()
	rig.Check(t, err)
	rig.Check(t, cmd.Start())
	t.Cleanup(func() { _, _ = alive.Close(), cmd.Wait() })

	url := func(address, database string) string {
		return fmt.Sprintf("postgres://reaper:%s@%s/%s", Password, address, database)
	}
	rig.Eventually(t, "PgBouncer answers", func() bool {
		conn, err := pgx.Connect(t.Context(), url(address, "postgres"))
		return err == nil && conn.Close(context.Background()) == nil
	})
	return func(t testing.TB) string {
		database := "ledger_" + strings.ToLower(rand.Text())
		Exec(t, url(s.Address, "postgres"), "CREATE DATABASE "+database)
		return url(address, database)
	}
}
