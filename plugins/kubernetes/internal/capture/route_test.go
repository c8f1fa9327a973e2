package capture

import (
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestOnlyThePathOfAnObjectOrACollectionIsOneToStamp(t *testing.T) {
	for path, want := range map[string]string{
		"/api/v1/namespaces":                             "namespaces/",
		"/api/v1/namespaces/shop":                        "namespaces/shop",
		"/api/v1/namespaces/shop/pods":                   "pods/shop/",
		"/apis/apps/v1/namespaces/shop/deployments/web/": "deployments.apps/shop/web",
		"/apis/example.com/v1/widgets/status":            "widgets.example.com/status",
		"/api/v1/namespaces/shop/finalize":               "",
		"/api/v1/namespaces/shop/pods/web/eviction":      "",
		"/api/v1/nodes/one/proxy":                        "",
		"/apis/apps/v1":                                  "",
		"/version":                                       "",
	} {
		if at, ok := addressOf(path); ok != (want != "") || ok && at.String() != want {
			t.Errorf("%s gave %s, %t; want %q", path, at, ok, want)
		}
	}
}

func TestAnchorsAreHiddenUnlessAskedFor(t *testing.T) {
	for query, want := range map[string]string{"": "!reaper.anchor", "labelSelector=app%3Dx": "app=x,!reaper.anchor", "labelSelector=reaper.anchor": "reaper.anchor"} {
		r := httptest.NewRequest(http.MethodGet, "/apis/batch/v1/jobs?watch=1&"+query, nil)
		if hideAnchors(r); r.URL.Query().Get("labelSelector") != want || !r.URL.Query().Has("watch") {
			t.Errorf("%q became %q", query, r.URL.RawQuery)
		}
	}
}
