package serve

import (
	"context"
	"fmt"

	"github.com/reaper/reaper/core"
)

// ListenUnix fails: on Windows, reaper cannot tell which process a client is.
func ListenUnix(string) (*Socket, error) {
	return nil, fmt.Errorf("%w: a standing socket is for Linux and macOS; use `reaper run -b docker`", core.ErrInvalid)
}

func (*Socket) awaitClient(context.Context) {}

func (*Socket) turnAway() {}
