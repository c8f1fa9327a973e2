package cluster

import (
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// IsAnchor tells an anchor from an object's real owners.
func IsAnchor(owner metav1.OwnerReference) bool {
	return owner.Kind == "Job" && strings.HasPrefix(owner.Name, AnchorPrefix)
}

// Owners returns an object's owners, without anchors.
func Owners(m metav1.ObjectMeta) []metav1.OwnerReference {
	return slices.DeleteFunc(slices.Clone(m.OwnerReferences), IsAnchor)
}

// Anchors returns the rest.
func Anchors(m metav1.ObjectMeta) []metav1.OwnerReference {
	return slices.DeleteFunc(slices.Clone(m.OwnerReferences), func(owner metav1.OwnerReference) bool { return !IsAnchor(owner) })
}

// SameMarks reports whether two objects have the same labels and owners.
func SameMarks(a, b metav1.ObjectMeta) bool {
	return maps.Equal(a.Labels, b.Labels) && slices.EqualFunc(a.OwnerReferences, b.OwnerReferences, func(a, b metav1.OwnerReference) bool { return a.UID == b.UID })
}

// furniture is what a cluster puts in every namespace.
var furniture = []string{
	"serviceaccounts/default", "configmaps/kube-root-ca.crt", "configmaps/istio-ca-root-cert", "configmaps/openshift-service-ca.crt",
}

// controlPlane has the field managers of the cluster's own programs.
var controlPlane = []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "k3s"}

// IsClustersOwn reports whether only the cluster's own programs have had a hand in an object.
func (o Object) IsClustersOwn() bool {
	writers := slices.DeleteFunc(slices.Clone(o.ManagedFields), func(f metav1.ManagedFieldsEntry) bool { return f.Subresource == "status" })
	return slices.Contains(furniture, o.Type.String()+"/"+o.Name) || len(writers) > 0 && !slices.ContainsFunc(writers, func(f metav1.ManagedFieldsEntry) bool {
		return !slices.Contains(controlPlane, f.Manager) && !strings.HasPrefix(f.Manager, "api-priority-and-fairness-config-")
	})
}
