package kubernetes

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reaper/reaper/plugins/kubernetes/internal/anchor"
	"github.com/reaper/reaper/plugins/kubernetes/internal/cluster"
	"github.com/reaper/reaper/sdk"
)

const (
	// usualPatience is how long finalizers get where the call has no deadline.
	usualPatience = 45 * time.Second
	longestPause  = 500 * time.Millisecond
)

// locate returns where a ref's object would be.
func (b *backend) locate(ctx context.Context, ref sdk.Ref) (cluster.Address, error) {
	catalog, err := b.catalogFor(ctx, ref.Kind)
	if err != nil {
		return cluster.Address{}, err
	}
	at, err := b.client.Locate(ctx, catalog, ref.Kind, cmp.Or(ref.ID, ref.Name))
	if err == nil && ref.ID != "" && at.UID == "" {
		return at, fmt.Errorf("%q is no id: %w", ref.ID, sdk.ErrGone)
	}
	return at, err
}

func (b *backend) Remove(ctx context.Context, req sdk.RemoveRequest) (sdk.Removal, error) {
	return sdk.Removal{}, b.RemoveByName(ctx, req.Ref)
}

func (b *backend) RemoveByName(ctx context.Context, ref sdk.Ref) error {
	at, err := b.locate(ctx, ref)
	if err != nil {
		return err
	}
	holdsOthers := ref.Kind == cluster.Namespace || ref.Kind == cluster.Definition
	if at.UID == "" || holdsOthers {
		o, err := b.client.Get(ctx, at)
		if err != nil {
			return err
		}
		// An older host does not examine, and something may have been put there since a newer one did.
		if at = o.Address(); holdsOthers && o.DeletionTimestamp == nil {
			if err := b.checkEmpty(ctx, at); err != nil {
				return err
			}
		}
	}
	policy := metav1.DeletePropagationBackground
	switch {
	case ref.Kind == sdk.Anchor:
		// What still hangs on it was spared. Orphaning would miss the objects of a CRD that is seconds old,
		// but stands in for this if it fails.
		policy = metav1.DeletePropagationOrphan
		_ = anchor.FreeMatching(ctx, b.client, at, sdk.LabelRun)
	case ref.Kind == cluster.Workload && at.Type != cluster.Pods: // Its pods go before what they need does.
		policy = metav1.DeletePropagationForeground
	}
	gone, err := b.client.Delete(ctx, at, policy)
	if gone || err != nil {
		return err
	}
	return b.awaitGone(ctx, at)
}

func (b *backend) checkEmpty(ctx context.Context, at cluster.Address) error {
	ties, err := b.examine(ctx, at)
	if err == nil && len(ties.UsedBy) > 0 {
		err = sdk.Retry(fmt.Errorf("it would take %s with it", ties.UsedBy[0].Name), 0)
	}
	return err
}

// awaitGone gives finalizers most of the call's time. That counts from the first request to delete, so
// that what is stuck holds up no later sweep.
func (b *backend) awaitGone(ctx context.Context, at cluster.Address) error {
	began, patience := time.Now(), usualPatience
	if deadline, bounded := ctx.Deadline(); bounded {
		patience = time.Until(deadline) * 3 / 4
	}
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, longestPause) {
		o, err := b.client.Get(ctx, at)
		if err != nil {
			return unlessAbsent(err)
		}
		if time.Since(began) > patience || o.DeletionTimestamp != nil && time.Since(o.DeletionTimestamp.Add(-b.client.Lead())) > patience {
			return sdk.Retry(fmt.Errorf("it is being deleted, but %s", b.obstacle(ctx, o)), 0)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}

// obstacle says what keeps an object from going.
func (b *backend) obstacle(ctx context.Context, o cluster.Object) string {
	var whole struct {
		Status struct{ Conditions []metav1.Condition }
	}
	var reasons []string
	if o.Type == cluster.Namespaces && b.client.Read(ctx, o.Address(), &whole) == nil {
		for _, condition := range whole.Status.Conditions {
			if condition.Status == metav1.ConditionTrue {
				reasons = append(reasons, condition.Message)
			}
		}
	}
	switch {
	case len(reasons) > 0:
		return "the cluster says: " + strings.Join(reasons, "; ")
	case slices.Equal(o.Finalizers, []string{metav1.FinalizerDeleteDependents}):
		return "what it owns, such as its pods, has not gone yet"
	case len(o.Finalizers) > 0:
		return "waits for the finalizer " + strings.Join(o.Finalizers, " and ")
	case o.Type == cluster.Pods:
		return "its node has not confirmed that it has stopped"
	}
	return "the cluster has not finished"
}

// SetDeadline moves an anchor's, or frees any other object from its anchor.
func (b *backend) SetDeadline(ctx context.Context, req sdk.DeadlineRequest) (time.Time, error) {
	at, err := b.locate(ctx, req.Ref)
	switch isAnchor := req.Ref.Kind == sdk.Anchor; {
	case err != nil:
		return time.Time{}, err
	case isAnchor == req.Deadline.IsZero():
		return time.Time{}, fmt.Errorf("an anchor needs a deadline, and nothing else can have one: %s", at)
	case !isAnchor:
		return time.Time{}, anchor.Free(ctx, b.client, at)
	}
	deadline, err := anchor.Move(ctx, b.client, at, req.Deadline)
	if err != nil {
		return deadline, err
	}
	// For what got the label without the capture's seeing it.
	return deadline, anchor.FreeMatching(ctx, b.client, at, sdk.LabelKeep)
}
