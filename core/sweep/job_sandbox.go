package sweep

import (
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/sdk"
)

// borrows reports whether the resource is a sandbox that the run's job works in and does not own.
func (c *claim) borrows(r sdk.Resource) bool {
	job := c.run.Job
	if job == nil || job.Adopt || c.record.Index != 0 || r.Kind != sdk.Sandbox {
		return false
	}
	return (r.Is(job.Sandbox.ID) || r.Is(job.Sandbox.Name)) && !c.hasMark(r, ledger.Inherited)
}
