//go:build linux

package kubernetes

import (
	"bytes"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"golang.org/x/net/websocket"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/serializer/cbor"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/reaper/reaper/internal/test/rig"
)

// client is client-go, set up as by a program that takes KUBECONFIG for one path.
type client struct {
	t    testing.TB
	host string
	http *http.Client
}

func (l lab) client(adjust ...func(*rest.Config)) client {
	config, err := clientcmd.BuildConfigFromFlags("", l.getenv("KUBECONFIG"))
	rig.Check(l.t, err)
	for _, change := range adjust {
		change(config)
	}
	c := client{t: l.t, host: config.Host}
	c.http, err = rest.HTTPClientFor(config)
	rig.Check(l.t, err)
	return c
}

func (c client) want(status int, method, path, contentType, body string) {
	c.t.Helper()
	request, err := http.NewRequest(method, c.host+path, strings.NewReader(body))
	rig.Check(c.t, err)
	request.Header.Set("Content-Type", contentType)
	if strings.HasSuffix(contentType, "cbor") {
		request.Header.Set("Accept", "application/cbor")
	}
	response, err := c.http.Do(request)
	rig.Check(c.t, err)
	defer response.Body.Close()
	if answer, _ := io.ReadAll(response.Body); response.StatusCode != status {
		c.t.Fatalf("%s %s gave %d, want %d: %s", method, path, response.StatusCode, status, answer)
	}
}

func inCBOR(t *testing.T, name string) string {
	var encoded bytes.Buffer
	rig.Check(t, cbor.NewSerializer(nil, nil).Encode(&unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "v1", "kind": "ConfigMap", "metadata": map[string]any{"name": name, "labels": map[string]any{"mine": "yes"}}, "data": map[string]any{"k": "v"},
	}}, &encoded))
	return encoded.String()
}

func TestEveryWayToCreateIsOwned(t *testing.T) {
	l := parallel(t)
	r := l.start()
	r.sh(`kubectl create configmap protobuf --from-literal k=v`)
	r.apply("apply", configMap("json", "k: v"))
	r.apply("apply --server-side", configMap("applied", "k: v"))
	generated := strings.TrimPrefix(r.apply("create -o name", `{apiVersion: v1, kind: ConfigMap, metadata: {generateName: made-}, data: {k: v}}`), "configmap/")
	c := r.client()
	c.want(201, http.MethodPost, l.path("configmaps"), "application/yaml", "metadata:\n  name: yaml\ndata:\n  k: v\n")
	c.want(201, http.MethodPatch, l.path("configmaps/applied-yaml?fieldManager=t"), "application/apply-patch+yaml", configMap("applied-yaml", "k: v"))
	c.want(201, http.MethodPost, l.path("configmaps"), "application/cbor", inCBOR(t, "cbor"))
	c.want(201, http.MethodPatch, l.path("configmaps/applied-cbor?fieldManager=t"), "application/apply-patch+cbor", inCBOR(t, "applied-cbor"))
	all := []string{"leases/put", clusterRoles + "$NS:odd%20name%3F%23"}
	c.want(201, http.MethodPut, l.path(all[0]), "application/json", `{"metadata": {"name": "put"}}`)
	c.want(201, http.MethodPut, l.path(all[1]), "application/json", `{"metadata": {"name": "`+l.ns+`:odd name?#"}}`)
	for _, name := range []string{"protobuf", "json", "applied", generated, "yaml", "applied-yaml", "cbor", "applied-cbor"} {
		if all = append(all, "configmaps/"+name); l.get("configmaps/" + name).Data["k"] != "v" {
			t.Errorf("%s has lost its data", name)
		}
	}
	l.wantOwner(r.id, all...)
	l.wantText(l.get("configmaps/cbor").Metadata.Labels["mine"], "yes")
	if listed := r.Reaper("ls", r.id, "--json"); strings.Count(listed, `"name":"configmaps/`) != 2*8 {
		t.Errorf("each should be listed by its id, and found:\n%s", listed)
	}

	// The server's own refusals come through.
	c.want(404, http.MethodPut, l.path("configmaps/absent"), "application/yaml", configMap("absent", ""))
	c.want(400, http.MethodPost, l.path("configmaps"), "application/json", `{"metadata": `)
	c.want(409, http.MethodPost, l.path("configmaps"), "application/yaml", configMap("json", ""))
	c.want(201, http.MethodPost, l.path("configmaps"), "application/yaml", "metadata: {name: kept, labels: {reaper.keep: ''}}")

	r.kill()
	l.wantGone(all...)
	l.wantIntact("configmaps/kept", "configmaps/kube-root-ca.crt")
}

func TestAStrangerWhoCreatesJustBeforeTheWriteKeepsIt(t *testing.T) {
	l := parallel(t)
	front := l.cluster.Front(t)
	var raced sync.Map
	front.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		collection, name := filepath.Split(r.URL.Path)
		if name == "vanished" && r.Method == http.MethodPatch {
			_, _, _ = l.cluster.Send(http.MethodDelete, r.URL.Path, "")
		} else if r.Method == http.MethodPatch || r.Method == http.MethodPut {
			if _, again := raced.LoadOrStore(name, true); !again {
				_, _, _ = l.cluster.Send(http.MethodDelete, r.URL.Path, "")
				_, _, _ = l.cluster.Send(http.MethodPost, collection, "metadata: {name: "+name+", labels: {theirs: 'yes'}}")
			}
		}
		next.ServeHTTP(w, r)
	})
	r := l.as(front.Admin).start()
	r.apply("apply --server-side", configMap("applied", "k: v"))
	c := r.client()
	c.want(200, http.MethodPut, l.path("roles/put"), "application/yaml", "metadata: {name: put, labels: {theirs: 'yes'}}")
	// This one is the run's when it is read, and a stranger's namesake when it is written.
	c.want(201, http.MethodPost, l.path("configmaps"), "application/yaml", configMap("swapped", ""))
	r.apply("apply --server-side", configMap("swapped", "k: v"))
	// And this one a stranger's, who deletes it just in time for the write to be a create.
	l.stranger(http.MethodPost, "configmaps", configMap("vanished", ""))
	c.want(201, http.MethodPatch, l.path("configmaps/vanished?fieldManager=t"), "application/apply-patch+yaml", configMap("vanished", ""))

	all := []string{"configmaps/applied", "roles/put", "configmaps/swapped"}
	l.wantOwner("", all...)
	for _, path := range all {
		l.wantText(l.get(path).Metadata.Labels["theirs"], "yes")
	}
	l.wantText(l.get("configmaps/applied").Data["k"]+l.get("configmaps/swapped").Data["k"], "vv")
	r.kill()
	l.wantGone("configmaps/vanished")
	l.wantIntact(all...)
}

func TestAChangeNeitherLosesNorGainsAnObject(t *testing.T) {
	l := parallel(t)
	l.stranger(http.MethodPost, "configmaps", configMap("theirs", ""))
	r := l.start()
	r.apply("apply --server-side", configMap("ours", "k: a"))
	r.sh(`kubectl diff --server-side -f ` + r.Write("ours.yaml", "---\n"+configMap("ours", "k: a")))
	for _, change := range []string{"apply --server-side", "replace", "apply"} {
		r.apply(change, "---\n"+configMap("ours", "k: "+change[:5])+"\n---\n"+configMap("theirs", "k: "+change[:5]))
		l.wantOwner(r.id, "configmaps/ours")
		l.wantOwner("", "configmaps/theirs")
	}
	r.sh(`kubectl patch configmap ours theirs --type json -p '[{"op": "add", "path": "/metadata/labels", "value": {"only": "this"}}]'`)
	l.wantOwner(r.id, "configmaps/ours")
	l.wantText(l.get("configmaps/ours").Metadata.Labels["only"], "this")
	l.wantText(r.apply("apply --server-side -o yaml", configMap("theirs", "k: apply")), `"metadata":{"name":"theirs","namespace":"$NS"}}`)

	// Outside the capture the stamp is lost, and the ledger still has the UID.
	l.stranger(http.MethodPut, "configmaps/ours", configMap("ours", ""))
	l.wantOwner("", "configmaps/ours", "configmaps/theirs")
	r.kill()
	l.wantGone("configmaps/ours")
	l.wantIntact("configmaps/theirs")
}

// execDouble answers for a node, which the cluster lacks.
func execDouble(w http.ResponseWriter, r *http.Request, next http.Handler) {
	if !strings.HasSuffix(r.URL.Path, "/exec") {
		next.ServeHTTP(w, r)
		return
	}
	websocket.Server{Handler: func(conn *websocket.Conn) {
		_ = websocket.Message.Send(conn, []byte("\x01ran "+r.URL.Query().Get("command")))
		_ = websocket.Message.Send(conn, []byte("\x03"+`{"status": "Success"}`))
		_ = conn.WriteClose(1000)
		_, _ = io.Copy(io.Discard, conn)
	}}.ServeHTTP(w, r)
}

func TestWhatCreatesNothingWorksAsWithoutReaper(t *testing.T) {
	l := parallel(t)
	front := l.cluster.Front(t)
	front.Intercept(execDouble)
	r := l.as(front.Admin).start("--deadline", "1h")
	watch := r.Start(r.Command("kubectl", "get", "configmaps", "--watch", "-o", "name"))
	watch.Await("the watch has begun", func() bool { return watch.Output().Stdout != "" })
	l.stranger(http.MethodPost, "configmaps", configMap("watched", ""))
	watch.Await("it shows a new object", func() bool { return strings.Contains(watch.Output().Stdout, "watched") })

	if dry := r.sh(`kubectl create configmap dry --dry-run=server -o yaml`); strings.Contains(dry, "reaper") || len(l.get("jobs").Items) > 0 {
		t.Errorf("a dry run has left a trace:\n%s", dry)
	}
	l.wantText(r.sh(`kubectl auth can-i create pods; kubectl auth can-i create pods --as dev || true`), "yes\nno")
	l.wantText(r.sh(`kubectl create token default`), "eyJ")
	l.wantText(r.sh(`kubectl run pod --image none >/dev/null; kubectl exec pod -- date`), "ran date")

	r.sh(`kubectl create job typed --image none`)
	r.apply("create", `{apiVersion: batch/v1, kind: Job, metadata: {name: plain},
  spec: {template: {metadata: {labels: {app: x}}, spec: {restartPolicy: Never, containers: [{name: c, image: none}]}}}}`)
	const want = "job.batch/plain\njob.batch/typed\njob.batch/plain\njob.batch/typed"
	if got := r.sh(`for by in app=x job-name=typed ''; do kubectl get jobs -l "$by" -o name; done`); got != want {
		t.Errorf("the jobs are:\n%s\nwant:\n%s", got, want)
	}
	r.sh(`kubectl delete jobs --all`)
	l.wantIntact("jobs/reaper-anchor-"+r.id, "pods/pod")
	r.kill()
}

func TestOnlyTheTokenOpensTheEndpointAndNoCredentialIsStored(t *testing.T) {
	l := parallel(t)
	r := l.start()
	for _, token := range []string{"", "wrong", l.cluster.Admin.Token} {
		c := r.client(func(config *rest.Config) { config.BearerToken = token })
		c.want(401, http.MethodGet, l.path("configmaps"), "", "")
		c.want(401, http.MethodPost, l.path("configmaps"), "application/yaml", configMap("intruder", ""))
	}
	l.wantGone("configmaps/intruder")
	r.client().want(201, http.MethodPost, l.path("configmaps"), "application/yaml", configMap("ours", ""))
	overlay := r.getenv("KUBECONFIG")
	if info, err := os.Stat(overlay); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the kubeconfig is %v: %v", info, err)
	}
	wantNoCredential := func() {
		rig.Check(t, filepath.WalkDir(l.Cache, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() {
				if content, _ := os.ReadFile(path); bytes.Contains(content, []byte(l.cluster.Admin.Token)) {
					t.Errorf("%s holds the user's token", path)
				}
			}
			return nil
		}))
	}
	wantNoCredential()
	r.kill()
	wantNoCredential()
	if _, err := os.Stat(filepath.Dir(overlay)); err == nil {
		t.Error("the kubeconfig is left")
	}
}
