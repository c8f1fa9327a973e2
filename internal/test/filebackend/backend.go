// Package filebackend is a backend whose resources are files, and whose faults are set by a file.
// It is for what a real backend cannot be made to do on demand: hang, crash or fail at random.
package filebackend

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"time"

	"github.com/reaper/reaper/internal/sharing"
	"github.com/reaper/reaper/internal/sleep"
	"github.com/reaper/reaper/sdk"
)

// Variable names the ambient target, which is a Folder.
const Variable = "REAPER_TEST_FILES"

type backend struct{ Folder }

// Open is the backend's sdk.Opener.
func Open(_ context.Context, req sdk.OpenRequest) (sdk.Backend, sdk.Description, error) {
	folder := Folder(req.Target)
	if folder == "" {
		folder = Folder(os.Getenv(Variable))
	}
	if _, err := os.Stat(string(folder)); err != nil {
		return nil, sdk.Description{}, fmt.Errorf("no folder of resources: %w", err)
	}
	faults := folder.faults()
	return backend{folder}, sdk.Description{
		Endpoint: string(folder), Identity: faults.Identity, Settle: faults.Settle, Kinds: kinds, Concurrency: 16,
		Capabilities: sdk.Capabilities{Labels: !faults.NoLabels, Create: true},
	}, folder.note("open", "")
}

func (b backend) Classify(err error) sdk.Verdict { return sdk.Classify(err) }

func (b backend) List(ctx context.Context, filter sdk.Filter) ([]sdk.Resource, error) {
	for b.faults().HoldLists {
		if err := sleep.For(ctx, 5*time.Millisecond); err != nil {
			return nil, err
		}
	}
	if faults := b.faults(); faults.ListFails || rand.Float64() < faults.FailureRate {
		return nil, errors.New("the listing failed, as asked")
	}
	resources, err := b.Resources(filter.Kind)
	return filter.Select(resources), err
}

func (b backend) Create(_ context.Context, req sdk.CreateRequest) (sdk.Resource, error) {
	if req.Name == "" {
		req.Name = newID()
	}
	return b.Put(sdk.Resource{Ref: sdk.Ref{Kind: req.Kind, Name: req.Name}, Labels: req.Labels})
}

func (b backend) RemoveByName(ctx context.Context, ref sdk.Ref) error {
	if err := b.note("remove", ref.Name); err != nil {
		return err
	}
	if err := b.misbehave(ctx, ref); err != nil {
		return err
	}
	resource, err := b.read(b.path(ref.Kind, ref.Name))
	if err == nil && ref.ID != "" && ref.ID != resource.ID {
		return sdk.ErrGone
	}
	if err == nil {
		err = sharing.Retry(func() error { return os.Remove(b.path(ref.Kind, ref.Name)) })
	}
	if errors.Is(err, fs.ErrNotExist) {
		return sdk.ErrGone
	}
	return err
}

func (b backend) misbehave(ctx context.Context, ref sdk.Ref) error {
	for began := time.Now(); b.faults().Hold || time.Since(began) < b.faults().Delay; {
		if err := sleep.For(ctx, 5*time.Millisecond); err != nil {
			return err
		}
	}
	switch faults := b.faults(); {
	case faults.Stuck[ref.Name]:
		return errors.New("it is stuck, as asked")
	case rand.Float64() < faults.FailureRate:
		return errors.New("the removal failed, as asked")
	case faults.BusyFor > 0 && b.Calls("remove", ref.Name) <= faults.BusyFor:
		return sdk.Retry(errors.New("it is busy, as asked"), 0)
	case faults.CrashFor > 0 && b.Calls("remove", ref.Name) <= faults.CrashFor:
		os.Exit(3)
	}
	return nil
}
