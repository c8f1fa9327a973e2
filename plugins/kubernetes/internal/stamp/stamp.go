// Package stamp puts a run's labels on an object, and tells them from a copy.
package stamp

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/reaper/reaper/plugins/kubernetes/internal/cluster"
	"github.com/reaper/reaper/sdk"
)

// sealLabel says which object the stamp was put on. It is a label, so that whatever copies labels takes it along.
const sealLabel = "reaper.object"

const terminating sdk.State = "terminating"

var keys = []string{sdk.LabelRun, sdk.LabelHost, sdk.LabelDeadline, sealLabel}

func seal(a cluster.Address) string { return fmt.Sprintf("%.12x", sha256.Sum256([]byte(a.String()))) }

// IsSealed tells a stamp from labels that a user has put on.
func IsSealed(m metav1.ObjectMeta) bool { return m.Labels[sealLabel] != "" }

// Put stamps an object that is about to be made at an address, which has no name if the server is to choose one.
func Put(m *metav1.ObjectMeta, at cluster.Address, labels sdk.Labels) {
	for key, value := range labels {
		if len(validation.IsValidLabelValue(value)) > 0 { // A host's name may begin or end with a dash.
			value = "x" + value + "x"
		}
		metav1.SetMetaDataLabel(m, key, value)
	}
	if at.Name == "" {
		at.Name = m.GenerateName + "*"
	}
	metav1.SetMetaDataLabel(m, sealLabel, seal(at))
}

// Strip takes off a stamp, and any anchor. Labels that a user has put on have no seal, and stay.
func Strip(m *metav1.ObjectMeta) {
	if m.OwnerReferences = cluster.Owners(*m); IsSealed(*m) {
		maps.DeleteFunc(m.Labels, func(key, _ string) bool { return slices.Contains(keys, key) })
	}
}

// Carry gives an object's next version the stamp that it has now, and no other. It keeps its anchor
// unless it is to be kept, or has a real owner, which an object with two would outlive.
func Carry(from metav1.ObjectMeta, to *metav1.ObjectMeta) {
	Strip(to)
	for _, key := range keys {
		if value, has := from.Labels[key]; has && IsSealed(from) {
			metav1.SetMetaDataLabel(to, key, value)
		}
	}
	if MayAnchor(*to) {
		to.OwnerReferences = cluster.Anchors(from)
	}
}

// MayAnchor reports whether an anchor may own an object.
func MayAnchor(m metav1.ObjectMeta) bool {
	return len(cluster.Owners(m)) == 0 && !sdk.Labels(m.Labels).KeepAlive()
}

// Labels returns an object's labels, without a stamp that was made for another object.
func Labels(o cluster.Object) sdk.Labels {
	generated := o.Address()
	generated.Name = o.GenerateName + "*"
	if found := o.Labels[sealLabel]; found == "" || found == seal(o.Address()) || found == seal(generated) {
		return o.Labels
	}
	stripped := metav1.ObjectMeta{Labels: maps.Clone(o.Labels)}
	Strip(&stripped)
	return stripped.Labels
}

// Resource is an object as the host sees it.
func Resource(o cluster.Object) sdk.Resource {
	r := sdk.Resource{Ref: o.Address().Ref(), Labels: Labels(o), Created: o.CreationTimestamp.Time}
	if o.DeletionTimestamp != nil {
		r.State = terminating
	}
	return r
}
