package kubernetes

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/reaper/reaper/plugins/kubernetes/internal/anchor"
	"github.com/reaper/reaper/plugins/kubernetes/internal/cluster"
	"github.com/reaper/reaper/plugins/kubernetes/internal/stamp"
	"github.com/reaper/reaper/sdk"
)

// worthAList is the number of names in one collection from which a listing is cheaper than a read of each.
const worthAList = 8

func (b *backend) List(ctx context.Context, filter sdk.Filter) ([]sdk.Resource, error) {
	catalog, err := b.catalogFor(ctx, filter.Kind)
	if err != nil {
		return nil, err
	}
	find := b.search
	if len(filter.Names) > 0 {
		find = b.lookUp
	}
	found, err := find(ctx, catalog, filter)
	if err != nil {
		return nil, err
	}
	if found = filter.Select(found); filter.Kind == sdk.Anchor {
		return b.withDeadlines(ctx, found)
	}
	return found, nil
}

// search goes through every type of a kind.
func (b *backend) search(ctx context.Context, catalog *cluster.Catalog, filter sdk.Filter) (found []sdk.Resource, err error) {
	selector, invalid := labels.ValidatedSelectorFromSet(labels.Set(filter.Labels))
	if invalid != nil {
		return nil, nil // No object can carry them.
	}
	query := cluster.Query{Types: catalog.Types(func(t cluster.Type) bool { return t.Kind() == filter.Kind }), Selector: selector.String(), Permitted: true}
	switch filter.Kind {
	case sdk.Anchor:
		query.Types = []cluster.Type{cluster.Jobs}
	case cluster.Custom:
		if err := catalog.CheckWhole(); err != nil {
			return nil, err
		}
	default:
	}
	err = b.client.Each(ctx, query, func(o cluster.Object) {
		if isClaimed(o) || !isDerived(o) && (len(filter.Labels) > 0 || !isSystems(o)) {
			found = append(found, stamp.Resource(o))
		}
	})
	return found, err
}

// isClaimed reports whether an object's labels say something of its fate.
func isClaimed(o cluster.Object) bool {
	labels := stamp.Labels(o)
	return labels[sdk.LabelRun] != "" || labels.KeepAlive()
}

// isDerived is true of what goes with an owner, or is the cluster's own work. Its labels are mostly
// another object's, so a search passes over it: a Deployment may be bound where its pods are not.
func isDerived(o cluster.Object) bool {
	return len(cluster.Owners(o.ObjectMeta)) > 0 || o.IsClustersOwn() || o.Type.String() == "nodes"
}

// isSystems is true of what a cluster is set up with, which no job leaves behind.
func isSystems(o cluster.Object) bool {
	return strings.HasPrefix(o.Namespace, "kube-") || o.Labels["kubernetes.io/bootstrapping"] != ""
}

// lookUp finds objects by their names or ids.
func (b *backend) lookUp(ctx context.Context, catalog *cluster.Catalog, filter sdk.Filter) ([]sdk.Resource, error) {
	collections := map[cluster.Address][]cluster.Address{}
	for _, name := range filter.Names {
		a, err := b.client.Locate(ctx, catalog, filter.Kind, name)
		if err == nil {
			collection := cluster.Address{Type: a.Type, Namespace: a.Namespace}
			collections[collection] = append(collections[collection], a)
		} else if !cluster.IsAbsent(err) {
			return nil, err
		}
	}
	var mu sync.Mutex
	found := map[sdk.Ref]sdk.Resource{}
	keep := func(o cluster.Object) {
		mu.Lock()
		defer mu.Unlock()
		found[o.Address().Ref()] = stamp.Resource(o)
	}
	reading, ctx := errgroup.WithContext(ctx)
	for collection, addresses := range collections {
		reading.Go(func() error {
			rest, err := b.listStamped(ctx, collection, addresses, keep)
			for _, a := range rest {
				reading.Go(func() error {
					o, err := b.client.Get(ctx, a)
					if err == nil {
						keep(o)
					}
					return unlessAbsent(err)
				})
			}
			return err
		})
	}
	err := reading.Wait()
	resources := make([]sdk.Resource, 0, len(found))
	for _, r := range found {
		resources = append(resources, r)
	}
	return resources, err
}

// listStamped finds in one request those of many objects that carry a run's label, and returns the rest.
func (b *backend) listStamped(ctx context.Context, collection cluster.Address, addresses []cluster.Address, keep func(cluster.Object)) ([]cluster.Address, error) {
	if len(addresses) < worthAList {
		return addresses, nil
	}
	seen := map[string]bool{}
	err := b.client.Each(ctx, cluster.Query{Types: []cluster.Type{collection.Type}, Namespace: collection.Namespace, Selector: sdk.LabelRun}, func(o cluster.Object) {
		seen[o.Name] = true
		keep(o)
	})
	if err != nil && !cluster.Refused(err, http.StatusForbidden) {
		return nil, err
	}
	return slices.DeleteFunc(addresses, func(a cluster.Address) bool { return seen[a.Name] }), nil
}

func (b *backend) withDeadlines(ctx context.Context, anchors []sdk.Resource) (present []sdk.Resource, err error) {
	for _, r := range anchors {
		at, err := b.locate(ctx, r.Ref)
		if err == nil {
			r.Deadline, err = anchor.Deadline(ctx, b.client, at)
		}
		if err == nil {
			present = append(present, r)
		} else if !cluster.IsAbsent(err) {
			return nil, err
		}
	}
	return present, nil
}

func unlessAbsent(err error) error {
	if cluster.IsAbsent(err) {
		return nil
	}
	return err
}
