package remoteapi_test

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/reaper/reaper/internal/test/hosted"
	"github.com/reaper/reaper/internal/test/rig"
	remoteapi "github.com/reaper/reaper/plugins/remote-api"
	"github.com/reaper/reaper/sdk"
)

type backend interface {
	sdk.Backend
	sdk.Creator
	sdk.DeadlineSetter
	sdk.Capturer
	io.Closer
}

var (
	providers = map[string]func(testing.TB) *hosted.Server{"e2b": hosted.E2B, "daytona": hosted.Daytona, "custom": hosted.Custom}
	ours      = sdk.Labels{sdk.LabelRun: "run1"}
)

// on runs a test against each of the named providers, with the environment pointing at it.
func on(t *testing.T, names string, test func(*testing.T, *hosted.Server)) {
	for name := range strings.FieldsSeq(names) {
		t.Run(name, func(t *testing.T) { test(t, serve(t, name)) })
	}
}

func serve(t testing.TB, provider string) *hosted.Server {
	rig.PinEnv(t)
	server := providers[provider](t)
	server.Setenv(t)
	return server
}

func tryOpen(t testing.TB, target string) (backend, sdk.Description, error) {
	opened, description, err := remoteapi.Open(t.Context(), sdk.OpenRequest{Target: target})
	if err != nil {
		return nil, description, err
	}
	t.Cleanup(func() { _ = opened.(backend).Close() })
	return opened.(backend), description, nil
}

func open(t testing.TB, target string) backend {
	t.Helper()
	b, _, err := tryOpen(t, target)
	rig.Check(t, err)
	return b
}

// edited writes a copy of the server's profile with pairs of old and new text replaced.
func edited(t testing.TB, server *hosted.Server, pairs ...string) string {
	t.Helper()
	source := server.Target
	if !filepath.IsAbs(source) {
		source = filepath.Join(rig.Root(), "plugins", "remote-api", "profiles", source+".yaml")
	}
	data, err := os.ReadFile(source)
	rig.Check(t, err)
	for pair := range slices.Chunk(pairs, 2) {
		if !strings.Contains(string(data), pair[0]) {
			t.Fatalf("%s does not hold %q", source, pair[0])
		}
	}
	path := filepath.Join(rig.TempDir(t), "edited.yaml")
	rig.Check(t, os.WriteFile(path, []byte(strings.NewReplacer(pairs...).Replace(string(data))), 0o600))
	return path
}

func fill(server *hosted.Server, n int, like hosted.Box) (boxes []hosted.Box) {
	for range n {
		boxes = append(boxes, server.Add(like))
	}
	return boxes
}

func refOf(box hosted.Box) sdk.Ref { return sdk.Ref{Kind: sdk.Sandbox, Name: box.Name, ID: box.ID} }

func labelled(labels sdk.Labels) sdk.Filter { return sdk.Filter{Kind: sdk.Sandbox, Labels: labels} }

func named(names ...string) sdk.Filter { return sdk.Filter{Kind: sdk.Sandbox, Names: names} }

func wantListed(t *testing.T, b backend, filter sdk.Filter, want ...hosted.Box) []sdk.Resource {
	t.Helper()
	listed, err := b.List(t.Context(), filter)
	rig.Check(t, err)
	var got, wanted []string
	for _, resource := range listed {
		got = append(got, resource.ID)
	}
	for _, box := range want {
		wanted = append(wanted, box.ID)
	}
	slices.Sort(got)
	if slices.Sort(wanted); !slices.Equal(got, wanted) {
		t.Fatalf("listed %d sandboxes, want %d:\n%.10q\n%.10q", len(got), len(wanted), got, wanted)
	}
	return listed
}

func wantError(t *testing.T, err error, class sdk.Class, words ...string) {
	t.Helper()
	if err == nil || sdk.Classify(err).Class != class {
		t.Fatalf("got %v (%s), want a %s error", err, sdk.Classify(err).Class, class)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("the error %q does not say %q", err, word)
		}
	}
}

// replace answers the requests that match in the server's place.
func replace(server *hosted.Server, matches func(*http.Request) bool, status int, body string, headers ...string) {
	server.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if !matches(r) {
			next.ServeHTTP(w, r)
			return
		}
		for pair := range slices.Chunk(headers, 2) {
			w.Header().Set(pair[0], pair[1])
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	})
}

func always(*http.Request) bool { return true }

func isDelete(r *http.Request) bool {
	return r.Method == http.MethodDelete || strings.HasSuffix(r.URL.Path, "/terminate")
}

// request is a call by some other client, with the key in both providers' headers.
func request(t testing.TB, method, url, key, body string) (status int, reply string) {
	t.Helper()
	r, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	rig.Check(t, err)
	if key != "" {
		r.Header.Set("X-API-Key", key)
		r.Header.Set("Authorization", "Bearer "+key)
	}
	response, err := http.DefaultTransport.RoundTrip(r)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	rig.Check(t, err)
	return response.StatusCode, string(data)
}
