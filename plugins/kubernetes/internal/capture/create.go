package capture

import (
	"cmp"
	"fmt"
	"net/http"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reaper/reaper/plugins/kubernetes/internal/anchor"
	"github.com/reaper/reaper/plugins/kubernetes/internal/cluster"
	"github.com/reaper/reaper/plugins/kubernetes/internal/stamp"
	"github.com/reaper/reaper/sdk"
)

// noVersion is a resource version that no object has. With it, an apply or a PUT can create but not change.
const noVersion = "1"

// create stamps an object that does not exist. guarded is for a request that would change one if it did.
func (w *write) create(guarded bool) (*http.Response, error) {
	if w.document == nil || w.dryRun {
		return w.pass()
	}
	m, _ := w.document.Metadata()
	at, labels := w.at, w.request.Load().Labels
	at.Name = cmp.Or(at.Name, m.Name)
	if err := w.tell(w.ctx, sdk.WillCreate, sdk.Resource{Ref: at.Ref()}); err != nil {
		return nil, err
	}
	if err := w.useNamespace(); err != nil {
		return nil, err
	}
	lasts, err := w.changesLastingRelease(m)
	if err != nil {
		return nil, err
	}
	stamp.Strip(&m)
	run := m.Labels[sdk.LabelRun]
	isOurs := !lasts && !sdk.Labels(m.Labels).KeepAlive() && (run == "" || run == labels[sdk.LabelRun])
	var unanchored error
	if isOurs {
		w.inheritLabels(&m)
		stamp.Put(&m, at, labels)
		unanchored = w.anchor(&m)
	}
	if guarded {
		m.ResourceVersion = cmp.Or(m.ResourceVersion, noVersion)
	}
	body, err := w.document.With(m)
	if err != nil {
		return nil, err
	}
	response, made, err := w.send(body)
	if err != nil || !isOurs {
		return response, err
	}
	if w.record(response, made); unanchored != nil && response.StatusCode == http.StatusCreated {
		if _, warned := w.warned.LoadOrStore(at.Namespace, true); !warned {
			w.logger.Warn(fmt.Sprintf("if this machine is lost, the cluster will not remove the run's objects in namespace %q: %v", at.Namespace, unanchored))
		}
	}
	return response, nil
}

// pass sends a request as it came.
func (w *write) pass() (*http.Response, error) {
	response, made, err := w.send(w.body)
	if err == nil {
		w.record(response, made)
	}
	return response, err
}

// useNamespace keeps another run from removing the namespace as the object lands in it.
func (w *write) useNamespace() error {
	if _, told := w.used.Load(w.at.Namespace); told || !w.at.Namespaced {
		return nil
	}
	namespace, err := w.client.Get(w.ctx, cluster.Address{Type: cluster.Namespaces, Name: w.at.Namespace})
	if err != nil {
		return nil // The create will say what is wrong, if anything is.
	}
	if err = w.use(namespace); err == nil {
		w.used.Store(w.at.Namespace, true)
	}
	return err
}

// inheritLabels does what the server does for a Job or a ReplicationController with no labels, and
// would not do for one with a stamp.
func (w *write) inheritLabels(m *metav1.ObjectMeta) {
	templateFields := map[string]int{cluster.Jobs.String(): 6, "replicationcontrollers": 3}
	field, inherits := templateFields[w.at.Type.String()]
	if !inherits || len(m.Labels) > 0 {
		return
	}
	if m.Labels = w.document.TemplateLabels(field); w.at.Group == cluster.Jobs.Group && m.Name != "" {
		metav1.SetMetaDataLabel(m, "job-name", m.Name)
		metav1.SetMetaDataLabel(m, "batch.kubernetes.io/job-name", m.Name)
	}
}

// anchor gives an object the run's lifetime, if the run has one. An older host would never renew it.
func (w *write) anchor(m *metav1.ObjectMeta) error {
	request := w.request.Load()
	deadline := request.Deadline
	if leased := time.Now().Add(request.Lease); request.Lease > 0 && (deadline.IsZero() || leased.Before(deadline)) {
		deadline = leased
	}
	if deadline.IsZero() || request.Host == nil || !w.at.Namespaced || !stamp.MayAnchor(*m) {
		return nil
	}
	job, made, err := anchor.Ensure(w.ctx, w.client, w.at.Namespace, request.Labels, deadline)
	if made {
		err = w.tell(w.ctx, sdk.DidCreate, stamp.Resource(job))
	}
	if err == nil {
		m.OwnerReferences = []metav1.OwnerReference{anchor.Owner(job)}
	}
	return err
}
