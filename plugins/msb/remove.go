package msb

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/reaper/reaper/sdk"
)

// stopPatience outlasts the ten seconds that a slow guest takes to shut down.
const stopPatience = 15 * time.Second

func (b backend) RemoveByName(ctx context.Context, ref sdk.Ref) error {
	if ref.Kind != sdk.Sandbox {
		return cmp.Or(checkKind(ref.Kind), fmt.Errorf("msb has no networks: %w", sdk.ErrGone))
	}
	found, err := b.inspect(ctx, ref)
	if err != nil {
		return err
	}
	if found.State != sdk.Stopped {
		if err := b.stop(ctx, found.Ref); err != nil {
			return err
		}
	}
	_, refusal := b.run(ctx, "rm", "--force", "--", ref.Name)
	// Whatever rm says, only a look tells: a racing removal can make it fail and yet leave nothing.
	_, err = b.inspect(ctx, found.Ref)
	switch {
	case errors.Is(err, sdk.ErrGone) && errors.Is(refusal, sdk.ErrGone):
		return refusal
	case errors.Is(err, sdk.ErrGone):
		return nil
	case refusal != nil && !errors.Is(refusal, sdk.ErrGone):
		return refusal
	}
	return cmp.Or(err, fmt.Errorf("msb still has the sandbox %q after removing it", ref.Name))
}

// stop asks the guest to shut down, and kills it if that fails or hangs.
func (b backend) stop(ctx context.Context, ref sdk.Ref) error {
	patience := stopPatience
	if deadline, ok := ctx.Deadline(); ok {
		patience = min(patience, time.Until(deadline)/2)
	}
	gently, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	_, err := b.run(gently, "stop", "--", ref.Name)
	if sdk.Classify(err).Class != sdk.Permanent || ctx.Err() != nil {
		return err
	}
	// A stop takes long enough for the name to change hands.
	if _, changed := b.inspect(ctx, ref); changed != nil || err == nil {
		return changed
	}
	hclog.FromContext(ctx).Debug("killing a sandbox that did not stop", "name", ref.Name, "error", err)
	_, err = b.run(ctx, "stop", "--force", "--", ref.Name)
	return err
}
