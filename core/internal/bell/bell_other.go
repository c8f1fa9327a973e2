//go:build !linux

package bell

import (
	"context"

	"github.com/reaper/reaper/core/ledger"
)

func listenFar(ledger.RunID, func(Tone), func()) (catchUp, stop func()) { return func() {}, func() {} }

func awaitFar(context.Context, ledger.RunID, Tone) bool { return false }

func ringFar(ledger.RunID, Tone) bool { return false }
