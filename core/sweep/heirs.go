package sweep

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/reaper/reaper/core/internal/decide"
	"github.com/reaper/reaper/core/ledger"
)

// How a run that is kept for a while gets its heirs: a keeper, and the runs of its name that overlap with it.

// findHeirs makes the keeper of a run as it is stored, if it lacks one.
func (r *remover) findHeirs(ctx context.Context, stored ledger.Run) (err error) {
	p := r.pass
	if p.options.DryRun {
		stored.Ended = r.own.Run.Ended // It has stored no mark.
	}
	if r.heirs = nil; stored.Ended == nil || stored.Keep.Longest() == 0 || decide.IsTrees(r.place) {
		return nil
	}
	id := stored.Ended.Keeper
	if keeper, needed := decide.NewKeeper(stored, ledger.NewRunID()); needed && p.options.DryRun {
		r.plannedKeeper = &keeper
	} else if needed {
		if id, err = p.appoint(ctx, keeper); err != nil {
			return fmt.Errorf("cannot make a run to keep what it has: %w", err)
		}
	}
	if id != "" && !stored.Ended.KeptUntil.IsZero() {
		r.heirs = append(r.heirs, id)
	}
	if !decide.Shares(stored) {
		return nil
	}
	runs, err := p.store.Runs(ctx, ledger.Query{})
	for _, other := range runs {
		if decide.Overlaps(stored, other, r.place) {
			r.heirs = append(r.heirs, other.ID)
		}
	}
	return err
}

// appoint returns the keeper that a run then has, which may be a racing remover's.
func (p *pass) appoint(ctx context.Context, keeper ledger.Run) (ledger.RunID, error) {
	if err := p.store.Create(ctx, keeper); err != nil {
		return "", err
	}
	run, err := p.store.Update(ctx, keeper.Keeps.For, func(run *ledger.Run) error {
		if _, needed := decide.NewKeeper(*run, keeper.ID); needed {
			run.Ended.Keeper = keeper.ID
		}
		return nil
	})
	switch {
	case errors.Is(err, ledger.ErrNotFound):
		return "", errors.Join(errDone, p.store.Forget(ctx, keeper))
	case err != nil:
		return "", err // The write may have landed, so the keeper stays until its deadline.
	case run.Ended.Keeper != keeper.ID:
		return run.Ended.Keeper, p.store.Forget(ctx, keeper)
	}
	return keeper.ID, nil
}

// heirs are read before any cover, since a keeper ends only after its resumer has its names.
func (g *gathering) heirs(ctx context.Context) (heirs []ledger.Run, err error) {
	r := g.remover
	if r.plannedKeeper != nil {
		heirs = append(heirs, *r.plannedKeeper)
	}
	for _, id := range r.heirs {
		heir, err := r.pass.store.Get(ctx, id)
		if err == nil {
			heirs = append(heirs, heir)
		} else if !errors.Is(err, ledger.ErrNotFound) {
			return nil, err
		}
	}
	return heirs, nil
}

// withHeirs adds the run's heirs to the holders of a batch.
func (g *gathering) withHeirs(ctx context.Context, holders []decide.Holder, heirs []ledger.Run) []decide.Holder {
	r := g.remover
	for _, heir := range heirs {
		if r.pass.isOver(heir) {
			continue
		}
		i := slices.IndexFunc(holders, func(h decide.Holder) bool { return h.Run.ID == heir.ID && h.Sure })
		if i < 0 {
			i, holders = len(holders), append(holders, g.holder(ctx, ledger.Cover{Run: heir, Record: r.place}))
		}
		holders[i].Heir = true
	}
	// Two runs that both keep would otherwise each wait for the other.
	if slices.ContainsFunc(holders, isHeir) {
		holders = slices.DeleteFunc(holders, func(h decide.Holder) bool { return h.Keeping })
	}
	return holders
}

func isHeir(h decide.Holder) bool { return h.Heir && !h.Over }

// mayKeep is for a run that is over.
func (p *pass) mayKeep(run ledger.Run) bool {
	if until, isMember := p.keptUntil[run.ID]; isMember && run.Ended == nil {
		run.Ended = &ledger.Ending{KeptUntil: until} // A dry run has stored no mark.
	}
	return decide.MayKeep(run)
}

// hasLiveKin reports whether a run that is over may have another to hand over to, whatever the time.
func (g *gathering) hasLiveKin(ctx context.Context, run ledger.Run) bool {
	if run.Ended == nil || !decide.Shares(run) {
		return false
	}
	r := g.remover
	if g.runs == nil {
		runs, err := r.pass.store.Runs(ctx, ledger.Query{})
		if err != nil {
			return true
		}
		g.runs = runs
	}
	return slices.ContainsFunc(g.runs, func(other ledger.Run) bool {
		return other.ID != r.own.Run.ID && decide.Overlaps(run, other, r.place) && !r.pass.isOver(other)
	})
}

// seeToKeeper has a run's keeper watched, or forgets one that got nothing. It returns one that stays.
func (p *pass) seeToKeeper(ctx context.Context, run ledger.Run, isFinished bool) (keeper ledger.Run, err error) {
	if run.Ended.KeptUntil.IsZero() || p.options.DryRun {
		return keeper, nil
	}
	if run, err = p.store.Get(ctx, run.ID); err == nil && run.Ended != nil && run.Ended.Keeper != "" {
		keeper, err = p.store.Get(ctx, run.Ended.Keeper)
	}
	switch {
	case errors.Is(err, ledger.ErrNotFound):
		return ledger.Run{}, nil
	case err != nil || keeper.ID == "" || keeper.Flaw != nil:
		return ledger.Run{}, err
	case len(keeper.Records) > 0:
		if p.sweeper.Watch != nil {
			p.sweeper.Watch(ctx, keeper.ID)
		}
		return keeper, nil
	case isFinished:
		return ledger.Run{}, p.store.Forget(ctx, keeper)
	}
	return ledger.Run{}, nil
}

// withKeepers adds to a run what a call must end with it: its keeper, the keepers that linger under the
// same name, and the runs that those keep.
func (p *pass) withKeepers(ctx context.Context, runs []ledger.Run) ([]ledger.Run, error) {
	if len(runs) != 1 || runs[0].Keeps == nil && (runs[0].Ended == nil || runs[0].Ended.Keeper == "") {
		return runs, nil
	}
	all, err := p.store.Runs(ctx, ledger.Query{})
	return decide.EndsWith(runs[0], all), err
}
