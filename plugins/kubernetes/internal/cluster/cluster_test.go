package cluster

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/sdk"
)

var roles = Type{"rbac.authorization.k8s.io", "v1", "clusterroles", false}

func clientOf(t *testing.T, answer http.HandlerFunc) *Client {
	server := httptest.NewServer(answer)
	t.Cleanup(server.Close)
	c, err := New(&rest.Config{Host: server.URL}, "default")
	rig.Check(t, err)
	return c
}

func TestADeleteNeverAddressesAnythingButOneObject(t *testing.T) {
	paths := make(chan string, 1)
	c := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
		paths <- r.RequestURI
		_, _ = io.WriteString(w, `{"kind": "Status"}`)
	})
	for _, at := range []Address{
		{Type: Pods, Namespace: "shop"}, {Type: Pods, Name: "web"}, {Type: Namespaces},
		{Type: Pods, Namespace: "shop", Name: ".."}, {Type: Pods, Namespace: "shop", Name: "."}, {Type: Pods, Namespace: "..", Name: "web"},
		{Type: Pods, Namespace: "shop", Name: "web/exec"}, {Type: Pods, Namespace: "shop", Name: "%2e%2e"}, {Type: roles, Namespace: "shop", Name: "view"},
	} {
		if _, err := c.Delete(t.Context(), at, metav1.DeletePropagationBackground); !IsAbsent(err) || len(paths) > 0 {
			t.Fatalf("%#v gave %v, after %d requests", at, err, len(paths))
		}
	}
	_, err := c.Delete(t.Context(), Address{Type: roles, Name: "a:b c?d#e"}, metav1.DeletePropagationBackground)
	rig.Check(t, err)
	if got := <-paths; got != "/apis/rbac.authorization.k8s.io/v1/clusterroles/a:b%20c%3Fd%23e" {
		t.Errorf("it asked for %s", got)
	}
}

func TestOnlyAnAnswerAboutTheObjectProvesItGone(t *testing.T) {
	for _, c := range []struct {
		what   string
		status int
		body   string
		want   sdk.Class
	}{
		{"an absent object", 404, `{"details": {"name": "web"}}`, sdk.Gone},
		{"a namesake", 200, `{"metadata": {"namespace": "shop", "name": "web", "uid": "another"}}`, sdk.Gone},
		{"a version that is not served", 404, `{"details": {}}`, sdk.Transient},
		{"a group that is not served", 404, "404 page not found", sdk.Transient},
		{"throttling", 429, "Too many requests", sdk.Transient},
		{"a dead webhook", 500, `{"message": "failed calling webhook"}`, sdk.Transient},
		{"a lack of rights", 403, `{"details": {"name": "web"}}`, sdk.Permanent},
		{"a login page", 200, "<html>", sdk.Permanent},
	} {
		client := clientOf(t, func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(c.status)
			_, _ = io.WriteString(w, c.body)
		})
		if _, err := client.Get(t.Context(), Address{Pods, "shop", "web", "7"}); err == nil || sdk.Classify(err).Class != c.want {
			t.Errorf("%s gave %v, want an error that is %s", c.what, err, c.want)
		}
	}
}

func TestANameOrAnIDLeadsBackToItsObject(t *testing.T) {
	catalog := &Catalog{core: document{entries: []entry{{Type: Pods, ownable: true}, {Type: Jobs, ownable: true}, {Type: roles, ownable: true}}}}
	for _, at := range []Address{{Pods, "shop", "web", ""}, {Pods, "shop", "web", "7"}, {roles, "", "a:b c", "7"}, {Jobs, "shop", AnchorPrefix + "r1", ""}} {
		name := max(at.Ref().Name, at.Ref().ID)
		if got, err := new(Client).Locate(t.Context(), catalog, at.Kind(), name); err != nil || got != at {
			t.Errorf("%s gave %#v, %v", name, got, err)
		}
	}
	for _, name := range []string{"", "pods", "pods/shop", "pods/shop/", "pods//web", "pods./shop/web", "pods/shop/web/7/8", "jobs.batch/shop/" + AnchorPrefix + "r1"} {
		if got, err := new(Client).Locate(t.Context(), catalog, Workload, name); !IsAbsent(err) {
			t.Errorf("%q gave %#v, %v", name, got, err)
		}
	}
}
