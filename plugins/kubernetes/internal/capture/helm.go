package capture

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/reaper/reaper/plugins/kubernetes/internal/cluster"
	"github.com/reaper/reaper/sdk"
)

// release is one of Helm's.
type release struct{ namespace, name string }

// changesLastingRelease reports whether a create is only a part of an upgrade or a rollback of a release
// that is no run's. To take it back would leave that release with a false history, and objects missing.
// Helm stores each revision before it creates that revision's objects.
func (w *write) changesLastingRelease(m metav1.ObjectMeta) (bool, error) {
	stored := release{w.at.Namespace, m.Labels["name"]}
	if m.Labels["owner"] != "helm" || stored.name == "" || len(validation.IsValidLabelValue(stored.name)) > 0 {
		_, lasts := w.lasting.Load(release{m.Annotations["meta.helm.sh/release-namespace"], m.Annotations["meta.helm.sh/release-name"]})
		return lasts, nil
	}
	lasts := false
	revisions := cluster.Query{
		Types: []cluster.Type{w.at.Type}, Namespace: stored.namespace, Permitted: true,
		Selector: "owner=helm,status notin (uninstalled),name=" + stored.name + ",!" + sdk.LabelRun,
	}
	if err := w.client.Each(w.ctx, revisions, func(cluster.Object) { lasts = true }); err != nil {
		return false, fmt.Errorf("cannot tell whether the Helm release %s is new: %w", stored.name, err)
	}
	if !lasts {
		w.lasting.Delete(stored)
	} else if _, known := w.lasting.LoadOrStore(stored, true); !known {
		w.logger.Warn(fmt.Sprintf("the Helm release %s in namespace %s is not the run's, so what is added to it stays", stored.name, stored.namespace))
	}
	return lasts, nil
}
