// Package dispatch finds each backend's plugin, starts it when there is work for it, and bounds and
// retries the calls to it.
package dispatch

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/reaper/reaper/core/internal/reserve"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/internal/text"
	"github.com/reaper/reaper/sdk"
	"github.com/reaper/reaper/sdk/plugin"
)

const pluginPrefix = "reaper-plugin-"

// ErrNoPlugin means that nothing serves a backend.
var ErrNoPlugin = errors.New("no plugin")

// Target is a backend and where to reach it. An empty Endpoint means the ambient one.
type Target struct {
	Backend, Endpoint string
}

// ParseTarget reads NAME[:TARGET].
func ParseTarget(s string) (Target, error) {
	name, endpoint, _ := strings.Cut(s, ":")
	target := Target{Backend: ledger.BackendName(name), Endpoint: endpoint}
	if !isBackendName(target.Backend) {
		return Target{}, fmt.Errorf("%q is not a backend: write NAME or NAME:TARGET, such as docker or remote-api:e2b", s)
	}
	return target, nil
}

func isBackendName(name string) bool {
	return name != "" && strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789._-") == ""
}

// Catalog knows what serves each backend.
type Catalog struct {
	// InProcess backends win over plugins, and an earlier folder over a later one.
	InProcess map[string]sdk.Opener
	Dirs      []string
	// Named means that the user chose Dirs, in place of the default ones.
	Named       bool
	CacheDir    string
	CallTimeout time.Duration
	Logger      hclog.Logger
	// Held, if set, stands in for plugins that have been deleted.
	Held *Held
}

// Find returns the path of a backend's plugin, which is empty for one that is in-process.
func (c Catalog) Find(backend string) (string, error) {
	if c.InProcess[backend] != nil {
		return "", nil
	}
	file := pluginPrefix + backend
	if runtime.GOOS == "windows" {
		file += ".exe"
	}
	held, stat := c.Held.Files()[backend] != nil, os.Lstat
	if held {
		stat = os.Stat // An uninstall may leave a link behind.
	}
	for _, dir := range c.Dirs {
		path := filepath.Join(dir, file)
		if _, err := stat(path); err == nil && isBackendName(backend) {
			return path, nil
		}
	}
	if held {
		path, err := c.Held.copyOf(backend)
		if err != nil {
			return "", fmt.Errorf("%w for backend %q: it has been deleted, and cannot be put back: %w", ErrNoPlugin, backend, err)
		}
		return path, nil
	}
	remedy := "or name its folder with --plugins-dir or REAPER_PLUGINS_DIR"
	if c.Named {
		remedy = "or add its folder to --plugins-dir or REAPER_PLUGINS_DIR, which replaced the default folders"
	}
	return "", fmt.Errorf("%w for backend %q: put %q in %s, %s", ErrNoPlugin, backend, file, strings.Join(c.Dirs, " or "), remedy)
}

// Backends returns the names for which Find succeeds, sorted.
func (c Catalog) Backends() []string {
	names := slices.Collect(maps.Keys(c.InProcess))
	for _, dir := range c.Dirs {
		files, _ := os.ReadDir(dir)
		for _, file := range files {
			name, ok := strings.CutPrefix(strings.TrimSuffix(file.Name(), ".exe"), pluginPrefix)
			if !ok {
				continue
			}
			if _, err := c.Find(name); err == nil {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (c Catalog) open(ctx context.Context, target Target, program string) (sdk.Backend, sdk.Description, error) {
	request := sdk.OpenRequest{Target: target.Endpoint, Program: program, CacheDir: c.CacheDir}
	if open := c.InProcess[target.Backend]; open != nil {
		ctx, cancel := context.WithTimeout(ctx, c.CallTimeout)
		defer cancel()
		return open(ctx, request)
	}
	path, err := c.Find(target.Backend)
	if err != nil {
		return nil, sdk.Description{}, fmt.Errorf("%w%s", err, text.Suggest(target.Backend, c.Backends()))
	}
	var client *plugin.Client
	// Its socket needs a folder, which is often on the cache folder's disk.
	err = reserve.In(c.CacheDir).Spend(func() (err error) {
		client, err = plugin.Launch(ctx, plugin.Config{Path: path, Open: request, CallTimeout: c.CallTimeout, Logger: c.Logger.Named(target.Backend)})
		return err
	})
	if err != nil {
		return nil, sdk.Description{}, err
	}
	return client, client.Description(), nil
}

// OutOfReach is the error for a record that is kept, since it is not this process's to open.
type OutOfReach struct {
	Reason ledger.Reason
	Detail string
}

func (o OutOfReach) Error() string { return o.Detail }
