package capture

import (
	"cmp"
	"fmt"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reaper/reaper/plugins/kubernetes/internal/cluster"
	"github.com/reaper/reaper/plugins/kubernetes/internal/stamp"
)

// update is for a PUT or a patch, which may or may not create. It reads the object first, and then
// makes the request hold only if that reading still does.
func (w *write) update() (response *http.Response, err error) {
	before, err := w.read()
	if cluster.Refused(err, http.StatusForbidden) || cluster.Refused(err, http.StatusNotFound) {
		return w.pass() // Only the answer can tell whether it was a create.
	}
	for try := 1; err == nil; try++ {
		if before.UID == "" {
			response, err = w.create(true)
		} else {
			response, err = w.change(before)
		}
		if err != nil || w.document == nil || try == mostTries || !mayBeGuard(response.StatusCode) {
			return response, err
		}
		now, readErr := w.read()
		if readErr != nil || now.UID == before.UID && guardVersion(before) == guardVersion(now) {
			return response, nil
		}
		before = now
	}
	return nil, fmt.Errorf("cannot tell whether %s exists: %w", w.at, err)
}

// read returns the zero Object if there is none.
func (w *write) read() (cluster.Object, error) {
	o, err := w.client.Get(w.ctx, w.at)
	if cluster.IsAbsent(err) {
		return cluster.Object{}, nil
	}
	return o, err
}

func mayBeGuard(status int) bool {
	return status == http.StatusConflict || status == http.StatusUnprocessableEntity
}

// guardVersion is set for an object with an anchor, which must not get it back just after it was freed.
func guardVersion(o cluster.Object) string {
	if len(cluster.Anchors(o.ObjectMeta)) == 0 {
		return ""
	}
	return o.ResourceVersion
}

// change leaves an object with the stamp that it had, whoever's that is, or with none.
func (w *write) change(before cluster.Object) (_ *http.Response, err error) {
	if err := w.use(before); err != nil {
		return nil, err
	}
	body := w.body
	if w.document != nil {
		sent, _ := w.document.Metadata()
		m := *sent.DeepCopy()
		// A write to a stranger's object goes as it came, since the server may copy it into an annotation.
		if stamp.Carry(before.ObjectMeta, &m); stamp.IsSealed(m) || !cluster.SameMarks(sent, m) {
			m.UID, m.ResourceVersion = cmp.Or(m.UID, before.UID), cmp.Or(m.ResourceVersion, guardVersion(before))
			if body, err = w.document.With(m); err != nil {
				return nil, err
			}
		}
	}
	response, after, err := w.send(body)
	if err != nil {
		return nil, err
	}
	if w.record(response, after); after.UID == before.UID && !w.dryRun {
		w.mend(before, after)
	}
	return response, nil
}

// mend is for what a patch has done to the stamp, which cannot be known before it is applied.
func (w *write) mend(before, after cluster.Object) {
	restore := func(m *metav1.ObjectMeta) {
		from := before.ObjectMeta
		if len(cluster.Anchors(*m)) == 0 { // It may have been freed on purpose.
			from.OwnerReferences = nil
		}
		stamp.Carry(from, m)
	}
	wanted := after.DeepCopy()
	if restore(wanted); cluster.SameMarks(after.ObjectMeta, *wanted) {
		return
	}
	if err := w.client.Amend(w.ctx, after.Address(), restore); err != nil && !cluster.IsAbsent(err) {
		w.logger.Warn(fmt.Sprintf("cannot put reaper's labels and anchor right on %s: %v", w.at, err))
	}
}
