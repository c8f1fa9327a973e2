package filebackend

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reaper/reaper/internal/sharing"
	"github.com/reaper/reaper/sdk"
)

var kinds = []sdk.Kind{sdk.Sandbox, sdk.Network}

// Folder is an endpoint. Its methods let a test make and witness resources without the backend.
type Folder string

// Faults make the backend misbehave. They are read anew at each call.
type Faults struct {
	Identity string
	Settle   time.Duration
	NoLabels bool
	// Hold blocks every removal until it is unset, and Delay for a time.
	Hold  bool
	Delay time.Duration
	// BusyFor and CrashFor are how many tries of each removal fail as transient, or end the plugin.
	BusyFor, CrashFor int
	// Stuck names always fail, and a share FailureRate of all calls does, as permanent.
	Stuck       map[string]bool
	FailureRate float64
	ListFails   bool
	// HoldLists blocks every listing until it is unset.
	HoldLists bool
}

// SetFaults replaces the faults.
func (f Folder) SetFaults(faults Faults) error {
	staged, err := stage(f, faults)
	if err != nil {
		return err
	}
	return sharing.Retry(func() error { return os.Rename(staged, filepath.Join(string(f), "faults.json")) })
}

func (f Folder) faults() (faults Faults) {
	data, _ := sharing.ReadFile(filepath.Join(string(f), "faults.json"))
	_ = json.Unmarshal(data, &faults) // With no file there are none.
	return faults
}

func stage[T Faults | sdk.Resource](f Folder, value T) (path string, err error) {
	data, err := json.Marshal(value)
	if err != nil {
		return "", err
	}
	path = filepath.Join(string(f), "staged-"+newID())
	return path, os.WriteFile(path, data, 0o600)
}

func newID() string { return strings.ToLower(rand.Text()) }

func (f Folder) path(kind sdk.Kind, name string) string {
	return filepath.Join(string(f), string(kind), fmt.Sprintf("%x", sha256.Sum256([]byte(name))))
}

// Put makes a resource, unless its name is taken. By default it is a sandbox that was made now.
func (f Folder) Put(resource sdk.Resource) (sdk.Resource, error) {
	if resource.ID = newID(); resource.Kind == "" {
		resource.Kind = sdk.Sandbox
	}
	if resource.Created.IsZero() {
		resource.Created = time.Now()
	}
	staged, err := stage(f, resource)
	if err != nil {
		return resource, err
	}
	defer os.Remove(staged)
	path := f.path(resource.Kind, resource.Name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return resource, err
	}
	return resource, os.Link(staged, path)
}

// Has reports whether a resource of any kind has the name.
func (f Folder) Has(name string) bool {
	for _, kind := range kinds {
		if _, err := os.Stat(f.path(kind, name)); err == nil {
			return true
		}
	}
	return false
}

// Resources lists one kind.
func (f Folder) Resources(kind sdk.Kind) (resources []sdk.Resource, err error) {
	files, err := os.ReadDir(filepath.Join(string(f), string(kind)))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, file := range files {
		resource, err := f.read(filepath.Join(string(f), string(kind), file.Name()))
		if err == nil {
			resources = append(resources, resource)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return resources, nil
}

func (Folder) read(path string) (resource sdk.Resource, err error) {
	data, err := sharing.ReadFile(path)
	if err != nil {
		return resource, err
	}
	return resource, json.Unmarshal(data, &resource)
}

func (f Folder) note(call, name string) error {
	file, err := os.OpenFile(filepath.Join(string(f), "calls"), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(file, "%s %q\n", call, name)
	return errors.Join(err, file.Close())
}

// Calls counts the calls that have begun: "open" with no name, or "remove" with one.
func (f Folder) Calls(call, name string) int {
	data, _ := os.ReadFile(filepath.Join(string(f), "calls"))
	return strings.Count(string(data), fmt.Sprintf("%s %q\n", call, name))
}

// Expect checks that exactly these sandboxes exist.
func (f Folder) Expect(t testing.TB, want ...string) {
	t.Helper()
	resources, err := f.Resources(sdk.Sandbox)
	var got []string
	for _, resource := range resources {
		got = append(got, resource.Name)
	}
	if slices.Sort(got); err != nil || !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Fatalf("the backend has %q, want %q (error: %v)", got, want, err)
	}
}
