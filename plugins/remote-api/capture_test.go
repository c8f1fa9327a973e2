package remoteapi_test

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/reaper/reaper/internal/test/hosted"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/sdk"
)

type capture struct {
	sdk.Capture
	server *hosted.Server
	url    string
	log    *strings.Builder
}

func startCapture(t testing.TB, server *hosted.Server, req sdk.CaptureRequest) capture {
	req.Labels = ours
	log := &strings.Builder{}
	ctx, cancel := context.WithCancel(hclog.WithContext(t.Context(), hclog.New(&hclog.LoggerOptions{Output: log})))
	defer cancel()
	started, err := open(t, server.Target).Capture(ctx, req)
	rig.Check(t, err)
	t.Cleanup(func() { _ = started.Stop(t.Context()) })
	return capture{started, server, started.Env[server.URLVariable], log}
}

func (c capture) send(t *testing.T, method, path, body string) {
	t.Helper()
	if status, reply := request(t, method, c.url+path, c.server.Key, body); status/100 != 2 {
		t.Fatalf("%s %s gave %d %s", method, path, status, reply)
	}
}

func (c capture) create(t *testing.T, body string) hosted.Box {
	t.Helper()
	c.send(t, http.MethodPost, createPath(c.server), body)
	boxes := c.server.Boxes()
	return boxes[len(boxes)-1]
}

func TestCaptureStampsEverySpelling(t *testing.T) {
	c := startCapture(t, serve(t, "e2b"), sdk.CaptureRequest{})
	for body, want := range map[string]sdk.Labels{
		`{"templateID":"base"}`:                                                      ours,
		`{"templateID":"base","metadata":{"reaper.run":"outer"}}`:                    ours,
		`{"templateID":"base","METADATA":{"a":"1"},"metadata":null,"metadatA":null}`: {sdk.LabelRun: "run1", "a": "1"},
		`{"templateID":"base","metadata":{"reaper.keep":"1"}}`:                       {sdk.LabelKeep: "1"},
	} {
		if got := c.create(t, body).Labels; !maps.Equal(got, want) {
			t.Errorf("%s got the labels %v, want %v", body, got, want)
		}
	}
}

func TestCaptureChangesNothingElse(t *testing.T) {
	server := serve(t, "daytona")
	c := startCapture(t, server, sdk.CaptureRequest{})
	server.Intercept(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(w, "%s %q %s", r.URL.RequestURI(), r.Header.Values("Authorization"), body)
	})
	for _, call := range []struct{ path, key, body, want string }{
		{"/Sandbox/", "", `{"n":12345678901234567890.10}`, `/api/Sandbox/ [] {"labels":{"reaper.run":"run1"},"n":12345678901234567890.10}`},
		{"/x/../%73andbox", "theirs", ``, `/api/x/../%73andbox ["Bearer theirs"] {"labels":{"reaper.run":"run1"}}`},
		{"/snapshots/a%2Fb?x=1;y=%zz", "", `not JSON`, `/api/snapshots/a%2Fb?x=1;y=%zz [] not JSON`},
	} {
		if _, got := request(t, http.MethodPost, c.url+call.path, call.key, call.body); got != call.want {
			t.Errorf("the server got\n%s, want\n%s", got, call.want)
		}
	}
}

func TestCaptureRefusesWhatItCannotStamp(t *testing.T) {
	on(t, "e2b daytona", func(t *testing.T, server *hosted.Server) {
		c := startCapture(t, server, sdk.CaptureRequest{})
		for body, want := range map[string]int{
			`{"templateID":`: 400, `[]`: 400, `null`: 400, `name=x`: 400, `{} {}`: 400, "{\"a\":\"\xff\"}": 400,
			`{"labels":[],"metadata":"x"}`: 400, `{"a":"` + strings.Repeat("x", 4<<20) + `"}`: 413,
		} {
			status, reply := request(t, http.MethodPost, c.url+createPath(server), server.Key, body)
			var shape struct {
				Code, StatusCode int
				Message          string
			}
			rig.Check(t, json.Unmarshal([]byte(reply), &shape))
			inBody := map[string]int{"e2b": shape.Code, "daytona": shape.StatusCode}[server.Target]
			if status != want || inBody != want || !strings.Contains(shape.Message, "cannot be labelled") {
				t.Errorf("%.30s gave %d %s", body, status, reply)
			}
		}
		if calls := server.Calls("POST"); len(calls) > 0 {
			t.Errorf("passed on %q", calls)
		}
	})
}

func TestCaptureBoundsLifetimes(t *testing.T) {
	in := func(d time.Duration) time.Time { return time.Now().Add(d) }
	for _, c := range []struct {
		name, provider, body string
		req                  sdk.CaptureRequest
		want                 time.Duration
	}{
		{"unbounded", "e2b", `"timeout":7200`, sdk.CaptureRequest{}, 2 * time.Hour},
		{"deadline", "e2b", `"Timeout":86400`, sdk.CaptureRequest{Deadline: in(3 * time.Hour)}, 3 * time.Hour},
		{"client's own is shorter", "e2b", `"timeout":600`, sdk.CaptureRequest{Deadline: in(time.Hour)}, 10 * time.Minute},
		{"client's own only pauses", "e2b", `"timeout":600,"autoPause":true,"autoResume":{"enabled":true}`, sdk.CaptureRequest{Lease: 30 * time.Minute}, 30 * time.Minute},
		{"within every plan's cap", "e2b", `"secure":true`, sdk.CaptureRequest{Deadline: in(48 * time.Hour)}, time.Hour},
		{"lease first", "daytona", `"ttlMinutes":0`, sdk.CaptureRequest{Deadline: in(time.Hour), Lease: 10 * time.Minute}, 10 * time.Minute},
		{"deadline first", "daytona", `"public":true`, sdk.CaptureRequest{Deadline: in(10 * time.Minute), Lease: time.Hour}, 10 * time.Minute},
	} {
		t.Run(c.name, func(t *testing.T) {
			capture := startCapture(t, serve(t, c.provider), c.req)
			box := capture.create(t, `{"templateID":"base",`+c.body+`}`)
			if wantLeft(t, box.Deadline, c.want); box.AutoPause || capture.log.Len() > 0 {
				t.Errorf("made %+v, and logged %q", box, capture.log)
			}
		})
	}
}

func TestCaptureGivesALeaseItsLastMinute(t *testing.T) {
	server := serve(t, "daytona")
	c := startCapture(t, server, sdk.CaptureRequest{Lease: 2 * time.Minute})
	box := c.create(t, `{}`)
	if lifetime := box.Deadline.Sub(box.Created).Round(time.Minute); lifetime != 2*time.Minute {
		t.Errorf("a create got %s", lifetime)
	}
	c.send(t, http.MethodPost, "/sandbox/"+box.ID+"/ttl/60", "")
	if calls := server.Calls("POST"); !strings.HasSuffix(calls[len(calls)-1], "/ttl/2") {
		t.Errorf("an extension led to %q", calls)
	}
}

func TestCaptureWarns(t *testing.T) {
	for says, quirks := range map[string]hosted.Quirks{"clamped": {MaxLifetime: time.Hour}, "ignored": {IgnoreLifetime: true}, "another account": {}} {
		server := serve(t, "daytona")
		server.SetQuirks(quirks)
		c, key := startCapture(t, server, sdk.CaptureRequest{Lease: 5 * time.Hour}), server.Key
		if quirks == (hosted.Quirks{}) {
			key = server.OtherKey
		}
		request(t, http.MethodPost, c.url+"/sandbox", key, "{}")
		if log := c.log.String(); !strings.Contains(log, says) || !strings.Contains(log, server.Boxes()[0].ID) {
			t.Errorf("logged %q, want %q and the sandbox", log, says)
		}
	}
}

func TestClientCannotSlipItsSandboxOutOfTheRun(t *testing.T) {
	server := serve(t, "daytona")
	c := startCapture(t, server, sdk.CaptureRequest{Deadline: time.Now().Add(time.Hour)})
	mine, theirs := c.create(t, `{"name":"mine"}`), server.Add(hosted.Box{Name: "theirs"})
	for _, name := range []string{"mine", "theirs"} {
		c.send(t, http.MethodPut, "/sandbox/"+name+"/labels", `{"labels":{"a":"1"}}`)
		c.send(t, http.MethodPost, "/sandbox/"+name+"/ttl/0", "")
	}
	mine, _ = server.Get(mine.ID)
	theirs, _ = server.Get(theirs.ID)
	wantLeft(t, mine.Deadline, time.Hour)
	if !mine.Labels.Contain(ours) || mine.Labels["a"] != "1" || theirs.Labels.Contain(ours) || !theirs.Deadline.IsZero() {
		t.Errorf("the run's sandbox is %+v, and the other %+v", mine, theirs)
	}
}

func TestSandboxThatIsOffTheLeaseIsNotPutBackOnIt(t *testing.T) {
	server := serve(t, "e2b")
	c := startCapture(t, server, sdk.CaptureRequest{Lease: 10 * time.Minute})
	leased, kept := c.create(t, `{"templateID":"base"}`), c.create(t, `{"templateID":"base"}`)
	server.Change(kept.ID, func(box *hosted.Box) { box.Deadline = time.Now().Add(time.Hour) })
	for id, want := range map[string]time.Duration{leased.ID: 10 * time.Minute, kept.ID: 2 * time.Hour} {
		c.send(t, http.MethodPost, "/sandboxes/"+id+"/timeout", `{"timeout":7200}`)
		box, _ := server.Get(id)
		wantLeft(t, box.Deadline, want)
	}
}

func TestCaptureWarnsOfAProviderWithNoLifetimes(t *testing.T) {
	server := serve(t, "custom")
	profile, err := os.ReadFile(server.Target)
	rig.Check(t, err)
	rig.Check(t, os.WriteFile(server.Target, append(profile, "capture: {env: BOXES_URL, creates: POST /v1/apps/main/boxes}\n"...), 0o600))
	if log := startCapture(t, server, sdk.CaptureRequest{Lease: time.Minute}).log.String(); !strings.Contains(log, "cannot be given a deadline") {
		t.Errorf("logged %q", log)
	}
}

func TestOnlyTheRunsOwnSandboxesFork(t *testing.T) {
	server := serve(t, "e2b")
	c := startCapture(t, server, sdk.CaptureRequest{})
	mine, theirs := c.create(t, `{"templateID":"base"}`), server.Add(hosted.Box{})
	c.send(t, http.MethodPost, "/sandboxes/"+mine.ID+"/fork", "{}")
	status, reply := request(t, http.MethodPost, c.url+"/sandboxes/"+theirs.ID+"/fork", server.Key, "{}")
	if boxes := server.Boxes(); status != http.StatusBadRequest || len(boxes) != 3 || !boxes[2].Labels.Contain(ours) {
		t.Errorf("the outsider's fork gave %d %s, and left %+v", status, reply, boxes)
	}
}

func TestRedirectedCreateDoesNotEscape(t *testing.T) {
	server := serve(t, "e2b")
	c := startCapture(t, server, sdk.CaptureRequest{})
	replace(server, always, http.StatusPermanentRedirect, "", "Location", server.URL+"/sandboxes")
	if status, reply := request(t, http.MethodPost, c.url+"/v2/sandboxes", server.Key, "{}"); status != http.StatusBadGateway {
		t.Errorf("the client got %d %s", status, reply)
	}
}

func TestStopWaitsForACreateWhoseClientDied(t *testing.T) {
	server := serve(t, "e2b")
	c, arrived, land := startCapture(t, server, sdk.CaptureRequest{}), make(chan struct{}), make(chan struct{})
	server.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodPost {
			close(arrived)
			<-land
		}
		next.ServeHTTP(w, r)
	})
	client := dial(t, c, "POST /sandboxes HTTP/1.1\r\nX-API-Key: "+server.Key+"\r\nContent-Length: 18\r\n", `{"templateID":"a"}`)
	<-arrived
	rig.Check(t, client.Close())
	stopped := make(chan error)
	go func() { stopped <- c.Stop(t.Context()) }()
	rig.Eventually(t, "new requests are refused", func() bool {
		status, _ := request(t, http.MethodGet, c.url+"/v2/sandboxes", server.Key, "")
		return status == http.StatusGone
	})
	close(land)
	if err := <-stopped; err != nil || len(server.Boxes()) != 1 {
		t.Errorf("Stop gave %v, with %d sandboxes landed", err, len(server.Boxes()))
	}
}

func TestStopFailsAfterACreateWithNoClearAnswer(t *testing.T) {
	server := serve(t, "e2b")
	c := startCapture(t, server, sdk.CaptureRequest{})
	server.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		next.ServeHTTP(httptest.NewRecorder(), r)
		w.WriteHeader(http.StatusGatewayTimeout)
	})
	request(t, http.MethodPost, c.url+"/sandboxes", server.Key, `{"templateID":"a"}`)
	wantError(t, c.Stop(t.Context()), sdk.Permanent, "may still land")
}

func dial(t *testing.T, c capture, head, body string) net.Conn {
	host, _, _ := strings.Cut(strings.TrimPrefix(c.url, "http://"), "/")
	conn, err := net.Dial("tcp", host)
	rig.Check(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	rig.Check(t, conn.SetDeadline(time.Now().Add(rig.Patience)))
	_, err = fmt.Fprintf(conn, "%sHost: %s\r\n\r\n%s", head, host, body)
	rig.Check(t, err)
	return conn
}

// Daytona's SDK follows events over a WebSocket.
func TestCaptureCarriesUpgrades(t *testing.T) {
	server := serve(t, "daytona")
	c := startCapture(t, server, sdk.CaptureRequest{})
	server.Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			defer conn.Close()
			fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
			_, _ = io.Copy(conn, conn)
		}
	})
	conn := dial(t, c, "GET /api/socket.io/ HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n", "")
	replies := bufio.NewReader(conn)
	response, err := http.ReadResponse(replies, nil)
	rig.Check(t, err)
	defer response.Body.Close()
	fmt.Fprintln(conn, "ping")
	if echo, err := replies.ReadString('\n'); echo != "ping\n" {
		t.Errorf("after %s, read %q, %v", response.Status, echo, err)
	}
}

func TestCaptureEndpointIsNeverRecorded(t *testing.T) {
	server, elsewhere := serve(t, "e2b"), hosted.E2B(t)
	c := startCapture(t, server, sdk.CaptureRequest{})
	t.Setenv("E2B_API_URL", c.url)
	_, _, err := tryOpen(t, "e2b")
	wantError(t, err, sdk.Permanent, "is a capture endpoint")

	for name, value := range c.Env {
		t.Setenv(name, value)
	}
	if inner := startCapture(t, server, sdk.CaptureRequest{}); inner.Env["REAPER_REAL_E2B_API_URL"] != server.URL {
		t.Errorf("a nested capture has the environment %v", inner.Env)
	}
	elsewhere.Setenv(t)
	if _, description, err := tryOpen(t, "e2b"); err != nil || !strings.Contains(description.Endpoint, elsewhere.URL) {
		t.Errorf("a child that chose its own URL resolved %q, %v", description.Endpoint, err)
	}
}

func BenchmarkCaptureOverhead(b *testing.B) {
	server := serve(b, "e2b")
	path := "/sandboxes/" + server.Add(hosted.Box{}).ID
	bases := [2]string{server.URL, startCapture(b, server, sdk.CaptureRequest{}).url}
	var spent [2]time.Duration
	for b.Loop() {
		for i, base := range bases {
			began := time.Now()
			if status, reply := request(b, http.MethodGet, base+path, server.Key, ""); status != http.StatusOK {
				b.Fatal(reply)
			}
			spent[i] += time.Since(began)
		}
	}
	b.ReportMetric((spent[1]-spent[0]).Seconds()*1000/float64(b.N), "ms-added/request")
}

func TestClientsSkipTheHTTPProxyForTheEndpoint(t *testing.T) {
	server := serve(t, "e2b")
	t.Setenv("no_proxy", "")
	for given, want := range map[string]string{"": "127.0.0.1", ".corp,": ".corp,127.0.0.1", "a, 127.0.0.1": "a, 127.0.0.1", "*": "*"} {
		t.Setenv("NO_PROXY", given)
		if env := startCapture(t, server, sdk.CaptureRequest{}).Env; env["NO_PROXY"] != want || env["no_proxy"] != want {
			t.Errorf("%q became %q and %q, want %q", given, env["NO_PROXY"], env["no_proxy"], want)
		}
	}
}

func TestOnlyAClientThatCanSeeASandboxHasItLookedUpWithTheRunsKey(t *testing.T) {
	server := serve(t, "daytona")
	c := startCapture(t, server, sdk.CaptureRequest{Lease: time.Hour})
	mine, theirs := c.create(t, `{}`), server.Add(hosted.Box{Key: server.OtherKey})
	server.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.Contains(r.Header.Get("Authorization"), server.Key) {
			t.Errorf("%s %s was sent with the run's key", r.Method, r.URL.Path)
		}
		next.ServeHTTP(w, r)
	})
	for key, want := range map[string]int{"": http.StatusUnauthorized, server.OtherKey: http.StatusNotFound} {
		for path, method := range map[string]string{"/fork": http.MethodPost, "/ttl/5": http.MethodPost, "/labels": http.MethodPut} {
			if status, reply := request(t, method, c.url+"/sandbox/"+mine.ID+path, key, "{}"); status != want {
				t.Errorf("%s gave %d %s, want %d", path, status, reply, want)
			}
		}
	}
	server.Intercept(nil)
	if status, reply := request(t, http.MethodPost, c.url+"/sandbox/"+theirs.ID+"/ttl/5", server.OtherKey, ""); status != http.StatusOK {
		t.Errorf("a client's call on its own sandbox gave %d %s", status, reply)
	}
}

type fullLedger struct{}

func (fullLedger) Tell(context.Context, sdk.CaptureEvent) error { return io.ErrShortWrite }

func TestStopFailsIfTheRunLacksAnIDThatAListMayLackToo(t *testing.T) {
	c := startCapture(t, serve(t, "daytona"), sdk.CaptureRequest{Host: fullLedger{}})
	c.create(t, `{}`)
	wantError(t, c.Stop(t.Context()), sdk.Permanent, "may still land")
}

func TestCaptureFollowsAMovedDeadline(t *testing.T) {
	server, later := serve(t, "e2b"), time.Now().Add(50*time.Minute).Truncate(time.Second)
	c := startCapture(t, server, sdk.CaptureRequest{Deadline: time.Now().Add(10 * time.Minute)})
	old := c.create(t, `{"templateID":"base"}`)
	rig.Check(t, c.MoveDeadline(t.Context(), later))
	c.send(t, http.MethodPost, "/sandboxes/"+old.ID+"/timeout", `{"timeout":7200}`)
	old, _ = server.Get(old.ID)
	made := c.create(t, `{"templateID":"base"}`)
	wantLeft(t, old.Deadline, 50*time.Minute)
	if wantLeft(t, made.Deadline, 50*time.Minute); made.Labels[sdk.LabelDeadline] != fmt.Sprint(later.Unix()) {
		t.Errorf("a later create got the labels %v", made.Labels)
	}
}
