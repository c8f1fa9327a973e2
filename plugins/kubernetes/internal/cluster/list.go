package cluster

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/reaper/reaper/sdk"
)

const (
	listFormat = JSON + ";as=PartialObjectMetadataList;g=meta.k8s.io;v=v1," + JSON
	pageSize   = "500"
)

// Query says which objects to read.
type Query struct {
	Types []Type
	// Namespace is empty for all of them.
	Namespace string
	// Selector is a label selector.
	Selector string
	// Permitted narrows the search to what the user may list. Otherwise a refusal is an error.
	Permitted bool
}

// Each shows visit the metadata of every object that matches, one at a time.
func (c *Client) Each(ctx context.Context, q Query, visit func(Object)) error {
	var visiting sync.Mutex
	listing, ctx := errgroup.WithContext(ctx)
	for _, t := range q.Types {
		list := func(namespace string) error {
			return pages(ctx, c, Address{Type: t, Namespace: namespace}, q.Selector, listFormat, func(o Object) {
				visiting.Lock()
				defer visiting.Unlock()
				o.Type = t
				visit(o)
			})
		}
		listing.Go(func() error {
			err := list(q.Namespace)
			if q.Permitted && q.Namespace == "" && t.Namespaced && Refused(err, http.StatusForbidden) {
				err = list(c.Namespace)
			}
			if q.Permitted && Refused(err, http.StatusForbidden) {
				return nil
			}
			return err
		})
	}
	return listing.Wait()
}

// EachWhole shows visit every object of a type in a namespace, decoded as a T.
func EachWhole[T any](ctx context.Context, c *Client, t Type, namespace string, visit func(T)) error {
	return pages(ctx, c, Address{Type: t, Namespace: namespace}, "", JSON, visit)
}

func pages[T any](ctx context.Context, c *Client, of Address, selector, format string, visit func(T)) error {
	query := url.Values{"limit": {pageSize}, "labelSelector": {selector}}
	for {
		var page struct {
			Metadata struct{ Continue string }
			Items    []T
		}
		_, err := c.do(ctx, call{method: http.MethodGet, path: of.path(), query: query, header: http.Header{"Accept": {format}}}, &page)
		switch {
		case Refused(err, http.StatusNotFound):
			return c.unserved(of.Type)
		case Refused(err, http.StatusGone): // The snapshot that the pages came from has been compacted.
			return sdk.Retry(fmt.Errorf("%s: %w", of.Type, err), 0)
		case err != nil:
			return fmt.Errorf("%s: %w", of.Type, err)
		}
		for _, item := range page.Items {
			visit(item)
		}
		if query.Set("continue", page.Metadata.Continue); page.Metadata.Continue == "" {
			return nil
		}
	}
}
