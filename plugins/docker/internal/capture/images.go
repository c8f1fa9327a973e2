package capture

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/client"

	"github.com/reaper/reaper/plugins/docker/internal/stamp"
	"github.com/reaper/reaper/sdk"
)

func (p *proxy) prepareBuild(r *http.Request) error {
	if err := p.joinSession(r, buildLabels(r)); err != nil {
		return err
	}
	if p.captures(sdk.Image) {
		return p.stampBuild(r)
	}
	p.stampOwnBuild(r)
	return nil
}

func (p *proxy) stampBuild(r *http.Request) error {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return fmt.Errorf("its query is malformed: %w", err)
	}
	var given sdk.Labels
	if json.Unmarshal([]byte(cmp.Or(query.Get("labels"), "{}")), &given) != nil {
		return errors.New(`its "labels" is not an object of strings`)
	}
	labels, err := p.imageLabels(r.Context(), query["t"], given)
	if labels != nil {
		query.Set("labels", string(encode(labels)))
		r.URL.RawQuery = query.Encode()
	}
	return err
}

// stampOwnBuild is for a run that does not capture images. A build that the client has labelled as
// the run's gets a stamp all the same, so that the steps of that build can go with it.
func (p *proxy) stampOwnBuild(r *http.Request) {
	query, err := url.ParseQuery(r.URL.RawQuery)
	var given sdk.Labels
	if err == nil && json.Unmarshal([]byte(query.Get("labels")), &given) == nil && p.owns(given) {
		query.Set("labels", string(encode(stamp.Image(given, p.engine.Now()))))
		r.URL.RawQuery = query.Encode()
	}
}

// stampImport leaves pulls alone: they use the same call, and take no labels.
func (p *proxy) stampImport(r *http.Request) error {
	query := r.URL.Query()
	if query.Get("fromImage") != "" || query.Get("fromSrc") == "" {
		return nil
	}
	labels, err := p.imageLabels(r.Context(), repoTag(query), nil)
	addChanges(r.URL, labels)
	return err
}

// stampCommit blanks the ties to a run that the image would inherit, and hand on to any client.
func (p *proxy) stampCommit(r *http.Request, body []byte) ([]byte, error) {
	query := r.URL.Query()
	source, err := p.engine.API.ContainerInspect(r.Context(), query.Get("container"), client.ContainerInspectOptions{})
	if errdefs.IsNotFound(err) || errdefs.IsInvalidArgument(err) || err == nil && source.Container.Config == nil {
		return body, nil // The engine has its own words for this.
	}
	if err != nil {
		return nil, engineError{err}
	}
	changes := sdk.Labels{}
	for _, key := range stamp.Keys() {
		if source.Container.Config.Labels[key] != "" {
			changes[key] = ""
		}
	}
	if p.captures(sdk.Image) {
		labels, err := p.imageLabels(r.Context(), repoTag(query), nil)
		if err != nil {
			return nil, err
		}
		maps.Copy(changes, labels)
	}
	addChanges(r.URL, changes)
	return body, nil
}

// imageLabels returns the labels for a new image, or nil if it is not the run's: the removal of an
// image that takes over somebody's tag would take that tag too.
func (p *proxy) imageLabels(ctx context.Context, tags []string, given sdk.Labels) (sdk.Labels, error) {
	if given.KeepAlive() || p.ryuk.OptsOut(given) {
		return nil, nil
	}
	if len(tags) > 0 {
		found, err := p.engine.Backend.List(ctx, sdk.Filter{Kind: sdk.Image, Names: tags})
		if err != nil {
			return nil, engineError{err}
		}
		if slices.ContainsFunc(found, func(r sdk.Resource) bool { return !r.Labels.Contain(p.request.Labels) }) {
			return nil, nil
		}
	}
	labels := sdk.Labels{}
	maps.Copy(labels, given)
	p.claim(labels)
	return stamp.Image(labels, p.engine.Now()), nil
}

func repoTag(query url.Values) []string {
	if query.Get("repo") == "" {
		return nil
	}
	return []string{strings.TrimSuffix(query.Get("repo")+":"+query.Get("tag"), ":")}
}

// addChanges puts labels before the client's own changes, which therefore win.
func addChanges(u *url.URL, labels sdk.Labels) {
	changes := url.Values{}
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		changes.Add("changes", fmt.Sprintf("LABEL %q=%q", key, labels[key]))
	}
	if len(changes) > 0 {
		u.RawQuery = changes.Encode() + "&" + u.RawQuery
	}
}
