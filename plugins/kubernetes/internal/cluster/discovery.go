package cluster

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/reaper/reaper/sdk"
)

// discoveryFormat gets every type in two requests.
const discoveryFormat = JSON + ";g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList," + JSON + ";g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList"

// Catalog is the types that a cluster serves.
type Catalog struct{ core, named document }

// document is one answer to discovery.
type document struct {
	etag    string
	entries []entry
	// stale has the groups whose server does not answer, so that their types are unknown.
	stale []string
}

type entry struct {
	Type
	// kind is as in an ownerReference.
	kind    string
	aliases []string
	// ownable means that its objects last, and can be listed and deleted.
	ownable bool
}

// Catalog returns the types as they were last read. That is enough for those that are built in.
func (c *Client) Catalog(ctx context.Context) (*Catalog, error) {
	if known := c.catalog.Load(); known != nil {
		return known, nil
	}
	return c.Discover(ctx)
}

// Discover reads the types anew.
func (c *Client) Discover(ctx context.Context) (*Catalog, error) {
	var fresh Catalog
	if known := c.catalog.Load(); known != nil {
		fresh = *known
	}
	var reading errgroup.Group
	reading.Go(func() error { return c.refresh(ctx, "/api", &fresh.core) })
	reading.Go(func() error { return c.refresh(ctx, "/apis", &fresh.named) })
	if err := reading.Wait(); err != nil {
		return nil, fmt.Errorf("cannot learn the cluster's types: %w", err)
	}
	c.catalog.Store(&fresh)
	return &fresh, nil
}

func (c *Client) refresh(ctx context.Context, path string, d *document) error {
	var list struct {
		Kind  string
		Items []struct {
			Metadata struct{ Name string }
			Versions []struct {
				Version, Freshness string
				Resources          []struct {
					Resource, Scope, SingularResource string
					ResponseKind                      struct{ Kind string }
					Verbs, ShortNames                 []string
				}
			}
		}
	}
	header, err := c.do(ctx, call{method: http.MethodGet, path: path, header: http.Header{"Accept": {discoveryFormat}, "If-None-Match": {d.etag}}}, &list)
	switch {
	case Refused(err, http.StatusNotModified):
		return nil
	case err != nil:
		return err
	case list.Kind != "APIGroupDiscoveryList":
		return errors.New("the server has no aggregated discovery, which came with Kubernetes 1.27")
	}
	*d = document{etag: header.Get("ETag")}
	seen := map[string]bool{}
	for _, group := range list.Items {
		for _, version := range group.Versions { // The preferred one is first.
			if version.Freshness == "Stale" && !isFleeting(Type{Group: group.Metadata.Name}) {
				d.stale = append(d.stale, group.Metadata.Name)
			}
			for _, r := range version.Resources {
				t := Type{group.Metadata.Name, version.Version, r.Resource, r.Scope == "Namespaced"}
				if !seen[t.String()] {
					ownable := slices.Contains(r.Verbs, "list") && slices.Contains(r.Verbs, "delete") && !isFleeting(t)
					d.entries = append(d.entries, entry{t, r.ResponseKind.Kind, append(r.ShortNames, r.Resource, r.SingularResource), ownable})
				}
				seen[t.String()] = true
			}
		}
	}
	return nil
}

func (c *Catalog) find(match func(entry) bool) (entry, bool) {
	for _, entries := range [][]entry{c.core.entries, c.named.entries} {
		if i := slices.IndexFunc(entries, match); i >= 0 {
			return entries[i], true
		}
	}
	return entry{}, false
}

// Lookup finds a type by its group and resource, and says whether a run can own its objects.
func (c *Catalog) Lookup(t Type) (found Type, served, ownable bool) {
	e, served := c.find(func(e entry) bool { return e.Group == t.Group && e.Resource == t.Resource })
	return e.Type, served, e.ownable
}

// Guess finds a type by any name that kubectl takes for it.
func (c *Catalog) Guess(name string) (Type, bool) {
	alias, group, hasGroup := strings.Cut(strings.ToLower(name), ".")
	e, found := c.find(func(e entry) bool { return slices.Contains(e.aliases, alias) && (!hasGroup || e.Group == group) })
	return e.Type, found
}

// Types returns those whose objects a run can own, and that match.
func (c *Catalog) Types(match func(Type) bool) (types []Type) {
	for _, e := range slices.Concat(c.core.entries, c.named.entries) {
		if e.ownable && match(e.Type) {
			types = append(types, e.Type)
		}
	}
	return types
}

// CheckWhole fails if some custom types are unknown.
func (c *Catalog) CheckWhole() error {
	if len(c.named.stale) > 0 {
		return staleError(c.named.stale[0])
	}
	return nil
}

func staleError(group string) error {
	return sdk.Retry(fmt.Errorf("the API group %s does not answer; mend or delete its APIService", group), 0)
}

// CatalogFor returns a catalog that is new enough for a kind.
func (c *Client) CatalogFor(ctx context.Context, kind sdk.Kind) (*Catalog, error) {
	if kind == Custom {
		return c.Discover(ctx)
	}
	return c.Catalog(ctx)
}

// Locate reads a name or an id of a kind. The error is an absence if no object can have it.
func (c *Client) Locate(ctx context.Context, catalog *Catalog, kind sdk.Kind, name string) (Address, error) {
	asked, parts, ok := typeOf(name)
	if !ok {
		return Address{}, absence(name)
	}
	t, served, ownable := catalog.Lookup(asked)
	if !served && kind == Custom && asked.Kind() == Custom {
		if err := c.checkUninstalled(ctx, catalog, asked); err != nil {
			return Address{}, err
		}
	}
	if a, ok := t.at(parts); ok && ownable && a.Kind() == kind {
		return a, nil
	}
	return Address{}, absence(name)
}

// checkUninstalled fails if a type that is not served may still have objects.
func (c *Client) checkUninstalled(ctx context.Context, catalog *Catalog, t Type) error {
	if slices.Contains(catalog.named.stale, t.Group) {
		return staleError(t.Group)
	}
	switch _, err := c.Get(ctx, Address{Type: Definitions, Name: t.String()}); {
	case err == nil:
		return sdk.Retry(fmt.Errorf("the CRD %s exists, but no version of it is served", t), 0)
	case IsAbsent(err), Refused(err, http.StatusForbidden):
		return nil
	default:
		return err
	}
}
