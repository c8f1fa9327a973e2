package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reaper/reaper/sdk"
)

const metadataFormat = JSON + ";as=PartialObjectMetadata;g=meta.k8s.io;v=v1," + JSON

// on makes a call about one object.
func (c *Client) on(ctx context.Context, a Address, call call, answer any) error {
	if !IsName(a.Name) || a.Namespaced != IsName(a.Namespace) {
		return absence(a.String())
	}
	call.path = a.path()
	_, err := c.do(ctx, call, answer)
	switch r, _ := errors.AsType[refusal](err); {
	case r.code != http.StatusNotFound:
		return err
	case r.about != "":
		return absence(a.String())
	}
	return c.unserved(a.Type)
}

// unserved is for a 404 that is about a type. Only a new catalog can tell what became of its objects.
func (c *Client) unserved(t Type) error {
	c.catalog.Store(nil)
	return sdk.Retry(refusal{code: http.StatusNotFound, message: fmt.Sprintf("the cluster does not serve %s in version %s", t, t.Version)}, 0)
}

// Get returns an object's metadata.
func (c *Client) Get(ctx context.Context, a Address) (Object, error) {
	o := Object{Type: a.Type}
	err := c.on(ctx, a, call{method: http.MethodGet, header: http.Header{"Accept": {metadataFormat}}}, &o)
	if err == nil && !a.Means(o) {
		return Object{}, absence(a.String())
	}
	return o, err
}

// Read decodes a whole object.
func (c *Client) Read(ctx context.Context, a Address, into any) error {
	var whole json.RawMessage
	if err := c.on(ctx, a, call{method: http.MethodGet}, &whole); err != nil {
		return err
	}
	if o := (Object{Type: a.Type}); json.Unmarshal(whole, &o) == nil && !a.Means(o) {
		return absence(a.String())
	}
	return json.Unmarshal(whole, into)
}

// Create makes an object in a namespace.
func (c *Client) Create(ctx context.Context, t Type, namespace string, body any) (Object, error) {
	o := Object{Type: t}
	_, err := c.do(ctx, call{method: http.MethodPost, path: Address{Type: t, Namespace: namespace}.path(), body: body}, &o)
	return o, err
}

// Patch sends a JSON merge patch.
func (c *Client) Patch(ctx context.Context, a Address, patch any) error {
	return c.on(ctx, a, call{method: http.MethodPatch, header: http.Header{"Content-Type": {"application/merge-patch+json"}}, body: patch}, nil)
}

// Amend gives an object the labels and owners that change leaves in its metadata. It tries again if
// the object changes meanwhile.
func (c *Client) Amend(ctx context.Context, a Address, change func(*metav1.ObjectMeta)) (err error) {
	for range 8 {
		var o Object
		if o, err = c.Get(ctx, a); err != nil {
			return err
		}
		wanted := o.DeepCopy()
		if change(wanted); SameMarks(o.ObjectMeta, *wanted) {
			return nil
		}
		labels := map[string]*string{}
		for key := range o.Labels {
			labels[key] = nil
		}
		for key, value := range wanted.Labels {
			labels[key] = &value
		}
		err = c.Patch(ctx, a, map[string]any{"metadata": map[string]any{
			"resourceVersion": o.ResourceVersion, "labels": labels, "ownerReferences": wanted.OwnerReferences,
		}})
		if !Refused(err, http.StatusConflict) {
			return err
		}
	}
	return sdk.Retry(err, 0)
}

// Delete asks for the object with the address's UID to go, and reports whether it has gone at once.
func (c *Client) Delete(ctx context.Context, a Address, policy metav1.DeletionPropagation) (gone bool, err error) {
	var answer struct{ Kind string }
	options := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &a.UID}, PropagationPolicy: &policy}
	err = c.on(ctx, a, call{method: http.MethodDelete, body: options}, &answer)
	if Refused(err, http.StatusConflict) { // Either the name is another's now, or its deletion is under way.
		var o Object
		if o, err = c.Get(ctx, a); err == nil && o.DeletionTimestamp == nil {
			err = sdk.Retry(fmt.Errorf("%s changed as it was being deleted", a), 0)
		}
	}
	return answer.Kind == "Status", err
}

// Root follows an object's owners to the one that has none. The error is an absence if one has gone,
// so that the cluster is about to take the object too.
func (c *Client) Root(ctx context.Context, catalog *Catalog, o Object) (_ Object, err error) {
	for range 8 { // Owners can form a ring.
		owners := Owners(o.ObjectMeta)
		if len(owners) != 1 {
			break
		}
		group := owners[0].APIVersion[:max(0, strings.IndexByte(owners[0].APIVersion, '/'))]
		e, _ := catalog.find(func(e entry) bool { return e.Group == group && e.kind == owners[0].Kind })
		if !e.ownable {
			break
		}
		owner := Address{Type: e.Type, Name: owners[0].Name, UID: owners[0].UID}
		if e.Namespaced {
			if owner.Namespace = o.Namespace; !o.Type.Namespaced { // The cluster honours no such reference.
				break
			}
		}
		if o, err = c.Get(ctx, owner); err != nil {
			return o, err
		}
	}
	return o, nil
}
