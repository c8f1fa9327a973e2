//go:build linux

package kubernetes

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/internal/test/stall"
	"github.com/reaper/reaper/sdk"
	"github.com/reaper/reaper/sdk/conformance"
	"github.com/reaper/reaper/sdk/plugin"
)

// fixtureTypes has a type for each kind that goes within a second. The other tests have namespaces and CRDs.
var fixtureTypes = map[sdk.Kind]string{"object": "configmaps", "workload": "pods", "rbac": "roles.rbac.authorization.k8s.io", sdk.Anchor: "jobs.batch"}

func (l lab) fixture(_ context.Context, req sdk.CreateRequest) (sdk.Ref, error) {
	const pod = `{restartPolicy: Never, containers: [{name: c, image: none}]}`
	labels, err := json.Marshal(req.Labels)
	if err != nil {
		return sdk.Ref{}, err
	}
	spec := map[sdk.Kind]string{"workload": "spec: " + pod}[req.Kind]
	if req.Kind == sdk.Anchor {
		// An anchor fires ten seconds after its deadline.
		life := max(time.Until(req.Deadline)+10*time.Second, time.Minute)
		req.Name, spec = "reaper-anchor-"+req.Name, fmt.Sprintf("spec: {completions: 0, ttlSecondsAfterFinished: %d, template: {spec: %s}}", life/time.Second, pod)
	}
	collection, _, _ := strings.Cut(fixtureTypes[req.Kind], ".")
	status, answer, err := l.cluster.Send(http.MethodPost, l.path(collection), fmt.Sprintf("metadata: {name: %s, labels: %s}\n%s", req.Name, labels, spec))
	if err == nil && status != http.StatusCreated {
		err = fmt.Errorf("%d: %s", status, answer)
	}
	return sdk.Ref{Kind: req.Kind, Name: fixtureTypes[req.Kind] + "/" + l.ns + "/" + req.Name}, err
}

func (l lab) witness(_ context.Context, ref sdk.Ref) (bool, error) {
	parts := strings.Split(ref.Name, "/")
	collection, _, _ := strings.Cut(parts[0], ".")
	status, answer, err := l.cluster.Send(http.MethodGet, l.path(collection+"/"+parts[2]), "")
	if err == nil && status != http.StatusOK && status != http.StatusNotFound {
		err = fmt.Errorf("%d: %s", status, answer)
	}
	return status == http.StatusOK, err
}

func TestConformance(t *testing.T) {
	l := parallel(t)
	front, nowhere := l.cluster.Front(t), l.cluster.Front(t)
	nowhere.Intercept(hangUp)
	l = l.as(front.Admin)
	l.sh(`kubectl config set-cluster nowhere --insecure-skip-tls-verify --server ` + nowhere.Admin.Server + `
kubectl config set-context nowhere --cluster nowhere --user test`)
	const noSandbox = "an object has no such state"
	conformance.Test(t, conformance.Config{
		Plugin: plugin.Config{Path: rig.Build(t, "cmd/reaper-plugin-kubernetes"), Env: l.Env, Open: sdk.OpenRequest{CacheDir: l.Cache}},
		Kinds:  []sdk.Kind{"object", "workload", "rbac"},
		Unsupported: map[conformance.Feature]string{
			conformance.Create: "clients create", conformance.Exec: "kubectl does that", conformance.Stopped: noSandbox, conformance.Paused: noSandbox,
		},
		Create: l.fixture, Witness: l.witness, Unreachable: "nowhere",
		CaptureClient: func(_ context.Context, env map[string]string, req sdk.CreateRequest) (sdk.Ref, error) {
			// Without the rest of the list, which a stopped capture would leave kubectl to fall back on.
			overlay, _, _ := strings.Cut(env["KUBECONFIG"], ":")
			out, err := l.Command("kubectl", "--kubeconfig", overlay, "create", "configmap", req.Name).CombinedOutput()
			if err != nil {
				return sdk.Ref{}, fmt.Errorf("%w: %s", err, out)
			}
			return sdk.Ref{Kind: req.Kind, Name: "configmaps/" + l.ns + "/" + req.Name}, nil
		},
		Outage: func(context.Context) (func() error, error) {
			front.Intercept(hangUp)
			return func() error { front.Intercept(nil); return nil }, nil
		},
		Stall: func(context.Context) (conformance.Stall, error) { return stall.Requests(front.Intercept), nil },
	})
}

func hangUp(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) }
