package capture

import (
	"context"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httputil"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reaper/reaper/plugins/kubernetes/internal/anchor"
	"github.com/reaper/reaper/plugins/kubernetes/internal/cluster"
)

var errOver = errors.New("the run is over")

func (p *proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") || subtle.ConstantTimeCompare([]byte(token), []byte(p.token)) != 1 {
		refuse(w, http.StatusUnauthorized, errors.New("this endpoint takes only the token in its own kubeconfig"))
		return
	}
	transport := p.client.Transport
	switch at, isObjects := addressOf(r.URL.Path); {
	case p.stopping.Load():
		refuse(w, http.StatusServiceUnavailable, errOver)
		return
	case r.Header.Get("Upgrade") != "":
		transport = p.upgrader
	case !isObjects:
	case at.Name == "" && r.Method == http.MethodPost, at.Name != "" && (r.Method == http.MethodPut || r.Method == http.MethodPatch):
		transport = writer{p, at}
	case at.Name == "" && at.Type.String() == cluster.Jobs.String():
		hideAnchors(r)
	}
	relay := httputil.ReverseProxy{
		Transport: transport, ErrorLog: p.debugLog(),
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(p.client.Server)
			r.Out.URL.RawQuery = r.In.URL.RawQuery
			r.Out.Header.Del("Authorization")
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) { refuse(w, http.StatusBadGateway, err) },
	}
	relay.ServeHTTP(w, r)
}

// addressOf reads the path of an object or a collection. It is false for any other, such as a subresource's.
func addressOf(path string) (at cluster.Address, ok bool) {
	parts := strings.Split(strings.Trim(path, "/"), "/")
	switch {
	case len(parts) > 2 && parts[0] == "api":
		at.Version, parts = parts[1], parts[2:]
	case len(parts) > 3 && parts[0] == "apis":
		at.Group, at.Version, parts = parts[1], parts[2], parts[3:]
	default:
		return at, false
	}
	if len(parts) > 2 && parts[0] == "namespaces" && !slices.Contains([]string{"status", "finalize"}, parts[2]) {
		at.Namespaced, at.Namespace, parts = true, parts[1], parts[2:]
	}
	if at.Resource = parts[0]; len(parts) == 2 {
		at.Name = parts[1]
	}
	return at, len(parts) <= 2
}

// hideAnchors keeps them out of `get jobs`, and out of `delete jobs --all`, which would take all that hangs on them.
func hideAnchors(r *http.Request) {
	query := r.URL.Query()
	if selector := strings.TrimSpace(query.Get("labelSelector")); !strings.Contains(selector, anchor.Label) {
		query.Set("labelSelector", strings.TrimPrefix(selector+",!"+anchor.Label, ","))
		r.URL.RawQuery = query.Encode()
	}
}

// isOwnable reports whether a write can make something that lasts.
func (p *proxy) isOwnable(ctx context.Context, t cluster.Type) (bool, error) {
	catalog, err := p.client.Catalog(ctx)
	if err != nil {
		return false, err
	}
	if _, served, ownable := catalog.Lookup(t); served {
		return ownable, nil
	}
	if catalog, err = p.client.Discover(ctx); err != nil {
		return false, err
	}
	// A new CRD takes objects a moment before discovery shows it.
	_, served, ownable := catalog.Lookup(t)
	return ownable || !served && t.Kind() == cluster.Custom, nil
}

// refuse answers with a Status, which clients know how to show.
func refuse(w http.ResponseWriter, code int, err error) {
	w.Header().Set("Content-Type", cluster.JSON)
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(metav1.Status{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, Status: metav1.StatusFailure, Code: int32(code),
		Reason: metav1.StatusReason(strings.ReplaceAll(http.StatusText(code), " ", "")), Message: "reaper: " + err.Error(),
	})
}
