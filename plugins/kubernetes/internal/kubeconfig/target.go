// Package kubeconfig finds the context that a target means, and writes the file that points clients at a capture.
package kubeconfig

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
)

// Context is one context of a kubeconfig.
type Context struct {
	Name string
	// Server is its cluster's URL, with no credential in it.
	Server string
	// Namespace is the one that is meant where none is named.
	Namespace string
	// Confined means that the target was an endpoint which names the namespace.
	Confined bool

	files  []string
	config *api.Config
}

// Find resolves a target: nothing for the current context, a context's name, or an [Context.Endpoint].
// source is an earlier [Context.Source], or empty.
func Find(target, source string) (Context, error) {
	server, namespace, confined := strings.Cut(target, "#")
	isEndpoint := strings.HasPrefix(target, "https://") || strings.HasPrefix(target, "http://")
	c, err := recorded(source)
	// A job's kubeconfig often goes with the job. Any other way to the same server will do.
	if err != nil || c.serverOf(c.Name) != server {
		if c, err = ambient(); err != nil {
			return c, err
		}
		names := slices.Sorted(maps.Keys(c.config.Contexts))
		switch {
		case isEndpoint:
			names = slices.DeleteFunc(append([]string{c.Name}, names...), func(name string) bool { return c.serverOf(name) != server })
			if len(names) == 0 {
				return c, fmt.Errorf("no context in %s is for %s; set KUBECONFIG to a file that has one", c.paths(), withoutUser(server))
			}
			c.Name = names[0]
		case target == "" && c.Name == "":
			return c, fmt.Errorf("%s has no current context; name one, as in kubernetes:%s", c.paths(), names[0])
		case c.config.Contexts[cmp.Or(target, c.Name)] == nil:
			return c, fmt.Errorf("%s has no context %q; it has %q", c.paths(), cmp.Or(target, c.Name), names)
		default:
			c.Name = cmp.Or(target, c.Name)
		}
	}
	if c.Server = c.serverOf(c.Name); c.Server == "" {
		return c, fmt.Errorf("context %q in %s has no server", c.Name, c.paths())
	}
	c.Namespace = cmp.Or(c.config.Contexts[c.Name].Namespace, "default")
	if c.Confined = isEndpoint && confined; c.Confined {
		c.Namespace = namespace
	}
	return c, nil
}

// Endpoint names the cluster in the same way on any machine. For a user who is confined, it has the namespace too.
func (c Context) Endpoint() string {
	if c.Confined {
		return c.Server + "#" + c.Namespace
	}
	return c.Server
}

// Source says where on this machine the context was found.
func (c Context) Source() string { return c.paths() + "#" + url.PathEscape(c.Name) }

// Rest returns what a client needs to reach the cluster.
func (c Context) Rest() (*rest.Config, error) {
	config, err := clientcmd.NewNonInteractiveClientConfig(*c.config, c.Name, &clientcmd.ConfigOverrides{}, nil).ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("context %q in %s: %w", c.Name, c.paths(), err)
	}
	if config.UserAgent = "reaper"; config.ExecProvider != nil {
		config.ExecProvider.StdinUnavailable, config.ExecProvider.StdinUnavailableMessage = true, "reaper has no terminal; log in first"
	}
	return config, nil
}

func (c Context) paths() string { return strings.Join(c.files, string(filepath.ListSeparator)) }

func (c Context) serverOf(name string) string {
	if context := c.config.Contexts[name]; context != nil && c.config.Clusters[context.Cluster] != nil {
		return withoutUser(c.config.Clusters[context.Cluster].Server)
	}
	return ""
}

func withoutUser(server string) string {
	if server != "" && !strings.Contains(server, "://") {
		server = "https://" + server
	}
	parsed, err := url.Parse(server)
	if err != nil {
		return ""
	}
	parsed.User, parsed.RawQuery, parsed.Fragment = nil, "", ""
	return strings.TrimSuffix(parsed.String(), "/")
}

func recorded(source string) (Context, error) {
	i := strings.LastIndexByte(source, '#')
	if i < 0 {
		return Context{}, errors.New("no kubeconfig was recorded")
	}
	c, err := load(filepath.SplitList(source[:i]))
	if err == nil {
		c.Name, err = url.PathUnescape(source[i+1:])
	}
	return c, err
}

// ambient sees through a capture: the context is the one that its clients are in, and the rest is the real thing.
func ambient() (Context, error) {
	seen, err := load(clientcmd.NewDefaultClientConfigLoadingRules().Precedence)
	if err != nil || seen.config.Clusters[captureName] == nil {
		return seen, err
	}
	overlay := seen.config.Clusters[captureName].LocationOfOrigin
	others := slices.DeleteFunc(seen.files, func(file string) bool { return file == overlay })
	c, err := load(slices.Concat(others, filepath.SplitList(os.Getenv(realVariable))))
	if err != nil {
		return c, err
	}
	for name, context := range seen.config.Contexts {
		if behind := c.config.Contexts[name]; behind != nil {
			behind.Namespace = context.Namespace
		}
	}
	c.Name = seen.Name
	return c, nil
}

// load never falls back on localhost, as kubectl does.
func load(files []string) (c Context, err error) {
	for _, file := range files {
		if absolute, err := filepath.Abs(file); err == nil && file != "" && !slices.Contains(c.files, absolute) {
			c.files = append(c.files, absolute)
		}
	}
	if c.config, err = (&clientcmd.ClientConfigLoadingRules{Precedence: c.files}).Load(); err != nil {
		return c, err
	}
	if c.Name = c.config.CurrentContext; len(c.config.Contexts) == 0 {
		return c, fmt.Errorf("no cluster is configured: there is no context in %s", cmp.Or(c.paths(), "KUBECONFIG"))
	}
	return c, nil
}
