package kubernetes

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/reaper/reaper/plugins/kubernetes/internal/cluster"
	"github.com/reaper/reaper/sdk"
)

// Resolve takes a type as kubectl does, and supplies the context's namespace: deploy/web.
func (b *backend) Resolve(ctx context.Context, names []string) ([]sdk.Ref, error) {
	catalog, err := b.client.Discover(ctx)
	if err != nil {
		return nil, err
	}
	refs := make([]sdk.Ref, len(names))
	for i, name := range names {
		at, err := b.resolve(catalog, name)
		if err != nil {
			return nil, fmt.Errorf("%q: %w", name, err)
		}
		refs[i] = at.Ref()
	}
	return refs, nil
}

func (b *backend) resolve(catalog *cluster.Catalog, name string) (at cluster.Address, err error) {
	parts := strings.Split(name, "/")
	if len(parts) < 2 || slices.ContainsFunc(parts, func(part string) bool { return !cluster.IsName(part) }) {
		return at, fmt.Errorf("write TYPE/NAME or TYPE/NAMESPACE/NAME, such as deployment/web or secret/%s/token", b.context.Namespace)
	}
	t, served := catalog.Guess(parts[0])
	if _, _, ownable := catalog.Lookup(t); served && !ownable {
		return at, fmt.Errorf("a run cannot own %s", t)
	}
	if !served {
		t.Resource, t.Group, _ = strings.Cut(parts[0], ".")
		if t.Namespaced = len(parts) > 2; t.Kind() != cluster.Custom || !strings.Contains(t.Group, ".") || parts[0] != strings.ToLower(parts[0]) {
			return at, fmt.Errorf("the cluster has no type %q; write one that is not installed yet in full, as PLURAL.GROUP/NAMESPACE/NAME", parts[0])
		}
	}
	at.Type, parts = t, parts[1:]
	if t.Namespaced && len(parts) == 1 {
		at.Namespace = b.context.Namespace
	} else if t.Namespaced {
		at.Namespace, parts = parts[0], parts[1:]
	}
	switch at.Name = parts[0]; {
	case len(parts) == 2 && isUID(parts[1]):
		at.UID = types.UID(parts[1])
	case len(parts) > 1 && t.Namespaced:
		return at, fmt.Errorf("write %s/NAMESPACE/NAME", t)
	case len(parts) > 1:
		return at, fmt.Errorf("%s are in no namespace; write %[1]s/NAME", t)
	}
	return at, nil
}

func isUID(s string) bool { return len(s) == 36 && strings.Trim(s, "0123456789abcdef-") == "" }
