package cluster

import (
	"slices"
	"strings"

	"github.com/reaper/reaper/sdk"
)

// Type is a resource of the API, in the version that the server prefers.
type Type struct {
	Group, Version, Resource string
	Namespaced               bool
}

// The types that have rules of their own.
var (
	Namespaces   = Type{"", "v1", "namespaces", false}
	Pods         = Type{"", "v1", "pods", true}
	Claims       = Type{"", "v1", "persistentvolumeclaims", true}
	Volumes      = Type{"", "v1", "persistentvolumes", false}
	Jobs         = Type{"batch", "v1", "jobs", true}
	StatefulSets = Type{"apps", "v1", "statefulsets", true}
	Definitions  = Type{"apiextensions.k8s.io", "v1", "customresourcedefinitions", false}
)

// String is the type as kubectl spells it in full: deployments.apps.
func (t Type) String() string { return strings.TrimSuffix(t.Resource+"."+t.Group, ".") }

// The kinds that the sdk has no name for.
const (
	Webhook    sdk.Kind = "webhook"
	Custom     sdk.Kind = "custom"
	Workload   sdk.Kind = "workload"
	Plain      sdk.Kind = "object"
	RBAC       sdk.Kind = "rbac"
	Definition sdk.Kind = "crd"
	Namespace  sdk.Kind = "namespace"
)

// Kinds are in removal order. A webhook whose server has gone would refuse the other deletes. An
// operator, with its settings and rights, has to outlive the objects whose finalizers it serves.
func Kinds() []sdk.Kind {
	return []sdk.Kind{Webhook, Custom, Workload, Plain, sdk.Volume, RBAC, Definition, sdk.Anchor, Namespace}
}

// groupKinds has the groups that are built into Kubernetes. It is fixed, so that a name has one kind
// whether or not its type is installed yet.
var groupKinds = map[string]sdk.Kind{
	"admissionregistration.k8s.io": Webhook,
	"apiregistration.k8s.io":       Webhook,
	"apps":                         Workload,
	"batch":                        Workload,
	"rbac.authorization.k8s.io":    RBAC,
	"apiextensions.k8s.io":         Definition,
	"":                             Plain,
	"autoscaling":                  Plain,
	"certificates.k8s.io":          Plain,
	"coordination.k8s.io":          Plain,
	"discovery.k8s.io":             Plain,
	"flowcontrol.apiserver.k8s.io": Plain,
	"networking.k8s.io":            Plain,
	"node.k8s.io":                  Plain,
	"policy":                       Plain,
	"resource.k8s.io":              Plain,
	"scheduling.k8s.io":            Plain,
	"storage.k8s.io":               Plain,
}

var typeKinds = map[string]sdk.Kind{
	"pods": Workload, "replicationcontrollers": Workload, "serviceaccounts": RBAC, "namespaces": Namespace,
	"persistentvolumeclaims": sdk.Volume, "persistentvolumes": sdk.Volume,
	"storageclasses.storage.k8s.io": sdk.Volume, "csidrivers.storage.k8s.io": sdk.Volume,
}

// Kind is that of the type's objects, anchors aside.
func (t Type) Kind() sdk.Kind {
	if kind, special := typeKinds[t.String()]; special {
		return kind
	}
	if kind, builtIn := groupKinds[t.Group]; builtIn {
		return kind
	}
	return Custom
}

// isFleeting is true of groups that keep nothing for long: events expire, and metrics are not stored.
func isFleeting(t Type) bool {
	return t.String() == "events" || slices.Contains([]string{"events.k8s.io", "metrics.k8s.io", "custom.metrics.k8s.io", "external.metrics.k8s.io"}, t.Group)
}
