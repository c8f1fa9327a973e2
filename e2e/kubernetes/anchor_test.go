//go:build linux

package kubernetes

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/reaper/reaper/internal/test/pgrig"
	"github.com/reaper/reaper/internal/test/rig"
)

func TestTheClusterClearsUpAfterALostMachine(t *testing.T) {
	l := parallel(t)
	l.makeNamespace(l.ns + "-b")
	renewed := l.elsewhere(t).start("--lease", "3s")
	renewed.sh(`kubectl create configmap renewed`)
	r := l.start("--lease", "3s", "--deadline", "1h")
	r.sh(`kubectl create deployment web --image none; kubectl create secret generic b --namespace $NS-b; kubectl create clusterrole $NS --verb get --resource pods`)
	r.apply("apply --server-side", configMap("applied", "k: a"))
	r.apply("apply --server-side", configMap("applied", "k: b"))
	r.apply("replace", configMap("applied", "k: c"))
	l.stranger(http.MethodPost, "configmaps", configMap("theirs", ""))
	l.CutPower()

	l.awaitGone("deployments/web", "configmaps/applied", namespaces+"$NS-b/secrets/b", "jobs/reaper-anchor-"+r.id)
	rig.Eventually(t, "the pods are gone", func() bool { return len(l.get("pods").Items) == 0 })
	// That run is older, so only its renewals have saved it.
	l.wantIntact("configmaps/renewed", "configmaps/theirs", clusterRoles+"$NS")
	renewed.kill()
	l.wantGone("configmaps/renewed", "jobs/reaper-anchor-"+renewed.id)
}

func TestReconcileTakesWhatNoAnchorCan(t *testing.T) {
	l := parallel(t)
	l = l.with("REAPER_HOST=_" + l.ns)
	r := l.start("--deadline", "1h")
	r.sh(`kubectl create configmap ours`)
	r.Reaper("extend", r.id, "8s")
	rig.Eventually(t, "the capture has the new deadline", func() bool {
		r.client().want(201, http.MethodPost, clusterRoles, "application/yaml", "metadata: {name: "+l.ns+"}")
		moved := l.get(clusterRoles + "$NS").Metadata.Labels["reaper.deadline"] != l.get("configmaps/ours").Metadata.Labels["reaper.deadline"]
		if !moved {
			l.stranger(http.MethodDelete, clusterRoles+"$NS", "")
		}
		return moved
	})
	l.CutPower()
	l.awaitGone("configmaps/ours")

	l.wantIntact(clusterRoles + "$NS")
	out := l.elsewhere(t).Reaper("reconcile", "-b", "kubernetes", "--expired", "--grace", "0", "--label", "reaper.run="+r.id)
	l.wantText(out, "clusterroles.rbac.authorization.k8s.io/$NS", "removed")
	l.wantGone(clusterRoles + "$NS")
}

func TestASharedLedgerTakesWhatNoAnchorCan(t *testing.T) {
	l := parallel(t)
	// A cluster on loopback is local to its machine, so this one gets a name, and a proxy that logs in.
	relay := l.cluster.Relay()
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Header.Set("Authorization", "Bearer "+l.cluster.Admin.Token)
		relay.ServeHTTP(w, r)
	}))
	t.Cleanup(proxy.Close)
	ledger := pgrig.New(t).Ledger(t)
	machine := func(name string) lab {
		m := l.elsewhere(t).with("REAPER_HOST="+name, "REAPER_LEDGER="+ledger)
		m.sh(`kubectl config set-cluster test --server http://cluster.test --proxy-url ` + proxy.URL)
		return m
	}
	runner, sweeper := machine("runner"), machine("sweeper")
	runner.start("--lease", "3s").sh(`kubectl create clusterrole $NS --verb get --resource pods`)
	l.stranger(http.MethodPost, clusterRoles, "metadata: {name: $NS-theirs}")
	runner.CutPower()
	runner.sh(`rm "$KUBECONFIG"`)

	rig.Eventually(t, "a sweep has reaped the run", func() bool { return strings.Contains(sweeper.sweep(0, "-b", "kubernetes"), "/"+l.ns+" removed") })
	l.wantGone(clusterRoles + "$NS")
	l.wantIntact(clusterRoles + "$NS-theirs")
}

func TestWhatIsKeptOrSharedOutlivesTheAnchor(t *testing.T) {
	l := parallel(t)
	r, other := l.start("--lease", "3s"), l.start()
	other.Reaper("track", "-b", "kubernetes", "cm/tracked-before")
	c, stay := r.client(), []string{}
	for _, name := range []string{"goes", "disowned", "labelled", "labelled-outside", "tracked", "tracked-before", "used"} {
		c.want(201, http.MethodPost, l.path("configmaps"), "application/yaml", configMap(name, ""))
		stay = append(stay, "configmaps/"+name)
	}
	r.Reaper("release", "-b", "kubernetes", "--keep", "configmap/disowned")
	r.sh(`kubectl label configmap labelled reaper.keep=yes`)
	other.Reaper("track", "-b", "kubernetes", "configmaps/"+l.ns+"/tracked")
	other.sh(`kubectl annotate configmap used seen=yes`)
	l.stranger(http.MethodPatch, "configmaps/labelled-outside", `{"metadata": {"labels": {"reaper.keep": ""}}}`)
	rig.Eventually(t, "a renewal has seen the label", func() bool { return len(l.get("configmaps/labelled-outside").Metadata.OwnerReferences) == 0 })
	// A later write must not hang them on it again.
	r.apply("apply --server-side", configMap("disowned", "k: v"))
	l.CutPower()

	l.awaitGone("configmaps/goes", "jobs/reaper-anchor-"+r.id)
	l.wantIntact(stay[1:]...)
}

func TestWhatLingersOutlivesTheLease(t *testing.T) {
	l := parallel(t)
	flags := []string{"--name", "shop", "--linger", "1h", "--lease", "3s"}
	first := l.start(flags...)
	first.apply("apply --server-side", configMap("lingers", "k: a"))
	first.kill()
	second := l.start(flags...)
	l.wantText(second.wrapper.Output().Stderr, "resumed 1 object (configmaps/$NS/lingers)\n")
	second.apply("apply --server-side", configMap("lingers", "k: b"))
	if owners := l.get("configmaps/lingers").Metadata.OwnerReferences; len(owners) != 1 || !strings.HasSuffix(owners[0].Name, first.id) {
		t.Errorf("it should still have a bound on its life, but its owners are %v", owners)
	}
	// This one shows when a bare lease would have run out.
	l.start("--lease", "3s").sh(`kubectl create configmap leased`)
	l.CutPower()

	l.awaitGone("configmaps/leased")
	l.wantIntact("configmaps/lingers")
	l.Reaper("end", second.id)
	l.wantGone("configmaps/lingers", "jobs/reaper-anchor-"+first.id)
}

func TestARunThatGetsNoAnchorSaysSoAndGoesOn(t *testing.T) {
	l := parallel(t)
	l.stranger(http.MethodPost, "resourcequotas", "{metadata: {name: none}, spec: {hard: {count/jobs.batch: '0'}}}")
	rig.Eventually(t, "the quota is in force", func() bool {
		const job = "{metadata: {name: probe}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: none}]}}}}"
		_, answer, _ := l.cluster.Send(http.MethodPost, l.path("jobs")+"?dryRun=All", job)
		return strings.Contains(string(answer), "exceeded quota")
	})
	result := l.Try("run", "-b", "kubernetes", "--lease", "1m", "--", "kubectl", "create", "configmap", "ours")
	l.wantText(result.Stderr, `the cluster will not remove the run's objects in namespace "$NS"`, "quota", "removed 1 object")
	l.wantGone("configmaps/ours")
}
