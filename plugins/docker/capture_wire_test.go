package docker_test

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/moby/moby/client"

	"github.com/reaper/reaper/internal/test/dockerrig"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/sdk"
)

// wire is one connection, for requests that no library would send.
type wire struct {
	*net.UnixConn
	answers *bufio.Reader
}

func dial(t testing.TB, socket string) wire {
	t.Helper()
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: socket})
	rig.Check(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	rig.Check(t, conn.SetDeadline(time.Now().Add(rig.Patience)))
	return wire{conn, bufio.NewReader(conn)}
}

func post(path, body string) string {
	return fmt.Sprintf("POST %s HTTP/1.1\r\nHost: docker\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s", path, len(body), body)
}

func (w wire) send(t testing.TB, request string) {
	t.Helper()
	_, err := io.WriteString(w, request)
	rig.Check(t, err)
}

func (w wire) answer(t testing.TB) (status int, body string) {
	t.Helper()
	resp, err := http.ReadResponse(w.answers, nil)
	rig.Check(t, err)
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	rig.Check(t, err)
	return resp.StatusCode, string(data)
}

const image = `"Image":"` + dockerrig.Image + `"`

func TestEverySpellingOfACreateIsStamped(t *testing.T) {
	f := shared(t)
	c := f.capture(t)
	w := dial(t, c.socket)
	var names []string
	for path, body := range map[string]string{
		"/containers/create":         `{` + image + `,"Labels":{"a":"1"},"labels":null}`,
		"/v1.40/containers/create":   `{"LABELS":{"a":"1","reaper.run":""},` + image + `,"Unknown":[1e400],"HostConfig":null}`,
		"/v1.41/containers/%63reate": `{` + image + `,"Labels":{},"Label\u017f":{"a":"1"}}`,
	} {
		names = append(names, dockerrig.Name("spelt"))
		w.send(t, post(path+"?name="+names[len(names)-1], body))
		if status, answer := w.answer(t); status != http.StatusCreated {
			t.Errorf("%s %s: %d %s", path, body, status, answer)
		}
	}
	f.wantOwned(t, sdk.Labels{"a": "1", sdk.LabelRun: c.labels[sdk.LabelRun]}, sdk.Sandbox, names...)
}

func TestACreateThatCannotBeStampedIsRefused(t *testing.T) {
	f, name := shared(t), dockerrig.Name("refused")
	c := f.capture(t)
	fields := image + `,"Name":"` + name + `"`
	for body, want := range map[string]int{
		``: 400, `null`: 400, `[]`: 400, `{` + fields: 400, `{` + fields + `} {}`: 400, `{` + fields + `,"Labels":["a"]}`: 400,
		`{` + fields + `,"Padding":"` + strings.Repeat("x", 4<<20) + `"}`: 413,
	} {
		for _, path := range []string{"/containers/create?name=" + name, "/networks/create"} {
			w := dial(t, c.socket)
			w.send(t, post(path, body))
			var shape struct{ Message string }
			status, answer := w.answer(t)
			if json.Unmarshal([]byte(answer), &shape) != nil || status != want || !strings.HasPrefix(shape.Message, "reaper: ") {
				t.Errorf("%s %.60s: %d %s", path, body, status, answer)
			}
		}
	}
	if f.HasContainer(t, name) || f.HasNetwork(t, name) {
		t.Error("a refused create reached the engine")
	}
}

func TestExecInputNeedsNoUpgradeHeader(t *testing.T) {
	f := shared(t)
	exec, err := f.Client.ExecCreate(t.Context(), f.Run(t, dockerrig.Name("raw"), nil),
		client.ExecCreateOptions{Cmd: []string{"wc", "-c"}, AttachStdin: true, AttachStdout: true})
	rig.Check(t, err)
	w := dial(t, f.capture(t).socket)
	w.send(t, post("/exec/"+exec.ID+"/start", "{}"))
	resp, err := http.ReadResponse(w.answers, nil)
	rig.Check(t, err)
	defer resp.Body.Close()
	w.send(t, "12345")
	rig.Check(t, w.CloseWrite())
	if output, err := io.ReadAll(resp.Body); err != nil || !strings.HasSuffix(string(output), "5\n") {
		t.Errorf("read %q, %v", output, err)
	}
}

func TestNoCreateFollowsAFailedAttachUnseen(t *testing.T) {
	f, name := shared(t), dockerrig.Name("after")
	c := f.capture(t)
	for _, headers := range []string{"", "Connection: Upgrade\r\nUpgrade: tcp\r\n"} {
		w := dial(t, c.socket)
		w.send(t, strings.Replace(post("/exec/absent/start", "{}"), "Host:", headers+"Host:", 1)+post("/containers/create?name="+name, "{"+image+"}"))
		if all, _ := io.ReadAll(w.answers); !strings.HasPrefix(string(all), "HTTP/1.1 404") || f.HasContainer(t, name) {
			t.Errorf("answered %s", all)
		}
	}
}

// slowCreates returns the engine behind a gate, at which each create announces itself and waits.
func slowCreates(t *testing.T, engine *dockerrig.Engine) (host string, arrived, release chan struct{}) {
	arrived, release = make(chan struct{}, 1), make(chan struct{})
	return gate(t, engine, func(r *http.Request) {
		if r.Method == http.MethodPost {
			arrived <- struct{}{}
			select {
			case <-release:
			case <-t.Context().Done():
			}
		}
	}), arrived, release
}

func TestStopWaitsForACreateWhoseClientHasDied(t *testing.T) {
	engine, name := shared(t).Engine, dockerrig.Name("late")
	host, arrived, release := slowCreates(t, engine)
	f := open(t, engine, host)
	c := f.capture(t)
	dying, lingering := dial(t, c.socket), dial(t, c.socket)
	lingering.send(t, "GET /_ping HTTP/1.1\r\nHost: docker\r\n\r\n")
	lingering.answer(t)
	dying.send(t, post("/containers/create?name="+name, "{"+image+"}"))
	<-arrived
	rig.Check(t, dying.Close())

	stopped := make(chan error)
	go func() { stopped <- c.Stop(t.Context()) }()
	rig.Eventually(t, "the socket's folder is gone", func() bool {
		_, err := os.Stat(filepath.Dir(c.socket))
		return os.IsNotExist(err)
	})
	lingering.send(t, post("/containers/create", "{"+image+"}"))
	if status, answer := lingering.answer(t); status != http.StatusServiceUnavailable {
		t.Errorf("a create during Stop got %d %s", status, answer)
	}
	close(release)
	rig.Check(t, <-stopped)
	f.wantOwned(t, c.labels, sdk.Sandbox, name)
}

func TestStopFailsWhileACreateMayStillLand(t *testing.T) {
	engine := shared(t).Engine
	host, arrived, _ := slowCreates(t, engine)
	c := open(t, engine, host).capture(t)
	dial(t, c.socket).send(t, post("/containers/create", "{"+image+"}"))
	<-arrived
	expired, cancel := context.WithCancel(t.Context())
	cancel()
	if err := c.Stop(expired); err == nil {
		t.Error("Stop reported that nothing is in flight")
	}
}

func TestTheCaptureEndpointIsPrivateAndNeverRecorded(t *testing.T) {
	engine := dockerrig.Shared(t)
	rig.PinEnv(t)
	c := open(t, engine, engine.Host).capture(t)
	if info, err := os.Stat(filepath.Dir(c.socket)); err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("the socket's folder: %v, %v", info, err)
	}
	for name, value := range c.Env {
		t.Setenv(name, value)
	}
	rig.Check(t, c.Stop(t.Context()))
	for _, target := range []string{"", c.Env["DOCKER_HOST"]} {
		if got := open(t, engine, target).description.Endpoint; got != engine.Host {
			t.Errorf("target %q resolves to %s", target, got)
		}
	}
}
