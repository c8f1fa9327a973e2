package docker_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/reaper/reaper/internal/test/dockerrig"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/plugins/docker"
	"github.com/reaper/reaper/sdk"
)

// writeCerts makes a folder whose one certificate serves as authority, server and client.
func writeCerts(t *testing.T) string {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	rig.Check(t, err)
	template := &x509.Certificate{
		NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}
	template.Subject.CommonName = rand.Text()
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	rig.Check(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	rig.Check(t, err)
	dir := filepath.Join(t.TempDir(), "my certs & keys")
	rig.Check(t, os.Mkdir(dir, 0o700))
	for name, block := range map[string]*pem.Block{
		"ca.pem": {Type: "CERTIFICATE", Bytes: cert}, "cert.pem": {Type: "CERTIFICATE", Bytes: cert}, "key.pem": {Type: "PRIVATE KEY", Bytes: private},
	} {
		rig.Check(t, os.WriteFile(filepath.Join(dir, name), pem.EncodeToMemory(block), 0o600))
	}
	return dir
}

// wantEverything takes one container through capture, standard input, Exec and removal.
func (f fixture) wantEverything(t *testing.T) {
	t.Helper()
	c, name := f.capture(t), dockerrig.Name("remote")
	if got := c.run(t, `docker run -d --network none --name $1 $IMAGE >/dev/null; echo in | docker exec -i $1 cat`, name); got != "in" {
		t.Errorf("standard input came back as %q", got)
	}
	f.wantOwned(t, c.labels, sdk.Sandbox, name)
	f.wantExec(t, name)
	rig.Check(t, f.backend.RemoveByName(t.Context(), sdk.Ref{Kind: sdk.Sandbox, Name: name}))
	if f.HasContainer(t, name) {
		t.Error("the container survived")
	}
}

func TestTLS(t *testing.T) {
	certs := writeCerts(t)
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	rig.Check(t, err)
	defer listener.Close()
	file, err := listener.File()
	rig.Check(t, err)
	defer file.Close()
	engine := dockerrig.NewListening(t, file, "--host=fd://", "--tlsverify",
		"--tlscacert="+certs+"/ca.pem", "--tlscert="+certs+"/cert.pem", "--tlskey="+certs+"/key.pem")
	host := "tcp://" + listener.Addr().String()

	rig.PinEnv(t)
	t.Setenv("DOCKER_HOST", host)
	t.Setenv("DOCKER_TLS_VERIFY", "1")
	t.Setenv("DOCKER_CERT_PATH", writeCerts(t))
	_, _, err = docker.Open(t.Context(), sdk.OpenRequest{})
	if err == nil || sdk.Classify(err).Class != sdk.Permanent || !strings.Contains(err.Error(), "DOCKER_CERT_PATH") {
		t.Errorf("with a stranger's certificates: %v", err)
	}
	t.Chdir(filepath.Dir(certs))
	t.Setenv("DOCKER_CERT_PATH", filepath.Base(certs))
	first := open(t, engine, "")

	t.Chdir(rig.PinEnv(t))
	again := open(t, engine, first.description.Endpoint)
	if got, want := again.description, first.description; got.Endpoint != want.Endpoint || got.Identity != want.Identity || !got.Local {
		t.Errorf("reopened as %+v, was %+v", got, want)
	}
	again.wantEverything(t)
	if c := again.capture(t); c.Env["TESTCONTAINERS_HOST_OVERRIDE"] != "127.0.0.1" {
		t.Errorf("Testcontainers is not told where ports are published: %v", c.Env)
	}

	s := first.direct(t)
	s.run(t, `docker context create far --docker "host=$1,ca=$2/ca.pem,cert=$2/cert.pem,key=$2/key.pem"
		unset DOCKER_HOST; docker context use far`, host, certs)
	t.Setenv("DOCKER_CONFIG", filepath.Join(s.dir, "docker-config"))
	if got := open(t, engine, "far").description; got.Identity != first.description.Identity {
		t.Errorf("the context led to %+v", got)
	}
}

// startSSH puts an ssh on PATH that logs in to a real sshd, started for each connection with no port.
func startSSH(t *testing.T) {
	t.Helper()
	const sshd = "/usr/sbin/sshd"
	dockerrig.NeedClients(t, "ssh", "ssh-keygen", sshd, "docker")
	ssh, _ := exec.LookPath("ssh")
	cli, _ := exec.LookPath("docker")
	dir := rig.TempDir(t)
	rig.Check(t, exec.Command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", dir+"/key").Run())
	for name, content := range map[string]string{
		"ssh":   `#!/bin/sh` + "\n" + `exec ` + ssh + ` -F DIR/config "$@"`,
		"serve": `mount -t tmpfs -o mode=755 tmpfs /run && mkdir /run/sshd && exec ` + sshd + ` -i -f DIR/sshd_config`,
		"config": "ProxyCommand unshare --mount sh DIR/serve\nIdentityFile DIR/key\nIdentityAgent none\nKexAlgorithms curve25519-sha256\n" +
			"UserKnownHostsFile DIR/known\nStrictHostKeyChecking accept-new\nLogLevel ERROR",
		"sshd_config": "HostKey DIR/key\nAuthorizedKeysFile DIR/key.pub\nStrictModes no\nPasswordAuthentication no\nKbdInteractiveAuthentication no\n" +
			fmt.Sprintf("SetEnv PATH=%s:/usr/bin:/bin HOME=DIR DOCKER_CONFIG=DIR DOCKER_HOST=unix://DIR/none.sock", filepath.Dir(cli)),
	} {
		rig.Check(t, os.WriteFile(filepath.Join(dir, name), []byte(strings.ReplaceAll(content, "DIR", dir)+"\n"), 0o700))
	}
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
}

func TestSSH(t *testing.T) {
	engine := dockerrig.Shared(t)
	startSSH(t)
	rig.PinEnv(t)
	host := "ssh://root@far.invalid" + engine.Socket
	t.Setenv("DOCKER_HOST", host)
	f := open(t, engine, "")
	if got := f.description; got.Endpoint != host || got.Local || got.Identity != open(t, engine, engine.Host).description.Identity {
		t.Errorf("described as %+v", got)
	}
	f.wantEverything(t)

	// Each stop returns only when all have their signal, so each needs a connection of its own.
	const stops = 6
	gathering, name := t.TempDir(), dockerrig.Name("ssh")
	f.direct(t).run(t, `for i in $(seq $3); do
		docker run -d --name $1-$i --network none -v $2:/d --stop-signal INT $IMAGE sh -c "
			trap 'touch /d/$i; until [ \$(ls /d | wc -l) = $3 ]; do sleep .1; done; exit 7' INT; touch /tmp/up; sleep 600 & wait"
		docker exec $1-$i sh -c 'until [ -e /tmp/up ]; do sleep .05; done'
	done`, name, gathering, fmt.Sprint(stops))
	var stopping sync.WaitGroup
	for _, c := range f.list(t, sdk.Filter{Kind: sdk.Sandbox}) {
		if strings.HasPrefix(c.Name, name) {
			stopping.Go(func() {
				if err := f.backend.(sdk.Examiner).Stop(t.Context(), sdk.StopRequest{Ref: c.Ref, Timeout: rig.Patience}); err != nil {
					t.Error(err)
				}
			})
		}
	}
	stopping.Wait()
	if got := f.direct(t).run(t, `docker ps -aq -f name=$1 -f exited=7 | wc -l`, name); got != fmt.Sprint(stops) {
		t.Errorf("%s of %d containers stopped by themselves", got, stops)
	}

	// The far machine has no capture socket to mount.
	source := f.capture(t).run(t, `docker inspect -f '{{range .Mounts}}{{.Source}}{{end}}' \
		$(docker create -v ${DOCKER_HOST#unix://}:/var/run/docker.sock $IMAGE)`)
	if source != engine.Socket {
		t.Errorf("the container mounts %s, want %s", source, engine.Socket)
	}

	_, _, err := docker.Open(t.Context(), sdk.OpenRequest{Target: "ssh://no-such-user@far.invalid" + engine.Socket})
	if sdk.Classify(err).Class != sdk.Transient || !strings.Contains(err.Error(), "Permission denied") {
		t.Errorf("a refused login gave %v", err)
	}
}
