package ledger_test

import (
	"testing"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/core/ledger/internal/contract"
)

func TestContract(t *testing.T) {
	contract.Test(t, func(t *testing.T) (a, b ledger.Store) {
		dir := t.TempDir()
		return ledger.NewFiles(dir), ledger.NewFiles(dir)
	})
}
