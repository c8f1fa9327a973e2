//go:build linux

package kubernetes

import (
	"net/http"
	"strings"
	"testing"

	"github.com/reaper/reaper/internal/test/kuberig"
)

// writeChart has a CRD, a hook, a cluster-scoped object, and one that only an upgrade adds.
func (l lab) writeChart() {
	for name, content := range map[string]string{
		"Chart.yaml":       "{apiVersion: v2, name: shop, version: 1.0.0}",
		"crds/widget.yaml": "---\n" + widgetCRD,
		"templates/all.yaml": strings.Join([]string{
			"", configMap("settings", `revision: "{{ .Release.Revision }}"`), widget("name: first"),
			"{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS}}",
			`{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 80}]}}`,
			`{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}},
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: none}]}}}}`,
			`{apiVersion: v1, kind: ConfigMap, metadata: {name: hook, annotations: {helm.sh/hook: "pre-install,pre-upgrade"}}}`,
			"{{ if .Release.IsUpgrade }}" + configMap("added", "") + "{{ end }}",
		}, "\n---\n# In YAML's flow style.\n"),
	} {
		l.Write("chart/"+name, strings.ReplaceAll(content, "$NS", l.ns))
	}
}

var released = []string{
	"configmaps/settings", "configmaps/hook", "configmaps/added", "services/web", "deployments/web", "widgets/first", clusterRoles + "$NS",
	"secrets/sh.helm.release.v1.shop.v1", "secrets/sh.helm.release.v1.shop.v2",
}

func TestAKilledHelmReleaseLeavesNothing(t *testing.T) {
	t.Parallel()
	for _, helm := range []string{"helm3", "helm4"} {
		t.Run(helm, func(t *testing.T) {
			kuberig.Need(t, helm)
			l := parallel(t)
			l.writeChart()
			l.stranger(http.MethodPost, "configmaps", configMap("theirs", ""))
			// Helm 4 does not wait for a CRD that it installs, and fails if discovery lags, even without reaper.
			front := l.cluster.Front(t)
			front.Intercept(l.cluster.AwaitingCRD(l.path(widgetDefinition), l.widgetGroup()))
			r := l.as(front.Admin).start()
			r.sh(helm + ` install shop ./chart --disable-openapi-validation; ` + helm + ` upgrade shop ./chart --disable-openapi-validation`)
			r.Write("empty/Chart.yaml", "{apiVersion: v2, name: empty, version: 1.0.0}")
			r.sh(helm + ` install other ./empty --namespace $NS-new --create-namespace`)
			all := append([]string{widgetDefinition, namespaces + "$NS-new"}, released...)
			l.wantOwner(r.id, all...)

			r.kill()
			l.wantGone(all...)
			l.awaitGone("endpoints/web")
			l.wantIntact(namespaces+"$NS", "configmaps/theirs")
			l.AwaitNothingLeft()
		})
	}
}

func TestAnUpgradeOfALastingReleaseStaysWhole(t *testing.T) {
	t.Parallel()
	for _, helm := range []string{"helm3", "helm4"} {
		t.Run(helm, func(t *testing.T) {
			kuberig.Need(t, helm)
			l := parallel(t)
			l.Write("chart/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}")
			l.Write("chart/templates/all.yaml", "# In YAML's flow style.\n"+configMap(`"{{ .Release.Name }}-{{ .Release.Revision }}"`, ""))
			l.sh(helm + ` install lasting ./chart --disable-openapi-validation`)
			r := l.start()
			r.sh(`for name in lasting new; do ` + helm + ` upgrade --install $name ./chart --disable-openapi-validation; done`)

			r.kill()
			l.wantGone("configmaps/new-1", "secrets/sh.helm.release.v1.new.v1")
			l.wantIntact("configmaps/lasting-2", "secrets/sh.helm.release.v1.lasting.v2")
			l.wantText(l.sh(helm+` status lasting`), "STATUS: deployed", "REVISION: 2")
			l.wantText(r.wrapper.Output().Stderr, "the Helm release lasting in namespace $NS is not the run's")
		})
	}
}

// Helm 4 applies the namespace and the CRD whether or not they exist.
func TestHelmOwnsNoNamespaceOrCRDThatWasThere(t *testing.T) {
	kuberig.Need(t, "helm4")
	l := parallel(t)
	l.writeChart()
	l.stranger(http.MethodPost, definitions, widgetCRD)
	l.awaitWidgets()
	r := l.start()
	r.sh(`helm4 install shop ./chart --namespace $NS --create-namespace --disable-openapi-validation`)
	l.wantOwner(r.id, "widgets/first", "configmaps/settings")
	l.wantOwner("", namespaces+"$NS", widgetDefinition)

	r.kill()
	l.wantGone(released...)
	l.wantIntact(namespaces+"$NS", widgetDefinition)
}
