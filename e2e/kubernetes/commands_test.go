//go:build linux

package kubernetes

import (
	"net/http"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/internal/test/world"
)

func TestTrackReleaseAndScanTakeNamesAsKubectlDoes(t *testing.T) {
	l := parallel(t)
	r := l.start("--no-capture")
	r.Reaper("track", "-b", "kubernetes", "deploy/web", "cm/released", "widgets."+l.ns+".example.com/"+l.ns+"/later")
	r.Reaper("track", "-b", "kubernetes", "--label", "suite="+l.ns)
	l.stranger(http.MethodPost, definitions, widgetCRD)
	r.sh(`kubectl create deployment web --image none; kubectl create configmap released; kubectl create configmap theirs`)
	l.stranger(http.MethodPost, clusterRoles, "metadata: {name: $NS, labels: {suite: $NS}}")
	l.awaitWidgets()
	l.stranger(http.MethodPost, "widgets", widget("name: later"))

	scanned := l.Reaper("scan", "-b", "kubernetes", "--kind", "object")
	if l.wantText(scanned, "configmaps/$NS/theirs"); strings.Contains(scanned, l.ns+"/released") || strings.Contains(scanned, "kube-") {
		t.Errorf("the scan has a run's object, or the cluster's own:\n%s", scanned)
	}
	l.wantText(r.Reaper("release", "-b", "kubernetes", "cm/released"), "removed")
	l.wantGone("configmaps/released")
	for name, want := range map[string]string{
		"web": "write TYPE/NAME", "cm/": "write TYPE/NAME", "cm/../x": "write TYPE/NAME", "gadget/x": `no type "gadget"`,
		"ns/a/b": "are in no namespace", "events/x": "cannot own events", "--kind=volume": "leave the kind out",
	} {
		if result := r.Try("track", "-b", "kubernetes", name, "cm/fine"); result.Code == 0 || !strings.Contains(result.Stderr, want) {
			t.Errorf("tracking %q gave %+v, want %q", name, result, want)
		}
	}
	r.kill()
	l.wantGone("deployments/web", "widgets/later", clusterRoles+"$NS")
	l.wantIntact("configmaps/theirs", widgetDefinition)
	for _, name := range []string{"web", "deploy/web", "deployment/" + l.ns + "/web"} {
		l.wantText(l.Reaper("why", name), "deployments.apps/$NS/web was removed")
	}
}

func TestReconcileKeepsWhatIsBoundAndAllThatHangsOnIt(t *testing.T) {
	l := parallel(t)
	for _, name := range []string{"by-name", "by-uid", "orphan"} {
		l.stranger(http.MethodPost, "deployments", `{metadata: {name: `+name+`, labels: {team: $NS}}, spec: {selector: {matchLabels: {app: `+name+`}},
  template: {metadata: {labels: {team: $NS, app: `+name+`}}, spec: {containers: [{name: c, image: none}]}}}}`)
	}
	l.stranger(http.MethodPost, "configmaps", "metadata: {name: settings, labels: {team: $NS}}")
	rig.Eventually(t, "the pods are made", func() bool { return len(l.get("pods").Items) == 3 })
	bound := l.Write("bound", "deployment.apps/by-name\n"+l.get("deployments/by-uid").Metadata.UID)
	args := []string{"reconcile", "-b", "kubernetes", "--label", "team=" + l.ns, "--grace", "0", "--bound", bound}
	if result := l.Try(args...); result.Code == 0 || !strings.Contains(result.Stderr, "say with --kind") {
		t.Errorf("with no kind, it gave %+v", result)
	}
	if out := l.Reaper(append(args, "--kind", "workload")...); strings.Contains(out, "pods/") || strings.Contains(out, "replicasets") {
		t.Errorf("it judged what has an owner:\n%s", out)
	}
	l.wantGone("deployments/orphan")
	l.wantIntact("deployments/by-name", "deployments/by-uid", "configmaps/settings")
}

func TestTheLeakGateAndKeepOnFailure(t *testing.T) {
	l := parallel(t)
	wrap := func(script string, flags ...string) world.Result {
		return l.Try(append(append([]string{"run", "-b", "kubernetes", "--lease", "1m"}, flags...), "--", "sh", "-ec", script)...)
	}
	if tidy := wrap(`kubectl create configmap a; kubectl delete configmap a`, "--fail-on-leak"); tidy.Code != 0 || tidy.Stderr != "" {
		t.Errorf("a tidy command gave %+v", tidy)
	}
	leaky := wrap(`kubectl create configmap a`, "--fail-on-leak")
	if l.wantText(leaky.Stderr, "removed 1 object (configmaps/$NS/a)", "leaked 1 object\n"); leaky.Code != 123 {
		t.Errorf("a leak gave %+v", leaky)
	}
	failed := wrap(`kubectl create configmap a; false`, "--keep-on-failure", "1h")
	l.wantText(failed.Stderr, "keeping 1 object (configmaps/$NS/a)")
	l.wantIntact("configmaps/a")
	_, keeper, _ := strings.Cut(strings.TrimSpace(failed.Stderr), "reaper end ")
	l.Reaper("end", keeper)
	if l.wantGone("configmaps/a"); len(l.get("jobs").Items) > 0 {
		t.Error("an anchor is left")
	}
	l.AwaitNothingLeft()
}

func TestOnlyTheTargetsClusterAndUserAreCaptured(t *testing.T) {
	l := parallel(t)
	l.sh(`kubectl config set-context same --cluster test --user test --namespace $NS
kubectl config set-credentials other --token ` + l.cluster.Admin.Token + `
kubectl config set-context other --cluster test --user other --namespace $NS`)
	r := l.start()
	r.sh(`kubectl create configmap same --context same; kubectl create configmap other --context other`)
	l.wantOwner(r.id, "configmaps/same")
	l.wantOwner("", "configmaps/other")
	// A run within it reaches the cluster itself, and so can be reaped when this capture has gone.
	inner := r.start()
	inner.sh(`kubectl create configmap inner`)
	l.wantOwner(inner.id, "configmaps/inner")
	r.kill()
	l.wantGone("configmaps/same", "configmaps/inner")
	l.wantIntact("configmaps/other")
}

func TestASweepNeedsOnlySomeKubeconfigForTheCluster(t *testing.T) {
	l := parallel(t)
	r := l.unwatched().start()
	r.sh(`kubectl create configmap ours`)
	r.wrapper.Kill()
	l.sh(`rm "$KUBECONFIG"`)
	l.wantText(l.sweep(1), "incomplete", "no cluster is configured")
	l.wantText(l.as(l.cluster.Admin).sweep(0), "configmaps/$NS/ours removed")
}

func TestAUserWithNoClusterLosesNothing(t *testing.T) {
	t.Parallel()
	w := world.New(t, "kubernetes", "process")
	if out := w.Reaper("doctor"); !strings.Contains(out, "no cluster is configured") {
		t.Errorf("doctor said:\n%s", out)
	}
	w.Reaper("sweep")
	if result := w.Try("run", "-b", "kubernetes", "--", "true"); result.Code != 125 || !strings.Contains(result.Stderr, "no cluster is configured") {
		t.Errorf("a run gave %+v", result)
	}
}

func TestThePluginImportsOnlyTheSDKAndTheSmallPartsOfClientGo(t *testing.T) {
	t.Parallel()
	list := exec.Command("go", "list", "-f", `{{join .Imports "\n"}}`, "./plugins/kubernetes/...", "./cmd/reaper-plugin-kubernetes")
	list.Dir = rig.Root()
	out, err := list.Output()
	rig.Check(t, err)
	watched := regexp.MustCompile(`^k8s.io/client-go|/reaper/`)
	allowed := regexp.MustCompile(`^k8s.io/client-go/(rest|tools/clientcmd(/api)?)$|/reaper/(sdk|sdk/plugin|plugins/kubernetes.*)$`)
	imports := slices.DeleteFunc(strings.Fields(string(out)), func(path string) bool { return !watched.MatchString(path) })
	if !slices.Contains(imports, "k8s.io/client-go/rest") {
		t.Fatalf("the imports are %q", imports)
	}
	if others := slices.DeleteFunc(imports, allowed.MatchString); len(others) > 0 {
		t.Errorf("it imports %q", others)
	}
}

func TestOnlyThePluginLinksKubernetesLibraries(t *testing.T) {
	t.Parallel()
	list := exec.Command("go", "list", "-deps", "./core/...", "./sdk/...", "./cmd/reaper", "./reapertest", "./internal/demo")
	demo := exec.Command("make", "--dry-run", "demo")
	for cmd, needed := range map[*exec.Cmd]string{list: "go-plugin", demo: "reaper-plugin-process"} {
		cmd.Dir = rig.Root()
		out, err := cmd.Output()
		if rig.Check(t, err); !strings.Contains(string(out), needed) || strings.Contains(string(out), "k8s.io") || strings.Contains(string(out), "kubernetes") {
			t.Errorf("%q gave:\n%s", cmd.Args, out)
		}
	}
}
