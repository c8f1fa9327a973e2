//go:build linux

// Package kubernetes tests the built command and plugin against a real control plane, with real kubectl and Helm.
package kubernetes

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/internal/test/kuberig"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/internal/test/world"
)

func TestMain(m *testing.M) {
	code := m.Run()
	kuberig.CloseShared()
	os.Exit(code)
}

// lab is a machine whose kubeconfig is for a namespace that a stranger has made.
type lab struct {
	*world.World
	t       testing.TB
	cluster *kuberig.Cluster
	// ns is that namespace. Scripts have it as $NS, and it makes their other names unique.
	ns string
}

func newLab(t testing.TB) lab {
	l := lab{cluster: kuberig.Shared(t), ns: "t" + strings.ToLower(rand.Text()[:8])}.elsewhere(t)
	l.makeNamespace(l.ns)
	return l
}

// elsewhere is another machine, with a ledger of its own.
func (l lab) elsewhere(t testing.TB) lab {
	l.t, l.World = t, world.New(t, "kubernetes", "process").With("NS="+l.ns, "KUBERC=off")
	return l.as(l.cluster.Admin)
}

// parallel is newLab for a test that disturbs no other.
func parallel(t *testing.T) lab {
	t.Parallel()
	return newLab(t)
}

func (l lab) makeNamespace(name string) {
	l.t.Helper()
	l.cluster.Do(l.t, http.MethodPost, "/api/v1/namespaces", "metadata: {name: "+name+"}")
	rig.Eventually(l.t, "the namespace is ready", func() bool {
		return l.has(namespaces+name+"/serviceaccounts/default") && l.has(namespaces+name+"/configmaps/kube-root-ca.crt")
	})
}

func (l lab) as(login kuberig.Login) lab {
	l.World = l.With("KUBECONFIG=" + l.Write("kubeconfig-"+rand.Text()[:4], string(login.In(l.ns).Kubeconfig())))
	return l
}

func (l lab) with(variables ...string) lab {
	l.World = l.With(variables...)
	return l
}

// unwatched makes runs that only a sweep reaps.
func (l lab) unwatched() lab { return l.with("REAPER_MODE=sweep") }

// sh runs a script that must succeed, and returns its output.
func (l lab) sh(script string) string {
	l.t.Helper()
	result := l.Start(l.Command("sh", "-ec", script)).Wait()
	if result.Code != 0 {
		l.t.Fatalf("%s\nexited with %d:\n%s%s", script, result.Code, result.Stdout, result.Stderr)
	}
	return strings.TrimSpace(result.Stdout)
}

// apply runs kubectl with a manifest, in which $NS is expanded.
func (l lab) apply(verb, manifest string) string {
	l.t.Helper()
	return l.sh(fmt.Sprintf("kubectl %s --validate=false -f - <<END\n%s\nEND", verb, manifest))
}

// run is a `reaper run` that waits. Its lab has the environment that its command got.
type run struct {
	lab
	id      string
	wrapper *world.Process
}

func (l lab) start(flags ...string) run {
	l.t.Helper()
	file := "env-" + rand.Text()[:4]
	args := append(append([]string{"run", "-b", "kubernetes"}, flags...), "--", "sh", "-c", `env >$0.new; mv $0.new $0; exec sleep 600`, file)
	r := run{wrapper: l.Start(l.Command("reaper", args...))}
	r.wrapper.Await("the command has started", func() bool { return l.Exists(file) })
	env, err := os.ReadFile(filepath.Join(l.Dir, file))
	rig.Check(l.t, err)
	for line := range strings.Lines(string(env)) {
		if strings.HasPrefix(line, "KUBE") || strings.HasPrefix(line, "REAPER_") {
			l = l.with(strings.TrimSpace(line))
		}
	}
	r.lab = l
	r.id = r.getenv("REAPER_RUN")
	return r
}

func (l lab) getenv(name string) (value string) {
	for _, pair := range l.Env {
		if rest, ok := strings.CutPrefix(pair, name+"="); ok {
			value = rest
		}
	}
	return value
}

// kill sends SIGKILL to reaper, and waits until its watchdog has finished the run.
func (r run) kill() {
	r.t.Helper()
	r.wrapper.Kill()
	rig.Eventually(r.t, "the run is forgotten", func() bool { return !r.Exists("cache/owners/" + r.id + ".json") })
}

// sweep checks the exit status, and returns the report in lines: "OUTCOME DETAIL" for the cluster's record,
// and "NAME OUTCOME REASON DETAIL" for a resource.
func (l lab) sweep(wantCode int, flags ...string) string {
	l.t.Helper()
	result := l.Try(append([]string{"sweep", "--json"}, flags...)...)
	if result.Code != wantCode {
		l.t.Fatalf("the sweep exited with %d, want %d:\n%s%s", result.Code, wantCode, result.Stdout, result.Stderr)
	}
	var lines strings.Builder
	for _, record := range world.Decode[core.Report](l.t, result.Stdout).Runs {
		if record.Backend == "kubernetes" {
			fmt.Fprintln(&lines, record.Outcome, record.Detail)
			for _, r := range record.Resources {
				fmt.Fprintln(&lines, r.Name, r.Outcome, r.Reason, r.Detail)
			}
		}
	}
	return lines.String()
}

// collections says where the types that the tests use are served.
var collections = map[string]string{
	"deployments": "/apis/apps/v1", "statefulsets": "/apis/apps/v1", "replicasets": "/apis/apps/v1", "jobs": "/apis/batch/v1",
	"leases": "/apis/coordination.k8s.io/v1", "roles": "/apis/rbac.authorization.k8s.io/v1", "rolebindings": "/apis/rbac.authorization.k8s.io/v1",
}

const (
	clusterRoles = "/apis/rbac.authorization.k8s.io/v1/clusterroles/"
	definitions  = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/"
	namespaces   = "/api/v1/namespaces/"
)

// path expands $NS, and takes TYPE/NAME to be in that namespace.
func (l lab) path(short string) string {
	short = strings.ReplaceAll(short, "$NS", l.ns)
	collection, _, _ := strings.Cut(short, "/")
	switch {
	case collection == "":
		return short
	case collection == "widgets":
		return "/apis/" + l.widgetGroup() + "/v1/namespaces/" + l.ns + "/" + short
	case collections[collection] != "":
		return collections[collection] + "/namespaces/" + l.ns + "/" + short
	}
	return namespaces + l.ns + "/" + short
}

func (l lab) has(path string) bool {
	l.t.Helper()
	return l.cluster.Has(l.t, l.path(path))
}

func (l lab) get(path string) kuberig.Object {
	l.t.Helper()
	return l.cluster.Get(l.t, l.path(path))
}

// stranger makes a request that passes through no capture.
func (l lab) stranger(method, path, body string) {
	l.t.Helper()
	l.cluster.Do(l.t, method, l.path(path), strings.ReplaceAll(body, "$NS", l.ns))
}

func (l lab) wantGone(paths ...string) {
	l.t.Helper()
	for _, path := range paths {
		if l.has(path) {
			l.t.Errorf("%s is still there", path)
		}
	}
}

func (l lab) awaitGone(paths ...string) {
	l.t.Helper()
	for _, path := range paths {
		rig.Eventually(l.t, path+" is gone", func() bool { return !l.has(path) })
	}
}

// wantIntact fails too if an object is being deleted.
func (l lab) wantIntact(paths ...string) {
	l.t.Helper()
	for _, path := range paths {
		if !l.has(path) || l.get(path).Metadata.DeletionTimestamp != "" {
			l.t.Errorf("%s was taken", path)
		}
	}
}

func (l lab) wantOwner(run string, paths ...string) {
	l.t.Helper()
	for _, path := range paths {
		if got := l.get(path).Metadata.Labels["reaper.run"]; got != run {
			l.t.Errorf("%s is labelled as run %q's, want %q", path, got, run)
		}
	}
}

func (l lab) wantText(got string, wanted ...string) {
	l.t.Helper()
	for _, want := range wanted {
		if want = strings.ReplaceAll(want, "$NS", l.ns); !strings.Contains(got, want) {
			l.t.Errorf("there is no %q in:\n%s", want, got)
		}
	}
}

func configMap(name, more string) string {
	return "{apiVersion: v1, kind: ConfigMap, metadata: {name: " + name + "}, data: {" + more + "}}"
}

const (
	widgetCRD = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.$NS.example.com},
  spec: {group: $NS.example.com, scope: Namespaced, names: {plural: widgets, kind: Widget},
    versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`
	widgetDefinition = definitions + "widgets.$NS.example.com"
)

func widget(metadata string) string {
	return "{apiVersion: $NS.example.com/v1, kind: Widget, metadata: {" + metadata + "}}"
}

func (l lab) awaitWidgets() {
	l.t.Helper()
	l.awaitGroup(l.widgetGroup(), kuberig.Served)
}

func (l lab) widgetGroup() string { return l.ns + ".example.com" }

func (l lab) awaitGroup(group string, standing kuberig.Standing) {
	l.t.Helper()
	rig.Eventually(l.t, group+" is "+string(standing), func() bool { return l.cluster.Shows(group, standing) })
}
