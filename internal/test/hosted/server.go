// Package hosted has loopback doubles of hosted sandbox providers, which keep state, page, expire
// and fail as the real ones are documented to. No live service can be reached from a test, so the
// makers' SDKs and OpenAPI files are run against the doubles to keep them honest.
package hosted

import (
	"crypto/rand"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// Server is one provider with two accounts: Key's, and OtherKey's.
type Server struct {
	// Target is what follows "remote-api:" to reach it, given Env.
	Target string
	// URL is the API's base, and URLVariable and KeyVariable are where clients look for it and Key.
	URL, URLVariable           string
	Key, OtherKey, KeyVariable string

	api      http.Handler
	newBox   func(*Box)
	listener *httptest.Server
	closing  chan struct{}

	mu        sync.Mutex
	boxes     []*Box // In order of creation, gone ones included.
	byID      map[string]*Box
	quirks    Quirks
	intercept Interceptor
	calls     []string
	advanced  time.Duration
}

// Quirks are ways in which a provider departs from its best behaviour.
type Quirks struct {
	// Latency delays every call.
	Latency time.Duration
	// IgnoreFilter lists everything, whatever labels are asked for.
	IgnoreFilter bool
	// NoCursor cuts a list at its limit before filtering it, and does not page, as CubeSandbox does.
	NoCursor bool
	// ListLag is how long a list goes on showing the past.
	ListLag time.Duration
	// MaxLifetime is the plan's cap, counted from creation.
	MaxLifetime time.Duration
	// IgnoreLifetime accepts a create's lifetime and sets none, as open-source Daytona does.
	IgnoreLifetime bool
	// DeleteDelay is how long an asynchronous deletion takes.
	DeleteDelay time.Duration
	// HoldTimers lets no deadline act, so that a busy machine cannot cost a test its sandbox.
	HoldTimers bool
	// ClockSkew is how far the server's clock is ahead.
	ClockSkew time.Duration
}

// Interceptor sees each request first, and may pass it on to next.
type Interceptor func(w http.ResponseWriter, r *http.Request, next http.Handler)

func start(t testing.TB, s *Server, path string) *Server {
	s.Key, s.OtherKey = "e2b_"+strings.ToLower(rand.Text()), "e2b_"+strings.ToLower(rand.Text())
	s.byID, s.closing = map[string]*Box{}, make(chan struct{})
	s.listener = httptest.NewServer(http.HandlerFunc(s.serve))
	s.URL = s.listener.URL + path
	t.Cleanup(func() {
		close(s.closing)
		s.listener.CloseClientConnections()
		s.listener.Close()
	})
	return s
}

// Env points reaper and the makers' SDKs at the server.
func (s *Server) Env() []string {
	return []string{
		s.URLVariable + "=" + s.URL,
		s.KeyVariable + "=" + s.Key,
		"E2B_SANDBOX_URL=" + s.listener.URL,
		"DAYTONA_USE_DEPRECATED_POLLING=true",
	}
}

// Setenv gives the test process itself that environment.
func (s *Server) Setenv(t testing.TB) {
	for _, pair := range s.Env() {
		name, value, _ := strings.Cut(pair, "=")
		t.Setenv(name, value)
	}
}

// Backend is the value for reaper's -b.
func (s *Server) Backend() string { return "remote-api:" + s.Target }

// SetQuirks replaces the quirks.
func (s *Server) SetQuirks(quirks Quirks) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.quirks = quirks
}

// Intercept replaces the interceptor. Nil removes it.
func (s *Server) Intercept(intercept Interceptor) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.intercept = intercept
}

// Fail answers with an error to each request whose "METHOD /path" begins with prefix. The headers
// are pairs of name and value.
func (s *Server) Fail(prefix string, status int, headers ...string) {
	s.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if !strings.HasPrefix(r.Method+" "+r.URL.Path, prefix) {
			next.ServeHTTP(w, r)
			return
		}
		for pair := range slices.Chunk(headers, 2) {
			w.Header().Set(pair[0], pair[1])
		}
		answer(w, status, object{"code": status, "message": "staged failure"})
	})
}

// Expect checks that exactly these boxes exist.
func (s *Server) Expect(t testing.TB, want ...Box) {
	t.Helper()
	sameID := func(a, b Box) bool { return a.ID == b.ID }
	want = slices.SortedFunc(slices.Values(want), func(a, b Box) int { return a.serial - b.serial })
	if got := s.Boxes(); !slices.EqualFunc(got, want, sameID) {
		t.Fatalf("the provider has %d boxes, want %d:\n%+v\n%+v", len(got), len(want), got[:min(len(got), 10)], want[:min(len(want), 10)])
	}
}

// Closing is closed when the test ends. An interceptor that blocks must also wait for it.
func (s *Server) Closing() <-chan struct{} { return s.closing }

// Calls returns the requests so far, as "METHOD /path?query", that begin with prefix.
func (s *Server) Calls(prefix string) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.calls), func(call string) bool { return !strings.HasPrefix(call, prefix) })
}

// Advance lets time pass for the sandboxes' timers.
func (s *Server) Advance(d time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.advanced += d
}

func (s *Server) now() time.Time { return time.Now().Add(s.advanced + s.quirks.ClockSkew).UTC() }

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	s.calls = append(s.calls, r.Method+" "+r.URL.RequestURI())
	intercept, latency := s.intercept, s.quirks.Latency
	w.Header().Set("Date", s.now().Format(http.TimeFormat))
	s.mu.Unlock()
	time.Sleep(latency)
	next := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.api.ServeHTTP(w, r)
	})
	if intercept == nil {
		next(w, r)
		return
	}
	intercept(w, r, next)
}

type object = map[string]any

func answer(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}
