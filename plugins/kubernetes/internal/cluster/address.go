package cluster

import (
	"net/url"
	"path"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reaper/reaper/sdk"
)

// AnchorPrefix begins the name of each Job that is an anchor.
const AnchorPrefix = "reaper-anchor-"

// Address says which object is meant. With no name, it is the objects of a type.
type Address struct {
	Type
	Namespace, Name string
	// UID, if it is set, rules out a namesake.
	UID types.UID
}

// Object is all that is known of most objects.
type Object struct {
	Type              Type `json:"-"`
	metav1.ObjectMeta `json:"metadata"`
}

// Address is that of this very object.
func (o Object) Address() Address { return Address{o.Type, o.Namespace, o.Name, o.UID} }

// String is the object's name in the ledger: deployments.apps/shop/web, or namespaces/shop.
func (a Address) String() string {
	if a.Namespaced {
		return a.Type.String() + "/" + a.Namespace + "/" + a.Name
	}
	return a.Type.String() + "/" + a.Name
}

// Kind is the object's.
func (a Address) Kind() sdk.Kind {
	if a.Type.String() == Jobs.String() && strings.HasPrefix(a.Name, AnchorPrefix) {
		return sdk.Anchor
	}
	return a.Type.Kind()
}

// Ref has an id that says where the object is, since the API finds nothing by its UID alone.
func (a Address) Ref() sdk.Ref {
	ref := sdk.Ref{Kind: a.Kind(), Name: a.String()}
	if a.UID != "" {
		ref.ID = ref.Name + "/" + string(a.UID)
	}
	return ref
}

// Means reports whether the address is that of an object.
func (a Address) Means(o Object) bool {
	return a.String() == o.Address().String() && (a.UID == "" || a.UID == o.UID)
}

func (a Address) path() string {
	root := path.Join("/apis", a.Group, a.Version)
	if a.Group == "" {
		root = path.Join("/api", a.Version)
	}
	if a.Namespace != "" {
		root += "/namespaces/" + url.PathEscape(a.Namespace)
	}
	return strings.TrimSuffix(root+"/"+a.Resource+"/"+url.PathEscape(a.Name), "/")
}

// IsName reports whether an object or a namespace could have a name. What it rules out would address
// something else: an empty name is the whole collection.
func IsName(name string) bool {
	return name != "" && name != "." && name != ".." && !strings.ContainsAny(name, "/%")
}

// typeOf returns what a name or an id begins with, as far as the text alone can tell.
func typeOf(name string) (t Type, rest []string, ok bool) {
	parts := strings.Split(name, "/")
	t.Resource, t.Group, _ = strings.Cut(parts[0], ".")
	return t, parts[1:], len(parts) > 1 && t.String() == parts[0] && !slices.ContainsFunc(parts, func(part string) bool { return !IsName(part) })
}

// at reads what follows the type in a name or an id.
func (t Type) at(parts []string) (a Address, ok bool) {
	if a.Type = t; t.Namespaced {
		a.Namespace, parts = parts[0], parts[1:]
	}
	if len(parts) == 0 || len(parts) > 2 {
		return a, false
	}
	if a.Name = parts[0]; len(parts) == 2 {
		a.UID = types.UID(parts[1])
	}
	return a, true
}
