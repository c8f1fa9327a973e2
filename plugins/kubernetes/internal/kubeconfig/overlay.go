package kubeconfig

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
)

const (
	// captureName is that of the cluster and the user in an overlay.
	captureName = "reaper-capture"
	// realVariable has what KUBECONFIG was outside a capture.
	realVariable = "REAPER_KUBECONFIG"
	// lockingTime is more than passes between a folder's making and its locking.
	lockingTime = time.Minute
)

// Door is how clients reach a capture.
type Door struct {
	URL, Token string
	// Certificate is in PEM.
	Certificate []byte
}

// Overlay is a private kubeconfig that leads to a capture.
type Overlay struct {
	// Env makes clients read it.
	Env map[string]string

	dir  string
	lock *flock.Flock
}

// Overlay sends each context that has this one's cluster and user through a door. Others stay as they are.
func (c Context) Overlay(cacheDir string, door Door) (*Overlay, error) {
	config := api.NewConfig()
	config.CurrentContext = c.Name
	config.Clusters[captureName] = &api.Cluster{Server: door.URL, CertificateAuthorityData: door.Certificate}
	config.AuthInfos[captureName] = &api.AuthInfo{Token: door.Token}
	own := c.config.Contexts[c.Name]
	for name, context := range c.config.Contexts {
		if context.Cluster == own.Cluster && context.AuthInfo == own.AuthInfo {
			config.Contexts[name] = &api.Context{Cluster: captureName, AuthInfo: captureName, Namespace: context.Namespace}
		}
	}
	config.Contexts[c.Name].Namespace = c.Namespace

	o, err := newOverlay(filepath.Join(cmp.Or(cacheDir, os.TempDir()), "kubernetes-captures"))
	if err != nil {
		return nil, err
	}
	file := filepath.Join(o.dir, "kubeconfig")
	if err := clientcmd.WriteToFile(*config, file); err != nil {
		return nil, errors.Join(err, o.Remove())
	}
	// kubectl caches by port, so the user's own folder would grow with each run.
	o.Env = map[string]string{"KUBECONFIG": file, "KUBECACHEDIR": filepath.Join(o.dir, "cache"), realVariable: c.paths()}
	// Many test programs take the variable for one path, so it is a list only where that is needed.
	if len(config.Contexts) < len(c.config.Contexts) {
		o.Env["KUBECONFIG"] += string(filepath.ListSeparator) + c.paths()
	}
	return o, nil
}

func newOverlay(parent string) (*Overlay, error) {
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return nil, err
	}
	removeAbandoned(parent)
	dir, err := os.MkdirTemp(parent, "")
	if err != nil {
		return nil, err
	}
	o := overlayIn(dir)
	if err := o.lock.Lock(); err != nil {
		return nil, errors.Join(err, o.Remove())
	}
	return o, nil
}

func overlayIn(dir string) *Overlay {
	return &Overlay{dir: dir, lock: flock.New(filepath.Join(dir, "lock"))}
}

// removeAbandoned takes the overlays of plugins that were killed.
func removeAbandoned(parent string) {
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		if info, err := entry.Info(); err != nil || time.Since(info.ModTime()) < lockingTime {
			continue
		}
		o := overlayIn(filepath.Join(parent, entry.Name()))
		if locked, _ := o.lock.TryLock(); locked {
			_ = o.Remove() // The next capture tries again.
		}
	}
}

// Remove deletes the overlay.
func (o *Overlay) Remove() error { return errors.Join(o.lock.Unlock(), os.RemoveAll(o.dir)) }
