//go:build unix

// Package kuberig gives tests a real Kubernetes control plane on loopback: etcd, the API server and the
// controllers, with no node. It leaves no process or folder behind, even if the test binary is killed.
package kuberig

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/reaper/reaper/internal/test/rig"
)

//go:embed supervise.sh
var supervisor string

// Cluster is a running control plane.
type Cluster struct {
	// Admin may do anything. Dev is the user "dev", who begins with no rights.
	Admin, Dev Login

	dir        string
	client     *http.Client
	supervisor *exec.Cmd
	orders     io.WriteCloser
}

var shared struct {
	once    sync.Once
	cluster *Cluster
	err     error
}

// Shared returns the test binary's common cluster, which starts at the first call.
func Shared(t testing.TB) *Cluster {
	t.Helper()
	Need(t, "etcd", "kube-apiserver", "kube-controller-manager", "kubectl")
	shared.once.Do(func() {
		if shared.cluster, shared.err = launch(); shared.err == nil {
			shared.err = shared.cluster.startControllers()
		}
	})
	rig.Check(t, shared.err)
	return shared.cluster
}

// CloseShared is for TestMain.
func CloseShared() {
	if shared.cluster != nil {
		shared.cluster.close()
	}
}

// Bare starts another cluster, which has no controllers and ends with the test.
func Bare(t testing.TB) *Cluster {
	t.Helper()
	Need(t, "etcd", "kube-apiserver")
	c, err := launch()
	rig.Check(t, err)
	t.Cleanup(c.close)
	return c
}

// Need skips a test unless some programs are on PATH.
func Need(t testing.TB, programs ...string) {
	t.Helper()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			rig.Missing(t, "a private Kubernetes cluster and its clients need "+program+" on PATH: see .ci/install.d/kubernetes.sh")
		}
	}
}

// The clusters of one test binary have the same keys, so that one can stand in for another.
var adminToken, devToken = rand.Text(), rand.Text()

func launch() (_ *Cluster, err error) {
	ports := make([]string, 3)
	for i := range ports {
		if ports[i], err = rig.FreePort(); err != nil {
			return nil, err
		}
	}
	dir, err := os.MkdirTemp("", "kuberig")
	if err != nil {
		return nil, err
	}
	server, roots := "https://127.0.0.1:"+ports[0], x509.NewCertPool()
	roots.AppendCertsFromPEM(keys().certificate)
	c := &Cluster{
		Admin: Login{server, adminToken, "default"}, Dev: Login{server, devToken, "default"}, dir: dir,
		client: &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true}},
	}
	for name, content := range map[string][]byte{
		"certificate": keys().certificate, "key": keys().private, "kubeconfig": c.Admin.Kubeconfig(),
		"tokens": fmt.Appendf(nil, "%s,admin,admin,system:masters\n%s,dev,dev\n", adminToken, devToken),
	} {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
	c.supervisor = exec.Command("/bin/sh", append([]string{"-c", supervisor, "sh", dir}, ports...)...)
	// In a session of its own, to outlive a signal to the test's process group.
	c.supervisor.Env, c.supervisor.SysProcAttr = []string{"PATH=" + os.Getenv("PATH"), "GOGC=300"}, &syscall.SysProcAttr{Setsid: true}
	if err == nil {
		c.orders, err = c.supervisor.StdinPipe()
	}
	if err == nil {
		err = c.supervisor.Start()
	}
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	if err := c.await("/readyz", "kube-apiserver"); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *Cluster) startControllers() error {
	if _, err := fmt.Fprintln(c.orders); err != nil {
		return err
	}
	return c.await("/api/v1/namespaces/default/serviceaccounts/default", "kube-controller-manager")
}

func (c *Cluster) await(path, program string) error {
	for giveUp := time.Now().Add(3 * rig.Patience); time.Now().Before(giveUp); time.Sleep(100 * time.Millisecond) {
		if status, _, _ := c.Send(http.MethodGet, path, ""); status == http.StatusOK {
			return nil
		}
	}
	log, _ := os.ReadFile(filepath.Join(c.dir, program+".log"))
	return fmt.Errorf("%s did not come up:\n%s", program, log[max(0, len(log)-4000):])
}

func (c *Cluster) close() {
	_ = c.orders.Close()
	_ = c.supervisor.Wait()
}
