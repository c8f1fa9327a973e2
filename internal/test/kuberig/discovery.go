//go:build unix

package kuberig

import (
	"encoding/json"
	"net/http"
	"time"
)

// Standing is what discovery tells clients of an API group.
type Standing string

// The standings. Discovery follows a CRD or an APIService a moment later.
const (
	Unlisted Standing = "unlisted"
	Stale    Standing = "stale"
	Served   Standing = "served"
)

// Shows reports whether aggregated discovery, which kubectl, Helm and the plugin read, gives a group a standing.
func (c *Cluster) Shows(group string, want Standing) bool {
	const aggregated = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
	status, answer, err := c.send(http.MethodGet, "/apis", "", http.Header{"Accept": {aggregated}})
	var groups struct {
		Items []struct {
			Metadata struct{ Name string }
			Versions []struct {
				Freshness string
				Resources []struct{}
			}
		}
	}
	if err != nil || status != http.StatusOK || json.Unmarshal(answer, &groups) != nil {
		return false
	}
	for _, listed := range groups.Items {
		for _, version := range listed.Versions {
			switch {
			case listed.Metadata.Name != group:
			case version.Freshness == "Stale":
				return want == Stale
			case len(version.Resources) > 0:
				return want == Served
			}
		}
	}
	return want == Unlisted
}

// AwaitingCRD holds discovery back while a CRD exists and is not yet shown.
func (c *Cluster) AwaitingCRD(path, group string) Interceptor {
	lags := func() bool {
		status, _, _ := c.Send(http.MethodGet, path, "")
		return status == http.StatusOK && !c.Shows(group, Served)
	}
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		for r.URL.Path == "/apis" && r.Context().Err() == nil && lags() {
			time.Sleep(10 * time.Millisecond)
		}
		next.ServeHTTP(w, r)
	}
}
