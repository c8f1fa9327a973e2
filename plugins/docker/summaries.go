package docker

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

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
	mountSummary   struct{ Type, Name string }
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

func fetchList[T any](ctx context.Context, b *backend, path string, filters client.Filters) ([]T, error) {
	query := url.Values{"all": {"1"}}
	if len(filters) > 0 {
		encoded, err := json.Marshal(filters)
		if err != nil {
			return nil, err
		}
		query.Set("filters", string(encoded))
	}
	host, prefix := b.endpoint.HTTPHost()
	address := url.URL{Scheme: "http", Host: host, Path: prefix + "/v" + b.api.ClientVersion() + path, RawQuery: query.Encode()}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return nil, err
	}
	resp, err := b.http.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode != http.StatusOK {
		err := fmt.Errorf("the Docker engine at %s answered %s with %s: %.300s", b.endpoint, path, resp.Status, strings.TrimSpace(string(body)))
		if resp.StatusCode >= http.StatusInternalServerError {
			err = sdk.Retry(err, downWait)
		}
		return nil, err
	}
	var list []T
	if err := json.Unmarshal(body, &list); err != nil {
		return nil, fmt.Errorf("cannot read %s from the Docker engine at %s: %w", path, b.endpoint, err)
	}
	return list, nil
}
