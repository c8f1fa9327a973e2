package stamp

import (
	"maps"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reaper/reaper/plugins/kubernetes/internal/cluster"
	"github.com/reaper/reaper/sdk"
)

var anchors = []metav1.OwnerReference{{Kind: "Job", Name: cluster.AnchorPrefix + "r1"}}

func stamped(run string, m metav1.ObjectMeta) metav1.ObjectMeta {
	Put(&m, cluster.Address{Type: cluster.Pods, Namespace: "shop", Name: m.Name}, sdk.Labels{sdk.LabelRun: run})
	return m
}

func TestAStampCountsOnlyOnTheObjectThatItWasPutOn(t *testing.T) {
	named, generated := stamped("r1", metav1.ObjectMeta{Name: "web"}).Labels, stamped("r1", metav1.ObjectMeta{GenerateName: "web-"}).Labels
	for _, c := range []struct {
		what string
		t    cluster.Type
		m    metav1.ObjectMeta
		run  string
	}{
		{"the object", cluster.Pods, metav1.ObjectMeta{Namespace: "shop", Name: "web", Labels: named}, "r1"},
		{"one that the server named", cluster.Pods, metav1.ObjectMeta{Namespace: "shop", Name: "web-x7", GenerateName: "web-", Labels: generated}, "r1"},
		{"one that its user labelled", cluster.Pods, metav1.ObjectMeta{Namespace: "shop", Name: "db", Labels: map[string]string{sdk.LabelRun: "r1"}}, "r1"},
		{"a copy by another name", cluster.Pods, metav1.ObjectMeta{Namespace: "shop", Name: "db", Labels: named}, ""},
		{"a copy in another namespace", cluster.Pods, metav1.ObjectMeta{Namespace: "other", Name: "web", Labels: named}, ""},
		{"a copy of another type", cluster.Claims, metav1.ObjectMeta{Namespace: "shop", Name: "web", Labels: named}, ""},
	} {
		if got := Labels(cluster.Object{Type: c.t, ObjectMeta: c.m})[sdk.LabelRun]; got != c.run {
			t.Errorf("%s is run %q's, want %q", c.what, got, c.run)
		}
	}
}

func TestAChangeKeepsTheStampThatWasThereAndNoOther(t *testing.T) {
	ours := stamped("r1", metav1.ObjectMeta{Name: "web", OwnerReferences: anchors})
	for what, next := range map[string]metav1.ObjectMeta{"no stamp": {}, "another run's": stamped("r2", metav1.ObjectMeta{Name: "web"})} {
		if Carry(ours, &next); !maps.Equal(next.Labels, ours.Labels) || len(cluster.Anchors(next)) != 1 {
			t.Errorf("a version with %s became %+v", what, next)
		}
	}
	pasted := *ours.DeepCopy()
	if Carry(metav1.ObjectMeta{Name: "web"}, &pasted); len(pasted.Labels)+len(pasted.OwnerReferences) > 0 {
		t.Errorf("a stranger's object became %+v", pasted)
	}
}

func TestWhatIsKeptOrHasARealOwnerLeavesItsAnchor(t *testing.T) {
	for _, next := range []metav1.ObjectMeta{
		{Labels: map[string]string{sdk.LabelKeep: ""}},
		{OwnerReferences: []metav1.OwnerReference{{Kind: "Job", Name: "migrate"}, anchors[0]}},
	} {
		owners := len(cluster.Owners(next))
		if Carry(stamped("r1", metav1.ObjectMeta{Name: "web", OwnerReferences: anchors}), &next); len(next.OwnerReferences) != owners {
			t.Errorf("its owners are %+v", next.OwnerReferences)
		}
	}
}
