// Package pgrig gives tests a private PostgreSQL server on loopback. It leaves no process or folder
// behind, even if the test binary is killed.
package pgrig

import (
	"bufio"
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/reaper/reaper/internal/test/rig"
)

// Password is in every URL, so that tests can look for it where it must not be.
const Password = "pw-kept-secret"

//go:embed supervise.sh
var supervisor string

// Tests pin TMPDIR and PATH to folders that a shared server must outlive.
var (
	tempDir = os.TempDir()
	path    = os.Getenv("PATH")
)

// Server is a running PostgreSQL.
type Server struct {
	// Address is its host and port.
	Address string

	dir        string
	supervisor *exec.Cmd
	commands   io.WriteCloser
	answers    *bufio.Scanner
}

// New starts a server that ends with the test. Prefer [Shared], unless the test stops the server.
func New(t testing.TB) *Server {
	t.Helper()
	s, err := launch(requirePrograms(t))
	rig.Check(t, err)
	t.Cleanup(s.close)
	return s
}

var shared struct {
	once   sync.Once
	server *Server
	err    error
}

// Shared returns the test binary's common server, which starts at the first call, and goes a moment
// after the test binary does.
func Shared(t testing.TB) *Server {
	t.Helper()
	programs := requirePrograms(t)
	shared.once.Do(func() { shared.server, shared.err = launch(programs) })
	rig.Check(t, shared.err)
	return shared.server
}

// Ledger returns the URL of an empty schema. More parameters can be appended with &.
func (s *Server) Ledger(t testing.TB) string {
	t.Helper()
	schema := "ledger_" + strings.ToLower(rand.Text())
	url := fmt.Sprintf("postgres://reaper:%s@%s/postgres?sslmode=disable&search_path=%s", Password, s.Address, schema)
	Exec(t, url, "CREATE SCHEMA "+schema)
	return url
}

// Exec runs SQL on a connection of its own.
func Exec(t testing.TB, url, sql string, args ...any) {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	rig.Check(t, err)
	defer conn.Close(context.Background())
	_, err = conn.Exec(t.Context(), sql, args...)
	rig.Check(t, err)
}

// Stop shuts the server down cleanly, and keeps its data.
func (s *Server) Stop(t testing.TB) { t.Helper(); rig.Check(t, s.obey("stop")) }

// Crash ends the server at once, so that the next start has to recover.
func (s *Server) Crash(t testing.TB) { t.Helper(); rig.Check(t, s.obey("crash")) }

// Start brings a stopped server back, with the same address and data.
func (s *Server) Start(t testing.TB) { t.Helper(); rig.Check(t, s.obey("start")) }

// requirePrograms returns the folder of the server's programs, which Debian keeps off PATH.
func requirePrograms(t testing.TB) string {
	t.Helper()
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if onPath, err := exec.LookPath("initdb"); err == nil {
		found = append(found, onPath)
	}
	if len(found) == 0 {
		rig.Missing(t, "a private PostgreSQL needs initdb and pg_ctl, from the postgresql package")
	}
	if _, err := serverProcess(); err != nil {
		rig.Missing(t, "a private PostgreSQL needs "+err.Error())
	}
	return filepath.Dir(found[len(found)-1])
}

func launch(programs string) (*Server, error) {
	dir, err := os.MkdirTemp(tempDir, "pgrig")
	if err != nil {
		return nil, err
	}
	s := &Server{dir: dir}
	if err := s.supervise(programs); err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	if err = s.obey("init"); err == nil {
		err = s.obey("start")
	}
	if err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *Server) supervise(programs string) error {
	port, err := rig.FreePort()
	if err != nil {
		return err
	}
	s.Address = "127.0.0.1:" + port
	cmd := exec.Command("/bin/sh", "-c", supervisor, "sh", s.dir, port)
	cmd.Env, cmd.Dir = []string{"PATH=" + programs + ":" + path}, "/"
	if cmd.SysProcAttr, err = serverProcess(); err != nil {
		return err
	}
	password := filepath.Join(s.dir, "password")
	if err := errors.Join(os.WriteFile(password, []byte(Password), 0o600), giveTo(cmd.SysProcAttr, s.dir, password)); err != nil {
		return err
	}
	if s.commands, err = cmd.StdinPipe(); err != nil {
		return err
	}
	answers, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	s.supervisor, s.answers = cmd, bufio.NewScanner(answers)
	return cmd.Start()
}

func (s *Server) obey(command string) error {
	if _, err := fmt.Fprintln(s.commands, command); err != nil {
		return err
	}
	if !s.answers.Scan() || s.answers.Text() != "0" {
		log, _ := os.ReadFile(filepath.Join(s.dir, "log"))
		return fmt.Errorf("PostgreSQL did not %s:\n%s", command, log)
	}
	return nil
}

func (s *Server) close() {
	_ = s.commands.Close()
	_ = s.supervisor.Wait()
}
