package capture

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/plugins/docker/internal/endpoint"
	"github.com/reaper/reaper/sdk"
)

// echo stands in for an engine, so that this test also runs where none can: it answers an attach
// with all that it was sent, and any other request with its body.
func echo(w http.ResponseWriter, r *http.Request) {
	if !strings.HasSuffix(r.URL.Path, "/attach") {
		body, _ := io.ReadAll(r.Body)
		_, _ = w.Write(body)
	} else if conn, rest, err := http.NewResponseController(w).Hijack(); err == nil {
		defer conn.Close()
		input, _ := io.ReadAll(rest)
		_, _ = conn.Write(append([]byte("HTTP/1.1 200 OK\r\n\r\n"), input...))
	}
}

func dialer(t *testing.T, address string) (endpoint.Endpoint, endpoint.Dialer) {
	at, err := endpoint.Parse(address)
	rig.Check(t, err)
	dial, err := at.Dialer()
	rig.Check(t, err)
	return at, dial
}

func TestTheSocketOrPipeStampsAndCarriesAHalfClose(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(echo))
	defer server.Close()
	var engine Engine
	engine.Endpoint, engine.Dial = dialer(t, server.Listener.Addr().String())
	opened, err := Start(t.Context(), engine, sdk.CaptureRequest{Labels: sdk.Labels{sdk.LabelRun: "ours"}})
	rig.Check(t, err)
	t.Cleanup(func() { _ = opened.Stop(context.Background()) })
	_, dial := dialer(t, opened.Env["DOCKER_HOST"])
	conn, err := dial(t.Context())
	rig.Check(t, err)
	defer conn.Close()
	rig.Check(t, conn.SetDeadline(time.Now().Add(rig.Patience)))
	answers := bufio.NewReader(conn)
	expect := func(want string) {
		t.Helper()
		resp, err := http.ReadResponse(answers, nil)
		rig.Check(t, err)
		defer resp.Body.Close()
		if got, err := io.ReadAll(resp.Body); string(got) != want {
			t.Fatalf("the engine got %q, want %q: %v", got, want, err)
		}
	}

	_, _ = io.WriteString(conn, "POST /networks/create HTTP/1.1\r\nHost: docker\r\nContent-Length: 2\r\n\r\n{}")
	expect(`{"Labels":{"reaper.run":"ours"}}`)
	_, _ = io.WriteString(conn, "POST /containers/a/attach HTTP/1.1\r\nHost: docker\r\n\r\n\x00\xff\r\n")
	rig.Check(t, conn.(interface{ CloseWrite() error }).CloseWrite())
	expect("\x00\xff\r\n")

	rig.Check(t, opened.Stop(t.Context()))
	if late, err := dial(t.Context()); err == nil {
		_ = late.Close()
		t.Error("the endpoint outlived Stop")
	}
}
