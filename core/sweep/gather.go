package sweep

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/reaper/reaper/core/internal/decide"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/internal/group"
	"github.com/reaper/reaper/sdk"
)

// gathering reads the facts for one round of decisions. It writes nothing.
type gathering struct {
	remover *remover
	makers  map[ledger.RunID]*decide.Maker
	// removals is read before any cover, since a run drops a name before it withdraws its announcement.
	removals []ledger.Removal
	names    map[recordKey]decide.Names
	// runs is nil until a holder's kin are needed.
	runs []ledger.Run
}

type recordKey struct {
	run   ledger.RunID
	index int
}

func (r *remover) gathering() *gathering {
	return &gathering{remover: r, makers: map[ledger.RunID]*decide.Maker{}, names: map[recordKey]decide.Names{}}
}

// ownFacts returns the facts that [decide.Screen] needs.
func (g *gathering) ownFacts(ctx context.Context, resource sdk.Resource) (facts decide.Facts, err error) {
	r := g.remover
	facts = decide.Facts{Intent: r.intent, Host: r.pass.sweeper.Probe.Host, Place: r.place, Own: r.own, Scope: r.scope}
	if facts.Resource = resource; resource.Labels[sdk.LabelRun] != string(r.own.Run.ID) {
		facts.Maker, err = g.maker(ctx, resource)
	}
	return facts, err
}

func (g *gathering) maker(ctx context.Context, resource sdk.Resource) (*decide.Maker, error) {
	id, p := ledger.RunID(resource.Labels[sdk.LabelRun]), g.remover.pass
	if maker, known := g.makers[id]; known || id == "" {
		return maker, nil
	}
	run, err := p.store.Get(ctx, id)
	if g.makers[id] = nil; errors.Is(err, ledger.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		delete(g.makers, id)
		return nil, err
	}
	g.makers[id] = &decide.Maker{Run: run, Over: p.isOver(run)}
	return g.makers[id], nil
}

// facts returns all that there is to know of some resources of one kind.
func (g *gathering) facts(ctx context.Context, resources []sdk.Resource, ties map[sdk.Ref]sdk.Ties) (_ []decide.Facts, err error) {
	if g.removals, err = g.remover.pass.store.Removals(ctx); err != nil {
		return nil, err
	}
	heirs, err := g.heirs(ctx)
	if err != nil {
		return nil, err
	}
	holders, err := g.holders(ctx, resources)
	if err != nil {
		return nil, err
	}
	holders = g.withHeirs(ctx, holders, heirs)
	hasHeirs := slices.ContainsFunc(holders, isHeir)
	var data, users []sdk.Ref
	for _, resource := range resources {
		data, users = append(data, ties[resource.Ref].WritesTo...), slices.Concat(users, resource.UsedBy, ties[resource.Ref].UsedBy)
	}
	written, err := g.sight(ctx, data)
	if err != nil {
		return nil, err
	}
	for _, ref := range data {
		users = append(users, written[keyOf(ref)].Resource.UsedBy...)
	}
	using, err := g.sight(ctx, users)
	if err != nil {
		return nil, err
	}
	all := make([]decide.Facts, len(resources))
	for i, resource := range resources {
		if all[i], err = g.ownFacts(ctx, resource); err != nil {
			return nil, err
		}
		f := &all[i]
		f.Ties, f.Holders = ties[resource.Ref], holders
		if !hasHeirs && f.Maker != nil && f.Maker.Over { // Its label covers it for as long as it may be kept.
			f.Holders = append(slices.Clip(holders), slices.DeleteFunc(g.byLabel(ctx, f.Maker), func(h decide.Holder) bool { return !h.Keeping })...)
		}
		f.Users, f.Data = using.of(slices.Concat(resource.UsedBy, f.Ties.UsedBy)), written.of(f.Ties.WritesTo)
		for j, volume := range f.Data {
			f.Data[j].Users = using.of(volume.Resource.UsedBy)
		}
	}
	return all, nil
}

// sighted holds what exists of some resources, by keyOf.
type sighted map[sdk.Ref]decide.Sighting

func keyOf(ref sdk.Ref) sdk.Ref { return sdk.Ref{Kind: ref.Kind, Name: decide.Key(ref)} }

func (s sighted) of(refs []sdk.Ref) (sightings []decide.Sighting) {
	for _, ref := range refs {
		if sighting, exists := s[keyOf(ref)]; exists {
			sightings = append(sightings, sighting)
		}
	}
	return sightings
}

func (g *gathering) sight(ctx context.Context, refs []sdk.Ref) (sighted, error) {
	found, err := g.remover.listRefs(ctx, refs)
	if err != nil {
		return nil, err
	}
	all, err := g.describe(ctx, found)
	if err != nil {
		return nil, err
	}
	// One that was removed meanwhile has no holder either, and would pass for a stranger's.
	still, err := g.remover.listRefs(ctx, refsOf(found))
	exists := make(map[sdk.Ref]bool, len(still))
	for _, resource := range still {
		exists[resource.Ref] = true
	}
	maps.DeleteFunc(all, func(_ sdk.Ref, s decide.Sighting) bool { return !exists[s.Resource.Ref] })
	return all, err
}

// describe finds every run that has to do with some resources, by label too, with all of its names.
func (g *gathering) describe(ctx context.Context, found []sdk.Resource) (sighted, error) {
	all := sighted{}
	for _, resources := range group.By(found, func(r sdk.Resource) sdk.Kind { return r.Kind }) {
		listing, err := g.holders(ctx, resources)
		if err != nil {
			return nil, err
		}
		for _, resource := range resources {
			s := decide.Sighting{Resource: resource, Holders: slices.Clone(listing)}
			if s.Maker, err = g.maker(ctx, resource); err != nil {
				return nil, err
			}
			s.Holders = append(s.Holders, g.byLabel(ctx, s.Maker)...)
			for i := range s.Holders {
				if err := g.readAllNames(ctx, &s.Holders[i].Cover); err != nil {
					return nil, err
				}
			}
			all[keyOf(resource.Ref)], all[sdk.Ref{Kind: resource.Kind, Name: resource.Name}] = s, s
		}
	}
	return all, nil
}

func (g *gathering) byLabel(ctx context.Context, maker *decide.Maker) (holders []decide.Holder) {
	if maker == nil {
		return nil
	}
	records := maker.Run.Records
	if maker.Run.Flaw != nil {
		records = []ledger.Record{{}}
	}
	for _, record := range records {
		if record.SamePlace(g.remover.place) {
			holders = append(holders, g.holder(ctx, ledger.Cover{Run: maker.Run, Record: record}))
		}
	}
	return holders
}

func (g *gathering) readAllNames(ctx context.Context, cover *decide.Cover) error {
	key := recordKey{cover.Run.ID, cover.Record.Index}
	if cover.Run.Flaw != nil || cover.Run.Foreign != nil {
		return nil
	}
	if g.names[key] == nil {
		entries, err := g.remover.pass.store.Entries(ctx, cover.Run, cover.Record)
		if err != nil {
			return err
		}
		g.names[key] = decide.NamesOf(entries)
	}
	cover.Names = g.names[key]
	return nil
}

// holders returns the records that list or may select some resources of one kind.
func (g *gathering) holders(ctx context.Context, resources []sdk.Resource) ([]decide.Holder, error) {
	query := ledger.CoverQuery{Place: g.remover.place, Kind: resources[0].Kind}
	for _, resource := range resources {
		query.Names = append(query.Names, decide.Spellings(resource.Ref)...)
	}
	covers, err := g.remover.pass.store.Covers(ctx, query)
	holders := make([]decide.Holder, len(covers))
	for i, cover := range covers {
		holders[i] = g.holder(ctx, cover)
	}
	return holders, err
}

func (g *gathering) holder(ctx context.Context, cover ledger.Cover) decide.Holder {
	r, shared := g.remover, g.remover.pass.store.Shared()
	h := decide.Holder{
		// Another run's trees may stand for all that is known here.
		Cover: decide.Cover{Run: cover.Run, Record: cover.Record, Names: decide.NamesOf(cover.Entries), Settle: r.conn.Settle, TreesStand: true},
		Over:  r.pass.isOver(cover.Run), Sure: decide.SurelySamePlace(cover.Record, r.place, shared),
		Releasing: decide.Names{}, Spared: r.pass.tally.sparedFor(cover.Run.ID, cover.Record),
		UnreadNames: cover.UnreadNames, UnreadSelectors: cover.UnreadSelectors,
	}
	// A keeper that ends does not wait for the run that it keeps.
	h.Keeping = h.Over && !decide.IsTrees(r.place) && cover.Run.ID != r.own.Run.ID && cover.Run.ID != r.own.Run.Brief().KeptFor &&
		(r.pass.mayKeep(cover.Run) || g.hasLiveKin(ctx, cover.Run))
	for _, removal := range g.removals {
		if removal.Run == cover.Run.ID && !removal.Abandoned && decide.SurelySamePlace(removal.Place, cover.Record, shared) {
			for _, ref := range slices.Concat(removal.Releasing, refsOf(removal.Resources)) {
				h.Releasing[keyOf(ref)] = ledger.Tracked
			}
		}
	}
	return h
}
