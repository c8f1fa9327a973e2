package docker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/client"

	"github.com/reaper/reaper/sdk"
)

// The Docker client refuses a whole listing over one address that it cannot parse, such as the
// "<nil>" that Podman gives as a network's gateway. These types read only what is needed.
type (
	containerSummary struct {
		ID, ImageID, State string
		Names              []string
		Created            int64
		Labels             sdk.Labels
		Mounts             []mountSummary
		NetworkSettings    struct {
			Networks map[string]struct{ NetworkID string }
		}
	}
	mountSummary struct {
		Type, Name, Source, Destination string
		RW                              bool
	}
	containerDetails struct {
		ID, Name, Image string
		Created         time.Time
		State           struct {
			Status          string
			Running, Paused bool
		}
		Config struct {
			Image       string
			Env         []string
			Labels      sdk.Labels
			StopTimeout *int
		}
		HostConfig struct {
			AutoRemove                    bool
			PidMode, IpcMode, NetworkMode string
			Binds, VolumesFrom            []string
			Mounts                        []struct{ Source, Target string }
			Tmpfs                         map[string]string
		}
		Mounts []mountSummary
	}
	networkSummary struct {
		ID, Name string
		Created  time.Time
		Labels   sdk.Labels
	}
)

func (b *backend) containers(ctx context.Context, filters client.Filters) ([]containerSummary, error) {
	return fetchList[containerSummary](ctx, b, "/containers/json", filters)
}

func (b *backend) networks(ctx context.Context, filters client.Filters) ([]networkSummary, error) {
	return fetchList[networkSummary](ctx, b, "/networks", filters)
}

// inspect takes a name as the engine does: an id's prefix will do.
func (b *backend) inspect(ctx context.Context, container string) (containerDetails, error) {
	return fetch[containerDetails](ctx, b, "/containers/"+strings.TrimPrefix(container, "/")+"/json", nil)
}

// peek implements [capture.Engine].Peek.
func (b *backend) peek(ctx context.Context, kind sdk.Kind, name string) (sdk.Resource, error) {
	name = strings.TrimPrefix(name, "/")
	path := map[sdk.Kind]string{sdk.Sandbox: "/containers/" + name + "/json", sdk.Network: "/networks/" + name, sdk.Volume: "/volumes/" + name}[kind]
	found, err := fetch[struct {
		ID, Name string
		Labels   sdk.Labels
		Config   struct{ Labels sdk.Labels }
	}](ctx, b, path, nil)
	if kind == sdk.Sandbox {
		found.Labels = found.Config.Labels
	}
	return sdk.Resource{Ref: sdk.Ref{Kind: kind, Name: strings.TrimPrefix(found.Name, "/"), ID: found.ID}, Labels: found.Labels}, err
}

func fetchList[T any](ctx context.Context, b *backend, path string, filters client.Filters) ([]T, error) {
	query := url.Values{"all": {"1"}}
	if len(filters) > 0 {
		encoded, err := json.Marshal(filters)
		if err != nil {
			return nil, err
		}
		query.Set("filters", string(encoded))
	}
	return fetch[[]T](ctx, b, path, query)
}

func fetch[T any](ctx context.Context, b *backend, path string, query url.Values) (value T, err error) {
	host, prefix := b.endpoint.HTTPHost()
	address := url.URL{Scheme: "http", Host: host, Path: prefix + "/v" + b.api.ClientVersion() + path, RawQuery: query.Encode()}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return value, err
	}
	resp, err := b.http.Do(req)
	if err != nil {
		return value, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return value, err
	}
	if resp.StatusCode != http.StatusOK {
		message := fmt.Sprintf("the Docker engine at %s answered %s with %s: %.300s", b.endpoint, path, resp.Status, strings.TrimSpace(string(body)))
		switch {
		case resp.StatusCode >= http.StatusInternalServerError:
			return value, sdk.Retry(errors.New(message), downWait)
		case resp.StatusCode == http.StatusNotFound:
			return value, errdefs.ErrNotFound.WithMessage(message)
		case resp.StatusCode == http.StatusBadRequest:
			return value, errdefs.ErrInvalidArgument.WithMessage(message)
		}
		return value, errors.New(message)
	}
	if err := json.Unmarshal(body, &value); err != nil {
		return value, fmt.Errorf("cannot read %s from the Docker engine at %s: %w", path, b.endpoint, err)
	}
	return value, nil
}
