//go:build linux

package kubernetes

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/reaper/reaper/internal/test/rig"
)

func TestANamesakeAndACopyStay(t *testing.T) {
	l := parallel(t)
	r := l.start()
	r.sh(`kubectl create configmap replaced; kubectl create configmap original`)
	l.stranger(http.MethodDelete, "configmaps/replaced", "")
	l.stranger(http.MethodPost, "configmaps", configMap("replaced", ""))
	labels, err := json.Marshal(l.get("configmaps/original").Metadata.Labels)
	rig.Check(t, err)
	l.stranger(http.MethodPost, "configmaps", "metadata: {name: copy, labels: "+string(labels)+"}")
	l.stranger(http.MethodPost, "secrets", "metadata: {name: original, labels: "+string(labels)+"}")
	// A copy that the run itself makes is its own, as is what a user labels.
	r.sh(`kubectl get configmap original -o yaml | sed 's/name: original/name: own-copy/' | kubectl create --validate=false -f -`)
	l.stranger(http.MethodPost, "secrets", "metadata: {name: labelled, labels: {reaper.run: '"+r.id+"'}}")

	r.kill()
	l.wantGone("configmaps/original", "configmaps/own-copy", "secrets/labelled")
	l.wantIntact("configmaps/replaced", "configmaps/copy", "secrets/original")
}

func TestOfManyObjectsNoneIsMissedForLackOfItsLabel(t *testing.T) {
	l := parallel(t)
	r := l.start()
	r.client().makeAll(l.path("configmaps"), "ours", 50)
	for i := range 12 {
		l.stranger(http.MethodPut, fmt.Sprint("configmaps/ours-", i), configMap(fmt.Sprint("ours-", i), ""))
	}
	l.stranger(http.MethodDelete, "configmaps/ours-0", "")
	l.stranger(http.MethodPost, "configmaps", configMap("ours-0", ""))
	r.kill()
	if l.wantIntact("configmaps/ours-0", "configmaps/kube-root-ca.crt"); len(l.get("configmaps").Items) != 2 {
		t.Errorf("these are left: %+v", l.get("configmaps").Items)
	}
}

const claimSpec = "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}"

func TestPodsAndClaimsGoWithTheirWorkloads(t *testing.T) {
	l := parallel(t)
	l.stranger(http.MethodPost, "persistentvolumeclaims", "{metadata: {name: data-db-0}, "+claimSpec+"}")
	r := l.unwatched().start()
	r.sh(`kubectl create job job --image none; kubectl create deployment web --image none --replicas 2`)
	r.apply("create", `---
{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {replicas: 2, podManagementPolicy: Parallel, selector: {matchLabels: {app: db}},
  template: {metadata: {labels: {app: db}}, spec: {containers: [{name: c, image: none}], volumes: [{name: v, persistentVolumeClaim: {claimName: own}}]}},
  volumeClaimTemplates: [{metadata: {name: data}, `+claimSpec+`}]}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: own}, `+claimSpec+`}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: shared}, `+claimSpec+`}`)
	l.stranger(http.MethodPost, "pods", `{metadata: {name: theirs}, spec: {containers: [{name: c, image: none}], volumes: [{name: v, persistentVolumeClaim: {claimName: shared}}]}}`)
	rig.Eventually(t, "the pods are made", func() bool { return len(l.get("pods").Items) == 6 })
	r.wrapper.Kill()

	fates := []string{
		"persistentvolumeclaims/$NS/own removed", "persistentvolumeclaims/$NS/data-db-1 removed",
		"persistentvolumeclaims/$NS/shared spared in-use workload pods/$NS/theirs uses it",
	}
	l.wantText(l.sweep(0, "--dry-run"), fates...)
	l.wantIntact("persistentvolumeclaims/own")
	l.wantText(l.sweep(0), fates...)
	if pods := l.get("pods").Items; len(pods) != 1 || len(l.get("replicasets").Items) > 0 {
		t.Errorf("the pods are %+v", pods)
	}
	l.wantGone("persistentvolumeclaims/own", "persistentvolumeclaims/data-db-1")
	l.wantIntact("pods/theirs", "persistentvolumeclaims/data-db-0", "persistentvolumeclaims/shared")
}

// The test plays the operator, since no pod can run.
func TestAFinalizerIsServedBeforeItsOperatorGoes(t *testing.T) {
	l := parallel(t)
	r := l.start()
	r.apply("create", widgetCRD)
	r.sh(`kubectl create deployment operator --image none; kubectl create configmap settings; kubectl create role operator --verb get --resource pods`)
	l.awaitWidgets()
	r.apply("create", widget("name: first, finalizers: [example.com/drain]"))
	r.wrapper.Kill()

	rig.Eventually(t, "the widget is being deleted", func() bool { return l.get("widgets/first").Metadata.DeletionTimestamp != "" })
	operator := []string{"deployments/operator", "configmaps/settings", "roles/operator", widgetDefinition}
	l.wantIntact(operator...)
	l.stranger(http.MethodPatch, "widgets/first", `{"metadata": {"finalizers": null}}`)
	l.AwaitNothingLeft()
	l.wantGone(operator...)
}

func TestWhatIsStuckIsIncompleteAndNamed(t *testing.T) {
	l := parallel(t)
	r := l.unwatched().start()
	r.sh(`kubectl create namespace $NS-own; kubectl create configmap free`)
	r.apply("create", `{apiVersion: v1, kind: ConfigMap, metadata: {name: stuck, finalizers: [example.com/never]}}`)
	// Something of another's that was already going holds the namespace.
	const inner = namespaces + "$NS-own/configmaps"
	l.stranger(http.MethodPost, inner, `metadata: {name: going, finalizers: [example.com/inner]}`)
	l.stranger(http.MethodDelete, inner+"/going", "")
	r.wrapper.Kill()

	l.wantText(l.sweep(1, "--call-timeout", "5s"), "incomplete", "configmaps/$NS/free removed", "configmaps/$NS/stuck failed  it is being deleted, but waits for the finalizer example.com/never")
	l.wantText(l.Reaper("why", r.id), "example.com/never")
	rig.Eventually(t, "the cluster has said what holds the namespace", func() bool {
		_, answer, _ := l.cluster.Send(http.MethodGet, l.path(namespaces+"$NS-own"), "")
		return strings.Contains(string(answer), "example.com/inner")
	})
	l.wantText(l.get("configmaps/stuck").Metadata.Finalizers[0], "example.com/never")
	l.stranger(http.MethodPatch, "configmaps/stuck", `{"metadata": {"finalizers": null}}`)
	l.wantText(l.sweep(1, "--call-timeout", "5s"), "namespaces/$NS-own failed", "example.com/inner")
	l.stranger(http.MethodPatch, inner+"/going", `{"metadata": {"finalizers": null}}`)
	// The cluster looks again in its own time, and a sweep no longer waits for what has been stuck for long.
	l.awaitGone(namespaces + "$NS-own")
	l.wantText(l.sweep(0), "reaped")
	l.AwaitNothingLeft()
}

func TestAStrangersObjectSparesItsNamespaceAndItsCRD(t *testing.T) {
	l := parallel(t)
	r := l.unwatched().start()
	r.apply("create", widgetCRD)
	r.sh(`kubectl create namespace $NS-own; kubectl create configmap ours --namespace $NS-own`)
	l.awaitWidgets()
	r.apply("create", widget("name: ours"))
	l.stranger(http.MethodPost, "widgets", widget("name: theirs"))
	l.stranger(http.MethodPost, namespaces+"$NS-own/secrets", "metadata: {name: theirs}")
	r.wrapper.Kill()

	l.wantText(l.sweep(0), "reaped",
		"namespaces/$NS-own spared in-use object secrets/$NS-own/theirs uses it",
		"/widgets.$NS.example.com spared in-use custom widgets.$NS.example.com/$NS/theirs uses it")
	l.wantGone("widgets/ours", namespaces+"$NS-own/configmaps/ours")
	l.wantIntact("widgets/theirs", widgetDefinition, namespaces+"$NS-own", namespaces+"$NS-own/secrets/theirs")
}

func TestANamespaceThatAnotherRunWorksInGoesWithTheLast(t *testing.T) {
	l := parallel(t)
	first, second := l.start(), l.start()
	first.sh(`kubectl create namespace $NS-own`)
	second.sh(`kubectl create service clusterip web --tcp 80 --namespace $NS-own`)
	first.kill()
	l.wantIntact(namespaces+"$NS-own", namespaces+"$NS-own/services/web")
	second.kill()
	l.wantGone(namespaces + "$NS-own")
}
