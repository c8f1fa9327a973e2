package kubernetes

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/reaper/reaper/plugins/kubernetes/internal/cluster"
	"github.com/reaper/reaper/sdk"
)

// mostUsers bounds what the host has to judge. One that stays is enough, and a removal looks again.
const mostUsers = 100

func (b *backend) Examine(ctx context.Context, refs []sdk.Ref) ([]sdk.Ties, error) {
	all := make([]sdk.Ties, len(refs))
	examining, ctx := errgroup.WithContext(ctx)
	examining.SetLimit(8)
	for i, ref := range refs {
		if !slices.Contains([]sdk.Kind{cluster.Workload, sdk.Volume, cluster.Definition, cluster.Namespace}, ref.Kind) {
			continue
		}
		examining.Go(func() error {
			at, err := b.locate(ctx, ref)
			if err == nil {
				all[i], err = b.examine(ctx, at)
			}
			all[i].Ref = ref
			return unlessAbsent(err)
		})
	}
	if err := examining.Wait(); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(all, func(t sdk.Ties) bool { return len(t.Parts)+len(t.UsedBy) == 0 }), nil
}

// Stop is never asked for: a delete gives each pod the grace that it has declared.
func (*backend) Stop(context.Context, sdk.StopRequest) error { return nil }

func (b *backend) examine(ctx context.Context, at cluster.Address) (ties sdk.Ties, err error) {
	var users []cluster.Object
	switch at.Type {
	case cluster.Namespaces:
		users, err = b.contents(ctx, at.Name)
	case cluster.Definitions:
		users, err = b.instances(ctx, at.Name)
	case cluster.Claims:
		users, err = b.mounters(ctx, at)
	case cluster.Volumes:
		users, err = b.claimOn(ctx, at)
	case cluster.StatefulSets:
		ties.Parts, err = b.claimsOf(ctx, at)
	}
	if err == nil {
		ties.UsedBy, err = b.roots(ctx, users)
	}
	return ties, err
}

// contents returns what someone has put in a namespace. A Lease only says who leads.
func (b *backend) contents(ctx context.Context, namespace string) (found []cluster.Object, err error) {
	catalog, err := b.client.Discover(ctx)
	if err == nil {
		err = catalog.CheckWhole()
	}
	if err == nil {
		types := catalog.Types(func(t cluster.Type) bool { return t.Namespaced })
		err = b.client.Each(ctx, cluster.Query{Types: types, Namespace: namespace}, func(o cluster.Object) {
			isSpent := o.DeletionTimestamp != nil || o.Type.String() == "leases.coordination.k8s.io"
			if len(found) < mostUsers && (isClaimed(o) || !isDerived(o) && !isSpent) {
				found = append(found, o)
			}
		})
	}
	if err != nil {
		return nil, fmt.Errorf("cannot tell whether namespace %s holds another's objects: %w", namespace, err)
	}
	return found, nil
}

// instances returns the objects of a CRD, in every namespace.
func (b *backend) instances(ctx context.Context, definition string) (found []cluster.Object, err error) {
	catalog, err := b.client.Discover(ctx)
	if err != nil {
		return nil, err
	}
	types := catalog.Types(func(t cluster.Type) bool { return t.String() == definition })
	if len(types) == 0 {
		return nil, b.checkNeverServed(ctx, definition)
	}
	err = b.client.Each(ctx, cluster.Query{Types: types}, func(o cluster.Object) { found = append(found, o) })
	if err != nil {
		return nil, fmt.Errorf("cannot tell whether the CRD has another's objects: %w", err)
	}
	return found, nil
}

// checkNeverServed fails if a CRD whose objects cannot be listed may have some.
func (b *backend) checkNeverServed(ctx context.Context, definition string) error {
	var whole struct {
		Status struct {
			Conditions []struct{ Type, Status string }
		}
	}
	err := b.client.Read(ctx, cluster.Address{Type: cluster.Definitions, Name: definition}, &whole)
	for _, condition := range whole.Status.Conditions {
		if condition.Type == "Established" && condition.Status == "True" {
			return sdk.Retry(fmt.Errorf("cannot tell whether the CRD %s has another's objects, since no version of it is served", definition), 0)
		}
	}
	return err
}

// mounters returns the pods that have a claim.
func (b *backend) mounters(ctx context.Context, claim cluster.Address) (found []cluster.Object, err error) {
	type volume struct{ PersistentVolumeClaim struct{ ClaimName string } }
	type pod struct {
		cluster.Object
		Spec struct{ Volumes []volume }
	}
	err = cluster.EachWhole(ctx, b.client, cluster.Pods, claim.Namespace, func(p pod) {
		if p.Type = cluster.Pods; slices.ContainsFunc(p.Spec.Volumes, func(v volume) bool { return v.PersistentVolumeClaim.ClaimName == claim.Name }) {
			found = append(found, p.Object)
		}
	})
	return found, err
}

// claimOn returns the claim that a volume is bound to.
func (b *backend) claimOn(ctx context.Context, volume cluster.Address) ([]cluster.Object, error) {
	var whole struct {
		Spec struct{ ClaimRef cluster.Address }
	}
	if err := b.client.Read(ctx, volume, &whole); err != nil {
		return nil, err
	}
	whole.Spec.ClaimRef.Type = cluster.Claims
	claim, err := b.client.Get(ctx, whole.Spec.ClaimRef)
	if err != nil {
		return nil, unlessAbsent(err)
	}
	return []cluster.Object{claim}, nil
}

// claimsOf returns the claims that the cluster has made for a StatefulSet. One that is older only has the right name.
func (b *backend) claimsOf(ctx context.Context, at cluster.Address) (parts []sdk.Ref, err error) {
	var set struct {
		cluster.Object
		Spec struct{ VolumeClaimTemplates []cluster.Object }
	}
	if err := b.client.Read(ctx, at, &set); err != nil || len(set.Spec.VolumeClaimTemplates) == 0 {
		return nil, err
	}
	err = b.client.Each(ctx, cluster.Query{Types: []cluster.Type{cluster.Claims}, Namespace: at.Namespace}, func(claim cluster.Object) {
		isNamedForIt := slices.ContainsFunc(set.Spec.VolumeClaimTemplates, func(template cluster.Object) bool {
			ordinal, matches := strings.CutPrefix(claim.Name, template.Name+"-"+set.Name+"-")
			return matches && strings.Trim(ordinal, "0123456789") == ""
		})
		if isNamedForIt && claim.IsClustersOwn() && !claim.CreationTimestamp.Before(&set.CreationTimestamp) {
			parts = append(parts, claim.Address().Ref())
		}
	})
	return parts, err
}

// roots puts its topmost owner in the place of each user, since that is what a run would cover.
func (b *backend) roots(ctx context.Context, users []cluster.Object) (refs []sdk.Ref, err error) {
	catalog, err := b.client.Catalog(ctx)
	if err != nil {
		return nil, err
	}
	for _, user := range users {
		if !isClaimed(user) {
			if user, err = b.client.Root(ctx, catalog, user); cluster.IsAbsent(err) {
				continue
			} else if err != nil {
				return nil, err
			}
		}
		if ref := user.Address().Ref(); !slices.Contains(refs, ref) {
			refs = append(refs, ref)
		}
		if len(refs) == mostUsers {
			break
		}
	}
	return refs, nil
}
