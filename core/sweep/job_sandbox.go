package sweep

import (
	"cmp"
	"context"
	"errors"
	"fmt"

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

// leaveToJobs hands what a sandbox uses, such as its network, to the jobs that will remove that
// sandbox. Merely spared, it would be left behind when they do.
func (r *remover) leaveToJobs(ctx context.Context, resource sdk.Resource, inUse ResourceResult) ResourceResult {
	if inUse.Reason != ledger.InUse || r.claim == nil || r.claim.run.Ended == nil {
		return inUse
	}
	result := inUse
	for _, ref := range resource.UsedBy {
		user := sdk.Resource{Ref: ref}
		rivals, err := r.findRivals(ctx, []sdk.Resource{user})
		for _, heir := range rivals {
			if heir.over || heir.run.Job == nil || !heir.covers(user) || heir.borrows(user) {
				continue
			}
			entry := ledger.Entry{Kind: resource.Kind, Name: cmp.Or(resource.ID, resource.Name), Mark: ledger.Inherited}
			err = errors.Join(err, r.write(func() error { return r.Store.Add(ctx, heir.run.ID, heir.record, []ledger.Entry{entry}) }))
			result = spared(resource, ledger.HandedOver, fmt.Sprintf("the sandbox of job %q uses it, so run %s will remove it", heir.run.Job.ID, heir.run.ID))
		}
		if err != nil {
			return failed(resource.Ref, sdk.Retry(fmt.Errorf("cannot hand it over to a job: %w", err), 0))
		}
	}
	return result
}
