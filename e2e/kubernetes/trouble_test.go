//go:build linux

package kubernetes

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/reaper/reaper/internal/test/kuberig"
	"github.com/reaper/reaper/internal/test/rig"
)

// deadWebhook refuses each delete of a ConfigMap in the lab's namespace, since its Service does not exist.
func deadWebhook(name string) string {
	return `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: ` + name + `},
  webhooks: [{name: dead.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {service: {namespace: $NS, name: absent}},
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}},
    rules: [{operations: [DELETE], apiGroups: [""], apiVersions: [v1], resources: [configmaps]}]}]}`
}

const webhooks = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/"

func TestADeadWebhookForgetsNothing(t *testing.T) {
	l := parallel(t)
	r := l.unwatched().start()
	r.sh(`kubectl create configmap ours`)
	r.apply("create", deadWebhook("$NS-ours"))
	l.stranger(http.MethodPost, webhooks, deadWebhook("$NS-theirs"))
	awaitDeleteGives := func(want int) {
		rig.Eventually(t, "admission has followed the webhooks", func() bool {
			status, _, _ := l.cluster.Send(http.MethodDelete, l.path("configmaps/ours?dryRun=All"), "")
			return status == want
		})
	}
	awaitDeleteGives(http.StatusInternalServerError)
	r.wrapper.Kill()

	l.wantText(l.sweep(1), "incomplete", "/$NS-ours removed", "configmaps/$NS/ours failed", "dead.example.com")
	l.wantIntact("configmaps/ours", webhooks+"$NS-theirs")
	l.stranger(http.MethodDelete, webhooks+"$NS-theirs", "")
	awaitDeleteGives(http.StatusOK)
	l.wantText(l.sweep(0), "reaped", "configmaps/$NS/ours removed")
	l.AwaitNothingLeft()
}

// It is not parallel: a group that does not answer holds up every run and namespace of the cluster.
func TestAGroupThatDoesNotAnswerForgetsNothing(t *testing.T) {
	l := newLab(t)
	l.stranger(http.MethodPost, definitions, widgetCRD)
	l.awaitWidgets()
	r := l.unwatched().start()
	r.apply("create", "---\n"+widget("name: listed")+"\n---\n"+configMap("ours", ""))
	l.stranger(http.MethodPost, "widgets", widget("name: labelled, labels: {reaper.run: '"+r.id+"'}"))
	r.wrapper.Kill()
	const service = "/apis/apiregistration.k8s.io/v1/apiservices/"
	l.stranger(http.MethodPost, service, `{metadata: {name: v1.dead.example.com},
  spec: {group: dead.example.com, version: v1, groupPriorityMinimum: 1, versionPriority: 1, service: {namespace: $NS, name: absent}}}`)
	t.Cleanup(func() { _, _, _ = l.cluster.Send(http.MethodDelete, service+"v1.dead.example.com", "") })
	l.awaitGroup("dead.example.com", kuberig.Stale)

	l.wantText(l.sweep(1), "incomplete", "the API group dead.example.com does not answer", "/listed removed", "/ours removed")
	l.stranger(http.MethodDelete, service+"v1.dead.example.com", "")
	l.awaitGroup("dead.example.com", kuberig.Unlisted)
	l.wantText(l.sweep(0), "reaped", "/labelled removed")
	l.wantGone("widgets/listed", "widgets/labelled", "configmaps/ours")
}

// The front gives the answers, since a real server gives them only under load, or minutes later.
func TestAThrottledOrExpiredListingForgetsNothing(t *testing.T) {
	l := parallel(t)
	front := l.cluster.Front(t)
	r := l.as(front.Admin).unwatched().start()
	var all []string
	for i := range 3 {
		all = append(all, fmt.Sprint("secrets/s", i))
		l.stranger(http.MethodPost, "secrets", fmt.Sprintf("metadata: {name: s%d, labels: {reaper.run: '%s'}}", i, r.id))
	}
	r.wrapper.Kill()
	var expiries, throttles atomic.Int64
	front.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		switch query := r.URL.Query(); {
		case r.Method == http.MethodDelete && throttles.Add(-1) >= 0:
			w.Header().Set("Retry-After", "1")
			http.Error(w, "Too many requests, please try again later.", http.StatusTooManyRequests)
		case query.Has("continue") && expiries.Add(-1) >= 0:
			http.Error(w, `{"kind": "Status", "message": "the continue parameter is too old"}`, http.StatusGone)
		default:
			r.URL.RawQuery = strings.Replace(r.URL.RawQuery, "limit=500", "limit=1", 1)
			next.ServeHTTP(w, r)
		}
	})

	expiries.Store(1000)
	l.wantText(l.sweep(1), "incomplete", "too old")
	l.wantIntact(all...)
	expiries.Store(1)
	throttles.Store(3)
	l.wantText(l.sweep(0), "reaped")
	l.wantGone(all...)
	if expiries.Load() >= 0 || throttles.Load() >= 0 {
		t.Error("the sweep did not meet both failures")
	}
}

func TestTheEditRoleInOneNamespaceIsEnough(t *testing.T) {
	l := parallel(t)
	l.stranger(http.MethodPost, "rolebindings", `{metadata: {name: dev}, roleRef: {kind: ClusterRole, name: edit}, subjects: [{kind: User, name: dev}]}`)
	l.stranger(http.MethodPost, "configmaps", configMap("theirs", ""))
	dev := l.as(l.cluster.Dev)
	rig.Eventually(t, "the role is in force", func() bool { return dev.sh(`kubectl auth can-i create jobs || true`) == "yes" })
	l.wantText(dev.Reaper("doctor", "-b", "kubernetes"), "#$NS", "may not see the whole cluster")
	r := dev.start("--lease", "1m")
	r.sh(`kubectl create deployment web --image none; kubectl create secret generic token`)
	l.stranger(http.MethodPost, "configmaps", "metadata: {name: labelled, labels: {reaper.run: '"+r.id+"'}}")
	anchor := "jobs/reaper-anchor-" + r.id
	l.wantIntact(anchor)
	l.wantText(dev.Reaper("scan", "-b", "kubernetes"), "configmaps/$NS/theirs")

	r.kill()
	l.wantGone("deployments/web", "secrets/token", "configmaps/labelled", anchor)
	l.wantIntact("configmaps/theirs", "rolebindings/dev")
}

func TestARebuiltClusterIsNotTouched(t *testing.T) {
	l := parallel(t)
	front, rebuilt := l.cluster.Front(t), kuberig.Bare(t)
	r := l.as(front.Admin).unwatched().start()
	r.sh(`kubectl create configmap ours`)
	r.wrapper.Kill()
	// As a restored backup would have it.
	rebuilt.Do(t, http.MethodPost, namespaces, "metadata: {name: "+l.ns+"}")
	rebuilt.Do(t, http.MethodPost, l.path("configmaps"), "metadata: {name: ours, labels: {reaper.run: '"+r.id+"'}}")
	relay := rebuilt.Relay()
	front.Intercept(func(w http.ResponseWriter, r *http.Request, _ http.Handler) { relay.ServeHTTP(w, r) })

	l.wantText(l.sweep(1), "incomplete", "is not what it was")
	if !rebuilt.Has(t, l.path("configmaps/ours")) {
		t.Error("the new cluster's object was taken")
	}
	front.Intercept(nil)
	l.wantText(l.sweep(0), "configmaps/$NS/ours removed")
}
