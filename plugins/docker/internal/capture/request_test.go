package capture

import (
	"bufio"
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reaper/reaper/plugins/docker/internal/endpoint"
	"github.com/reaper/reaper/plugins/docker/internal/ryuk"
	"github.com/reaper/reaper/sdk"
)

func unconnected() *proxy {
	return &proxy{
		engine:  Engine{Endpoint: endpoint.Endpoint{Scheme: endpoint.SSH, Host: "far", Path: "/real.sock"}, Now: time.Now},
		address: endpoint.Endpoint{Scheme: endpoint.Unix, Path: "/capture.sock"},
		request: sdk.CaptureRequest{Labels: sdk.Labels{sdk.LabelRun: "ours"}},
		ryuk:    ryuk.New(context.Background(), ryuk.Config{}),
	}
}

// No request may get past the stamper and then be sent in a form that an engine takes for a create.
func FuzzNoCreateIsSentUnseen(f *testing.F) {
	// Podman's pattern for a version, which includes Docker's.
	routedAsCreate := regexp.MustCompile(`^(/v[0-9][0-9A-Za-z.-]*)?/(containers|networks)/create$`)
	for _, seed := range []string{
		"/containers/create", "/v1.41/networks/%63reate?a", "/v4.0.0-dev/containers%2fcreate", "http://a/v1.41/containers/create",
		"/v1.41/v1.41/containers/create", "/containers/create/", "/containers/json", "*",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, target string) {
		read := func(head string) (*http.Request, error) {
			return http.ReadRequest(bufio.NewReader(strings.NewReader(head)))
		}
		in, err := read("POST " + target + " HTTP/1.1\r\nHost: docker\r\n\r\n")
		p := unconnected()
		if err != nil || p.stamperFor(callOf(in)) != nil {
			return
		}
		head, err := p.head(in)
		if err != nil {
			return
		}
		if out, err := read(string(head)); err == nil && routedAsCreate.MatchString(out.URL.Path) {
			t.Errorf("%q is sent unstamped as %q", target, head)
		}
	})
}

func FuzzOnlyTheCaptureSocketIsSwapped(f *testing.F) {
	for _, seed := range []string{
		`{"HostConfig":{"Binds":["/capture.sock:/s:ro","/capture.sock","data:/capture.sock","C:\\a:/b"]},"Image":"a"}`,
		`{"hostconfig":{"MOUNTS":[{"Type":"bind","source":"//capture.sock/"},{"Source":"/a"}],"Binds":null}}`,
		`{"HostConfig":{"Mounts":[null,{"Source":"/capture.sock"}]}}`,
		`{"HostConfig":{"Binds":[]},"HostConfig":null}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		p := unconnected()
		o, err := parseObject(body)
		var want, got containerCreate
		if err != nil || json.Unmarshal(body, &want) != nil {
			return
		}
		for i, bind := range want.HostConfig.Binds {
			if source, _, ok := strings.Cut(bind, ":"); ok && samePath(source, p.address.Path) {
				want.HostConfig.Binds[i] = "/real.sock" + bind[len(source):]
			}
		}
		for i, mount := range want.HostConfig.Mounts {
			if samePath(mount.Source, p.address.Path) {
				want.HostConfig.Mounts[i].Source = "/real.sock"
			}
		}
		p.chooseSocket(o, nil, true)
		if err := json.Unmarshal(o.bytes(), &got); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s became %s: %v", body, o.bytes(), err)
		}
	})
}

func FuzzABuildKeepsItsQuery(f *testing.F) {
	for _, seed := range []string{"", "labels=null&q=1&q=2", `labels={"a":"1"}&labels=7`, `labels={"reaper.keep":""}`, `labels={"reaper.run":"b"}`, "labels=[]", "a=%zz"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, query string) {
		read := func(query string) (rest url.Values, labels sdk.Labels) {
			rest, _ = url.ParseQuery(query)
			_ = json.Unmarshal([]byte(rest.Get("labels")), &labels)
			rest.Del("labels")
			return rest, labels
		}
		before, given := read(query)
		r := &http.Request{URL: &url.URL{RawQuery: query}}
		if before.Has("t") || unconnected().stampBuild(r) != nil { // A tag is looked up at the engine.
			return
		}
		after, labels := read(r.URL.RawQuery)
		owned := labels[sdk.LabelRun] != "" || given.KeepAlive()
		maps.DeleteFunc(given, func(key, _ string) bool { return strings.HasPrefix(key, "reaper.") })
		if !owned || !labels.Contain(given) || !maps.EqualFunc(before, after, slices.Equal) {
			t.Errorf("%q became %q", query, r.URL.RawQuery)
		}
	})
}
