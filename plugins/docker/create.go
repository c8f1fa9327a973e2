package docker

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/distribution/reference"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/reaper/reaper/plugins/docker/internal/stamp"
	"github.com/reaper/reaper/sdk"
)

func (b *backend) Create(ctx context.Context, req sdk.CreateRequest) (sdk.Resource, error) {
	req.Kind = cmp.Or(req.Kind, sdk.Sandbox)
	req.Name = cmp.Or(req.Name, "reaper-"+strings.ToLower(rand.Text()[:12]))
	if req.Kind == sdk.Image {
		req.Name = fullTag(req.Name)
	}
	// The engine would answer with the existing volume, move the tag, or make a second network.
	filter := sdk.Filter{Kind: req.Kind, Names: []string{req.Name}}
	found, err := b.List(ctx, filter)
	if err != nil {
		return sdk.Resource{}, err
	}
	if len(found) > 0 {
		return sdk.Resource{}, fmt.Errorf("%s %q exists already; choose another name", req.Kind, req.Name)
	}
	if err := b.create(ctx, req); err != nil {
		return sdk.Resource{}, b.explain(fmt.Errorf("create %s %q: %w", req.Kind, req.Name, err))
	}
	if found, err = b.List(ctx, filter); err != nil {
		return sdk.Resource{}, err
	}
	if len(found) == 0 {
		return sdk.Resource{}, fmt.Errorf("the engine accepted %s %q, but does not list it", req.Kind, req.Name)
	}
	return found[0], nil
}

func (b *backend) create(ctx context.Context, req sdk.CreateRequest) (err error) {
	switch req.Kind {
	case sdk.Sandbox:
		err = b.createContainer(ctx, req)
	case sdk.Network:
		_, err = b.api.NetworkCreate(ctx, req.Name, client.NetworkCreateOptions{Labels: req.Labels})
	case sdk.Volume:
		_, err = b.api.VolumeCreate(ctx, client.VolumeCreateOptions{Name: req.Name, Labels: req.Labels})
	case sdk.Image:
		err = b.createImage(ctx, req)
	default:
		err = unknownKind(req.Kind)
	}
	return err
}

func (b *backend) createContainer(ctx context.Context, req sdk.CreateRequest) error {
	switch {
	case req.Image == "":
		return errors.New("a container needs an image; name one that the engine has")
	case strings.HasPrefix(req.Name, "/"): // The engine would drop the slash, and the ledger would not.
		return errors.New("a container's name cannot begin with a slash")
	case req.State != "" && req.State != sdk.Running && req.State != sdk.Stopped && req.State != sdk.Paused:
		return fmt.Errorf("no container can be left %q; ask for running, stopped or paused", req.State)
	}
	created, err := b.api.ContainerCreate(ctx, client.ContainerCreateOptions{
		Name:   req.Name,
		Config: &container.Config{Image: req.Image, Cmd: req.Command, Labels: stamp.Container(req.Labels, req.Image)},
	})
	if errdefs.IsNotFound(err) {
		return fmt.Errorf("%w; pull or build it first", err)
	}
	if err != nil || req.State == sdk.Stopped {
		return err
	}
	if _, err = b.api.ContainerStart(ctx, created.ID, client.ContainerStartOptions{}); err == nil && req.State == sdk.Paused {
		_, err = b.api.ContainerPause(ctx, created.ID, client.ContainerPauseOptions{})
	}
	if err != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer cancel()
		return errors.Join(err, b.removeContainer(ctx, created.ID, withParts))
	}
	return nil
}

// createImage makes an image with no files.
func (b *backend) createImage(ctx context.Context, req sdk.CreateRequest) error {
	if _, err := reference.ParseNormalizedNamed(req.Name); err != nil {
		return err
	}
	// A folder makes the layer its own. The containerd store can lose one that another image is being deleted with.
	var empty bytes.Buffer
	layer := tar.NewWriter(&empty)
	if err := errors.Join(layer.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: rand.Text() + "/", Mode: 0o755}), layer.Close()); err != nil {
		return err
	}
	// A change is a line of a Dockerfile.
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`, `$`, `\$`).Replace
	var changes []string
	for key, value := range stamp.Image(req.Labels, b.engineNow()) {
		if strings.ContainsAny(key+value, "\r\n") {
			return fmt.Errorf("an image's label %q cannot hold a line break", key)
		}
		changes = append(changes, `LABEL "`+quote(key)+`"="`+quote(value)+`"`)
	}
	progress, err := b.api.ImageImport(ctx, client.ImageImportSource{Source: &empty, SourceName: "-"}, req.Name, client.ImageImportOptions{Changes: changes})
	if err != nil {
		return err
	}
	defer progress.Close()
	_, err = io.Copy(io.Discard, progress)
	return err
}
