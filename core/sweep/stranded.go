package sweep

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/reaper/reaper/core/internal/decide"
	"github.com/reaper/reaper/core/internal/dispatch"
	"github.com/reaper/reaper/core/internal/mirror"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/internal/contain"
	"github.com/reaper/reaper/sdk"
)

// What is done for process trees when the ledger fails. Whatever else a run covers waits for the ledger.

// slowLedger is how long trees wait for a shared ledger that neither answers nor refuses.
const slowLedger = 2 * time.Second

// Read is the store's Runs, for a caller that will reap those that are over. If a shared ledger does
// not answer, it ends their process trees meanwhile.
func (s *Sweeper) Read(ctx context.Context, query ledger.Query) ([]ledger.Run, error) {
	return s.newPass(Options{}).read(ctx, query)
}

func (p *pass) read(ctx context.Context, query ledger.Query) ([]ledger.Run, error) {
	mirrored, ok := p.store.(mirror.Store)
	if !ok {
		return p.store.Runs(ctx, query)
	}
	fallBack := sync.OnceFunc(func() {
		copies, _ := mirrored.Files.Runs(ctx, query) // The ledger's failure is the one to report.
		p.endStranded(ctx, copies)
	})
	slow := time.AfterFunc(slowLedger, fallBack)
	runs, err := p.store.Runs(ctx, query)
	if !slow.Stop() || err != nil {
		fallBack()
	}
	return runs, err
}

// endStranded ends the trees of runs that are over, with no write. Their names stay in the ledger,
// for a later pass to find gone.
func (p *pass) endStranded(ctx context.Context, runs []ledger.Run) {
	if p.options.DryRun || p.options.MaxRemove != nil {
		return
	}
	local := *p.sweeper
	if mirrored, ok := local.Store.(mirror.Store); ok {
		local.Store = mirrored.Local()
	}
	// A plugin would need a folder for its socket.
	if local.Catalog.InProcess[contain.Backend] == nil {
		local.Catalog.InProcess = map[string]sdk.Opener{contain.Backend: contain.Open}
	}
	alone := local.newPass(Options{Targets: p.options.Targets})
	defer alone.reach.pool.Close()
	alone.store, alone.call = unwritten{Store: local.Store}, p.call
	var ending sync.WaitGroup
	for _, run := range runs {
		if state := alone.judge(run); decide.TreesGoUnmarked(run, state) && slices.ContainsFunc(run.Records, decide.IsTrees) {
			ending.Go(func() { alone.endTrees(ctx, run.ID, state.Reason) })
		}
	}
	ending.Wait()
}

func (p *pass) endTrees(ctx context.Context, id ledger.RunID, reason ledger.Reason) {
	var run ledger.Run
	p.withFile(func() { run, _ = p.store.Get(ctx, id) }) // What cannot be read has no record.
	for _, record := range run.Records {
		if !decide.IsTrees(record) || record.Done {
			continue
		}
		var results []ResourceResult
		conn, err := p.reach.open(ctx, run, record)
		if err == nil {
			results, err = p.removeTrees(ctx, conn, decide.Cover{Run: run, Record: record}, reason)
		}
		if err != nil {
			p.sweeper.Logger.Debug("cannot end a run's processes without the ledger", "run", id, "error", err)
		}
		for _, result := range results {
			if result.Outcome == ledger.Removed {
				p.sweeper.Logger.Warn("the ledger cannot be written, so a process tree was ended with no receipt", "run", id, "name", result.Name, "reason", reason)
			}
		}
	}
}

func (p *pass) removeTrees(ctx context.Context, conn *dispatch.Conn, own decide.Cover, reason ledger.Reason) (_ []ResourceResult, err error) {
	var entries []ledger.Entry
	if p.withFile(func() { entries, err = p.store.Entries(ctx, own.Run, own.Record) }); err != nil {
		return nil, err
	}
	own.Names = decide.NamesOf(entries)
	r := p.newRemover(conn, decide.Unrecorded, own, reason)
	found, _, err := r.find(ctx, sdk.Sandbox)
	if err != nil {
		return nil, err
	}
	return r.remove(ctx, batch{found: slices.DeleteFunc(found, func(tree sdk.Resource) bool { return tree.State == sdk.Stopped })})
}

// stranded returns the runs whose trees the ledger's failure has kept from this pass.
func (p *pass) stranded() (runs []ledger.Run) {
	for _, result := range p.results {
		m := p.members[result.ID]
		if m != nil && result.Backend == contain.Backend && result.Outcome == ledger.Incomplete && (m.stage == left || m.ledgerFailed) {
			runs = append(runs, m.run)
		}
	}
	return runs
}
