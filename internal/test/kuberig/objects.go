//go:build unix

package kuberig

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/reaper/reaper/internal/test/rig"
)

// Object is what tests look at.
type Object struct {
	Metadata struct {
		Name, UID, DeletionTimestamp string
		Labels                       map[string]string
		Finalizers                   []string
		OwnerReferences              []struct{ Name string }
	}
	Data  map[string]string
	Items []Object
}

// Send makes a request as the admin, straight to the API server. A body is YAML, or for a PATCH a JSON merge patch.
func (c *Cluster) Send(method, path, body string) (status int, answer []byte, err error) {
	format := "application/yaml"
	if method == http.MethodPatch {
		format = "application/merge-patch+json"
	}
	return c.send(method, path, body, http.Header{"Content-Type": {format}})
}

func (c *Cluster) send(method, path, body string, header http.Header) (status int, answer []byte, err error) {
	request, err := http.NewRequest(method, c.Admin.Server+path, strings.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	header.Set("Authorization", "Bearer "+c.Admin.Token)
	header.Set("User-Agent", "stranger")
	request.Header = header
	response, err := c.client.Do(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	answer, err = io.ReadAll(response.Body)
	return response.StatusCode, answer, err
}

// Do is Send for what must succeed.
func (c *Cluster) Do(t testing.TB, method, path, body string) (o Object) {
	t.Helper()
	status, answer, err := c.Send(method, path, body)
	if rig.Check(t, err); status/100 != 2 {
		t.Fatalf("%s %s gave %d: %s", method, path, status, answer)
	}
	rig.Check(t, json.Unmarshal(answer, &o))
	return o
}

// Get returns an object, or a list.
func (c *Cluster) Get(t testing.TB, path string) Object {
	t.Helper()
	return c.Do(t, http.MethodGet, path, "")
}

// Has reports whether an object exists, even if it is being deleted.
func (c *Cluster) Has(t testing.TB, path string) bool {
	t.Helper()
	status, answer, err := c.Send(http.MethodGet, path, "")
	if rig.Check(t, err); status != http.StatusOK && status != http.StatusNotFound {
		t.Fatalf("GET %s gave %d: %s", path, status, answer)
	}
	return status == http.StatusOK
}
