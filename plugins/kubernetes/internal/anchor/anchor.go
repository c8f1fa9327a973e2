// Package anchor makes the cluster itself delete a run's objects, with nothing installed in it.
//
// An anchor is a Job that needs no completions, and so is finished at once and starts no pod. The
// cluster deletes it when its time to live is up, and with it each object that names it as its owner.
package anchor

import (
	"context"
	"errors"
	"math"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reaper/reaper/plugins/kubernetes/internal/cluster"
	"github.com/reaper/reaper/plugins/kubernetes/internal/stamp"
	"github.com/reaper/reaper/sdk"
)

const (
	// Label is on every anchor, so that a selector can leave them out.
	Label = "reaper.anchor"
	// Margin is how long after its deadline an anchor fires. It takes everything at once, so a reaper
	// that still lives gets the first turn.
	Margin = 10 * time.Second
)

// job is the part of a Job that says when it goes.
type job struct {
	Metadata metav1.ObjectMeta
	Spec     struct{ TTLSecondsAfterFinished *int64 }
	Status   struct{ CompletionTime *metav1.Time }
}

// start is when its time to live began, by this machine's clock. If it has yet to, the guess is early.
func (j job) start(c *cluster.Client) time.Time {
	if j.Status.CompletionTime != nil {
		return j.Status.CompletionTime.Add(-c.Lead())
	}
	return j.Metadata.CreationTimestamp.Add(-c.Lead())
}

func secondsToLive(start, deadline time.Time) int64 {
	return min(max(0, int64(deadline.Add(Margin).Sub(start)/time.Second)), math.MaxInt32)
}

// Ensure returns a run's anchor in a namespace, and makes it if there is none. It always looks, since
// an object whose owner has gone is deleted at once.
func Ensure(ctx context.Context, c *cluster.Client, namespace string, labels sdk.Labels, deadline time.Time) (o cluster.Object, made bool, err error) {
	at := cluster.Address{Type: cluster.Jobs, Namespace: namespace, Name: cluster.AnchorPrefix + labels[sdk.LabelRun]}
	if o, err = c.Get(ctx, at); cluster.IsAbsent(err) {
		o, err = c.Create(ctx, at.Type, namespace, manifest(at, labels, deadline))
		if made = err == nil; cluster.Refused(err, http.StatusConflict) {
			o, err = c.Get(ctx, at)
		}
	}
	if err == nil && o.DeletionTimestamp != nil {
		err = errors.New("its anchor is being deleted")
	}
	return o, made, err
}

func manifest(at cluster.Address, labels sdk.Labels, deadline time.Time) any {
	type object = map[string]any
	m := metav1.ObjectMeta{Name: at.Name, Labels: map[string]string{Label: "true"}}
	stamp.Put(&m, at, labels)
	return object{"apiVersion": "batch/v1", "kind": "Job", "metadata": m, "spec": object{
		"completions": 0, "parallelism": 0, "ttlSecondsAfterFinished": secondsToLive(time.Now(), deadline),
		"template": object{"spec": object{"restartPolicy": "Never", "containers": []object{{"name": "none", "image": "never-started"}}}},
	}}
}

// Owner is the reference by which an anchor takes an object with it. Across namespaces it would do so at once.
func Owner(anchor cluster.Object) metav1.OwnerReference {
	return metav1.OwnerReference{APIVersion: "batch/v1", Kind: "Job", Name: anchor.Name, UID: anchor.UID}
}

// Deadline returns an anchor's, or zero if it has none.
func Deadline(ctx context.Context, c *cluster.Client, at cluster.Address) (time.Time, error) {
	var j job
	if err := c.Read(ctx, at, &j); err != nil || j.Spec.TTLSecondsAfterFinished == nil {
		return time.Time{}, err
	}
	return j.start(c).Add(time.Duration(*j.Spec.TTLSecondsAfterFinished)*time.Second - Margin), nil
}

// Move gives an anchor a new deadline, and returns the one that it reads back.
func Move(ctx context.Context, c *cluster.Client, at cluster.Address, deadline time.Time) (time.Time, error) {
	var j job
	if err := c.Read(ctx, at, &j); err != nil {
		return time.Time{}, err
	}
	err := c.Patch(ctx, at, map[string]any{
		"metadata": map[string]any{"uid": j.Metadata.UID}, "spec": map[string]int64{"ttlSecondsAfterFinished": secondsToLive(j.start(c), deadline)},
	})
	if err != nil {
		return time.Time{}, err
	}
	return Deadline(ctx, c, at)
}

// Free takes an object off any anchor.
func Free(ctx context.Context, c *cluster.Client, at cluster.Address) error {
	return c.Amend(ctx, at, func(m *metav1.ObjectMeta) { m.OwnerReferences = cluster.Owners(*m) })
}

// FreeMatching frees what hangs on one anchor, and has the labels of a selector.
func FreeMatching(ctx context.Context, c *cluster.Client, anchor cluster.Address, selector string) error {
	catalog, err := c.Discover(ctx)
	if err != nil {
		return err
	}
	var freeing errgroup.Group
	types := catalog.Types(func(t cluster.Type) bool { return t.Namespaced })
	err = c.Each(ctx, cluster.Query{Types: types, Namespace: anchor.Namespace, Selector: selector, Permitted: true}, func(o cluster.Object) {
		for _, owner := range cluster.Anchors(o.ObjectMeta) {
			if owner.Name == anchor.Name {
				freeing.Go(func() error {
					if err := Free(ctx, c, o.Address()); !cluster.IsAbsent(err) {
						return err
					}
					return nil
				})
			}
		}
	})
	return errors.Join(err, freeing.Wait())
}
