// Package dockerrig gives tests a private Docker engine with its own id and one image. It leaves
// no process, mount or folder behind, even if the test binary is killed.
//
// The engine has its own network namespace: it reaches no registry, and publishes no port.
package dockerrig

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/moby/moby/client"

	"github.com/reaper/reaper/internal/test/rig"
)

//go:embed supervise.sh
var supervisor []byte

// Tests pin TMPDIR and PATH to folders that a shared engine must outlive.
var (
	tempDir = os.TempDir()
	path    = os.Getenv("PATH") + ":/usr/sbin:/sbin"
)

// Engine is a running dockerd.
type Engine struct {
	// Host is the value for DOCKER_HOST.
	Host string
	// Socket is the path within Host.
	Socket string
	Client *client.Client

	dir        string
	supervisor *exec.Cmd
	commands   io.WriteCloser
	fallback   sync.Once
}

// New starts an engine that ends with the test. Prefer [Shared], unless the test stops the engine
// or needs a second one.
func New(t testing.TB) *Engine {
	t.Helper()
	return NewListening(t, nil)
}

// NewListening is [New] with flags for dockerd, which serves listener if they hold "--host=fd://".
func NewListening(t testing.TB, listener *os.File, flags ...string) *Engine {
	t.Helper()
	requireTools(t)
	e, err := launch(listener, flags)
	rig.Check(t, err)
	t.Cleanup(e.close)
	return e
}

var shared struct {
	once   sync.Once
	engine *Engine
	err    error
}

// Shared returns the test binary's common engine, which starts at the first call. Its users need
// names of their own: see [Name]. A classic build on [Image] needs --no-cache there, since its look
// for a cached step fails if another test deletes an image meanwhile.
func Shared(t testing.TB) *Engine {
	t.Helper()
	requireTools(t)
	shared.once.Do(func() { shared.engine, shared.err = launch(nil, nil) })
	rig.Check(t, shared.err)
	return shared.engine
}

// CloseShared is for TestMain to call after m.Run. Without it, the shared engine goes a moment
// after the test binary does.
func CloseShared() {
	if shared.engine != nil {
		shared.engine.close()
	}
}

// Stop shuts the engine down, which stops its containers, and keeps its data.
func (e *Engine) Stop(t testing.TB) {
	t.Helper()
	_, err := fmt.Fprintln(e.commands, "stop")
	rig.Check(t, err)
	rig.Eventually(t, "dockerd has exited", e.exited)
}

// Start brings a stopped engine back, with the same id, address and data.
func (e *Engine) Start(t testing.TB) {
	t.Helper()
	rig.Check(t, os.Remove(e.file("exited")))
	rig.Check(t, e.start())
}

var missing = sync.OnceValue(func() error {
	if runtime.GOOS != "linux" || os.Geteuid() != 0 {
		return errors.New("root on Linux")
	}
	if output, err := shell("command -v dockerd && setsid unshare --pid --fork --mount-proc --net true").CombinedOutput(); err != nil {
		return fmt.Errorf("dockerd, and leave to make namespaces: %w: %s", err, output)
	}
	_, err := staticBusybox()
	return err
})

func requireTools(t testing.TB) {
	t.Helper()
	if err := missing(); err != nil {
		rig.Missing(t, "a private Docker engine needs "+err.Error())
	}
}

func shell(script string, args ...string) *exec.Cmd {
	cmd := exec.Command("/bin/sh", append([]string{"-c", script, "sh"}, args...)...)
	cmd.Env, cmd.Dir = []string{"PATH=" + path}, "/"
	return cmd
}

func launch(listener *os.File, flags []string) (*Engine, error) {
	dir, err := os.MkdirTemp(tempDir, "dockerrig")
	if err != nil {
		return nil, err
	}
	e := &Engine{dir: dir, Socket: filepath.Join(dir, "docker.sock")}
	e.Host = "unix://" + e.Socket
	if err := e.supervise(listener, flags); err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	if err = e.start(); err == nil {
		err = e.importBusybox()
	}
	if err != nil {
		e.close()
		return nil, err
	}
	return e, nil
}

func (e *Engine) supervise(listener *os.File, flags []string) (err error) {
	if e.Client, err = client.New(client.WithHost(e.Host)); err != nil {
		return err
	}
	if err := os.WriteFile(e.file("daemon.json"), e.config(), 0o600); err != nil {
		return err
	}
	if err := os.WriteFile(e.file("supervise.sh"), supervisor, 0o600); err != nil {
		return err
	}
	// In a session of its own, it outlives a signal to the test's process group.
	e.supervisor = shell(`exec setsid sh "$1/supervise.sh" "$@" >"$1/log" 2>&1`, append([]string{e.dir}, flags...)...)
	if listener != nil {
		e.supervisor.ExtraFiles = []*os.File{listener}
	}
	if e.commands, err = e.supervisor.StdinPipe(); err != nil {
		return err
	}
	return e.supervisor.Start()
}

func (e *Engine) config() []byte {
	// The default pools hold only 31 networks.
	settings := `"default-address-pools":[{"base":"10.128.0.0/12","size":24}]`
	switch version := Version(); {
	case version < 23: // The id comes from a key file that all engines on a machine share.
		settings += `,"deprecated-key-path":"/run/key.json"`
	case version >= 26: // The image store of Docker Desktop, and of a new install since version 29.
		settings += `,"features":{"containerd-snapshotter":true}`
	}
	return []byte("{" + settings + "}")
}

// Version returns the major version of the dockerd on PATH.
var Version = sync.OnceValue(func() (major int) {
	output, _ := shell("dockerd --version").Output()
	_, _ = fmt.Sscanf(string(output), "Docker version %d.", &major)
	return major
})

func (e *Engine) start() error {
	if _, err := fmt.Fprintln(e.commands, "start"); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), rig.Patience)
	defer cancel()
	for {
		_, err := e.Client.Ping(ctx, client.PingOptions{NegotiateAPIVersion: true})
		if err == nil {
			return nil
		}
		if e.exited() || ctx.Err() != nil {
			log, _ := os.ReadFile(e.file("log"))
			return fmt.Errorf("dockerd did not start: %w\n%s", err, log)
		}
		time.Sleep(20 * time.Millisecond)
	}
}

func (e *Engine) exited() bool {
	_, err := os.Stat(e.file("exited"))
	return err == nil
}

func (e *Engine) close() {
	_ = e.Client.Close()
	_ = e.commands.Close()
	_ = e.supervisor.Wait()
}

func (e *Engine) file(name string) string { return filepath.Join(e.dir, name) }
