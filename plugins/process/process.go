// Package process is the backend whose sandboxes are process trees on this machine. Package core
// has it built in; the plugin serves any other host.
package process

import (
	"context"

	"github.com/reaper/reaper/internal/contain"
	"github.com/reaper/reaper/sdk"
)

// Open is the backend's [sdk.Opener]. Its only target is "local", which is also the ambient one.
func Open(ctx context.Context, req sdk.OpenRequest) (sdk.Backend, sdk.Description, error) {
	return contain.Open(ctx, req)
}
