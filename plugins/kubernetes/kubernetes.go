// Package kubernetes is the backend for a Kubernetes cluster. Its target is a kubeconfig context.
//
// A resource is an object of any type. Its name is TYPE/NAMESPACE/NAME, such as deployments.apps/shop/web,
// or TYPE/NAME where the type has no namespaces. Its id is that name, a slash and the UID.
package kubernetes

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reaper/reaper/plugins/kubernetes/internal/capture"
	"github.com/reaper/reaper/plugins/kubernetes/internal/cluster"
	"github.com/reaper/reaper/plugins/kubernetes/internal/kubeconfig"
	"github.com/reaper/reaper/sdk"
)

const (
	// concurrency is high since a removal mostly waits. The client bounds the requests.
	concurrency = 512
	settle      = 3 * time.Second
	// openPatience keeps a cluster that is out of reach from holding up `reaper doctor`.
	openPatience = 15 * time.Second
)

type backend struct {
	client   *cluster.Client
	context  kubeconfig.Context
	cacheDir string
}

var (
	_ sdk.Examiner       = (*backend)(nil)
	_ sdk.Remover        = (*backend)(nil)
	_ sdk.DeadlineSetter = (*backend)(nil)
	_ sdk.Capturer       = (*backend)(nil)
	_ sdk.Resolver       = (*backend)(nil)
)

// Open is the backend's [sdk.Opener].
func Open(ctx context.Context, req sdk.OpenRequest) (sdk.Backend, sdk.Description, error) {
	found, err := kubeconfig.Find(req.Target, req.Program)
	if err != nil {
		return nil, sdk.Description{}, err
	}
	config, err := found.Rest()
	if err != nil {
		return nil, sdk.Description{}, err
	}
	b := &backend{context: found, cacheDir: req.CacheDir}
	if b.client, err = cluster.New(config, found.Namespace); err != nil {
		return nil, sdk.Description{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, openPatience)
	defer cancel()
	var discovering errgroup.Group
	discovering.Go(func() error {
		_, err := b.client.Discover(ctx)
		return err
	})
	identity, err := b.identify(ctx)
	if discoveryErr := discovering.Wait(); err == nil {
		err = discoveryErr
	}
	if err != nil {
		return nil, sdk.Description{}, fmt.Errorf("context %q: %w", found.Name, err)
	}
	return b, b.describe(identity), nil
}

// identify returns the UID of kube-system or, for a user who may not read that, of the context's namespace.
func (b *backend) identify(ctx context.Context) (string, error) {
	if !b.context.Confined {
		system, err := b.client.Get(ctx, cluster.Address{Type: cluster.Namespaces, Name: "kube-system"})
		if !cluster.Refused(err, http.StatusForbidden) {
			return "cluster:" + string(system.UID), err
		}
		b.context.Confined = true
	}
	own, err := b.client.Get(ctx, cluster.Address{Type: cluster.Namespaces, Name: b.context.Namespace})
	if cluster.IsAbsent(err) || cluster.Refused(err, http.StatusForbidden) {
		return "", nil
	}
	return "namespace:" + string(own.UID), err
}

func (b *backend) describe(identity string) sdk.Description {
	host := b.client.Server.Hostname()
	d := sdk.Description{
		Endpoint: b.context.Endpoint(), Identity: identity, Program: b.context.Source(),
		Local: host == "localhost" || net.ParseIP(host).IsLoopback() || net.ParseIP(host).IsUnspecified(), // k3d writes 0.0.0.0.
		Kinds: cluster.Kinds(), Concurrency: concurrency, Settle: settle,
		Capabilities: sdk.Capabilities{Labels: true, Capture: true, Examine: true, Remove: true, Resolve: true, SetDeadline: true, DeadlineStep: time.Second},
		Notes: []string{
			fmt.Sprintf("the context is %q, and its namespace %q.", b.context.Name, b.context.Namespace),
			"a client escapes capture if it has --kubeconfig, another user's context, or a pod's own credentials.",
			"if this machine is lost, --lease and --deadline remove only objects that are in a namespace.",
		},
	}
	if b.context.Confined {
		d.Notes = append(d.Notes, fmt.Sprintf("this user may not see the whole cluster, so a search by label may cover only namespace %q.", b.context.Namespace))
	}
	return d
}

func (*backend) Classify(err error) sdk.Verdict { return sdk.Classify(err) }

func (b *backend) Capture(ctx context.Context, req sdk.CaptureRequest) (sdk.Capture, error) {
	return capture.Start(ctx, capture.Upstream{Client: b.client, Context: b.context, CacheDir: b.cacheDir}, req)
}

// catalogFor refuses a kind that was not declared.
func (b *backend) catalogFor(ctx context.Context, kind sdk.Kind) (*cluster.Catalog, error) {
	if !slices.Contains(cluster.Kinds(), kind) {
		return nil, fmt.Errorf("a cluster has no kind %q", kind)
	}
	return b.client.CatalogFor(ctx, kind)
}
