package proc

import (
	"context"
	"errors"
	"time"

	"github.com/reaper/reaper/internal/sleep"
)

// longestPause is for a process that the kernel will not tell of.
const longestPause = time.Second

// AwaitGone returns nil once the process has provably ended.
func (id Identity) AwaitGone(ctx context.Context) error {
	// The check follows the watch, in case the pid is another's by now.
	if await, release, err := watchExit(id.PID); err == nil {
		if id.Check() == nil {
			await(ctx)
		}
		release()
	}
	for pause := 100 * time.Microsecond; !errors.Is(id.Check(), ErrGone); pause = min(2*pause, longestPause) {
		if err := sleep.For(ctx, pause); err != nil {
			return err
		}
	}
	return nil
}
