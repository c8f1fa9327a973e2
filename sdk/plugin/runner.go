package plugin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"time"
)

// runner starts a plugin for go-plugin. Unlike the default one, it gives the plugin a standard
// input that closes when the host dies, and no wait of its own depends on the plugin's children.
type runner struct {
	cmd                      *exec.Cmd
	lifeline, stdout, stderr *os.File
	socketDir                string
	lastWords                *lastWords
	exited                   chan struct{}
	exitErr                  error
}

func (r *runner) Start(context.Context) error {
	var ours, theirs [3]*os.File
	var errs [3]error
	theirs[0], ours[0], errs[0] = os.Pipe()
	ours[1], theirs[1], errs[1] = os.Pipe()
	ours[2], theirs[2], errs[2] = os.Pipe()
	defer closeAll(theirs[:]...)
	err := errors.Join(errs[:]...)
	if err == nil {
		r.cmd.Stdin, r.cmd.Stdout, r.cmd.Stderr = theirs[0], theirs[1], theirs[2]
		r.cmd.SysProcAttr = ownSession()
		err = r.cmd.Start()
	}
	if err != nil {
		closeAll(ours[:]...)
		return err
	}
	r.lifeline, r.stdout, r.stderr = ours[0], ours[1], ours[2]
	r.lastWords = newLastWords(untilClosed{r.stderr})
	r.exited = make(chan struct{})
	go func() {
		r.exitErr = r.cmd.Wait()
		close(r.exited)
	}()
	return nil
}

// stop asks the plugin to exit, kills it after patience, and releases its pipes.
func (r *runner) stop(patience time.Duration) (killed bool) {
	if r.exited == nil {
		return false
	}
	closeAll(r.lifeline)
	if killed = !r.exitsWithin(patience); killed {
		_ = r.Kill(context.Background())
		r.exitsWithin(exitTimeout)
	}
	// A child of the plugin may hold the other ends for ever. The delay lets the last lines in.
	time.AfterFunc(drainTimeout, func() { closeAll(r.stdout, r.stderr) })
	select {
	case <-r.lastWords.ended:
	case <-time.After(drainTimeout):
	}
	return killed
}

func (r *runner) exitsWithin(d time.Duration) bool {
	select {
	case <-r.exited:
		return true
	case <-time.After(d):
		return false
	}
}

func (r *runner) hasExited() bool {
	select {
	case <-r.exited:
		return true
	default:
		return false
	}
}

// Wait reports no error, since go-plugin would log what the failed call already explains.
func (r *runner) Wait(context.Context) error {
	<-r.exited
	return nil
}

func (r *runner) Kill(context.Context) error {
	if r.hasExited() {
		return nil
	}
	return killWithChildren(r.cmd.Process)
}

func (r *runner) PluginToHost(network, address string) (string, string, error) {
	private := network == "unix" && filepath.Dir(address) == r.socketDir
	if !private && runtime.GOOS != "windows" {
		return "", "", fmt.Errorf("it listens on %.80q, where other users could call it; it must use a socket in PLUGIN_UNIX_SOCKET_DIR", network+" "+address)
	}
	return network, address, nil
}

func (*runner) HostToPlugin(network, address string) (string, string, error) {
	return network, address, nil
}

func (r *runner) Stdout() io.ReadCloser         { return io.NopCloser(untilClosed{r.stdout}) }
func (r *runner) Stderr() io.ReadCloser         { return io.NopCloser(r.lastWords) }
func (r *runner) Name() string                  { return r.cmd.Path }
func (*runner) Diagnose(context.Context) string { return "" }

func (r *runner) ID() string {
	if r.cmd.Process == nil {
		return ""
	}
	return strconv.Itoa(r.cmd.Process.Pid)
}

func closeAll(files ...*os.File) {
	for _, f := range files {
		_ = f.Close()
	}
}

// untilClosed reads our own closing of a pipe as its end.
type untilClosed struct{ pipe *os.File }

func (u untilClosed) Read(p []byte) (int, error) {
	n, err := u.pipe.Read(p)
	if errors.Is(err, os.ErrClosed) {
		err = io.EOF
	}
	return n, err
}
