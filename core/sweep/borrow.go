package sweep

import (
	"context"

	"github.com/reaper/reaper/core/internal/decide"
	"github.com/reaper/reaper/core/internal/dispatch"
)

// borrow spares a short run the second start of a plugin. Where there may be a name to remove, the pass
// makes a new connection all the same, since a name means nothing at an endpoint whose identity has changed.
func (p *pass) borrow(ctx context.Context) {
	m := p.members[p.justClosed]
	if p.sweeper.Owners == nil || m == nil || len(p.members) > 1 || !m.run.Ended.Clean {
		return
	}
	for _, record := range m.run.Records {
		if decide.IsTrees(record) || len(record.Selectors) > 0 {
			continue
		}
		if entries, err := p.store.Entries(ctx, m.run, record); err == nil && len(entries) == 0 {
			p.reach.pool.Borrow(p.sweeper.Owners, dispatch.Target{Backend: record.Backend, Endpoint: record.Endpoint}, record.Program)
		}
	}
}
