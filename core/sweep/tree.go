package sweep

import (
	"context"
	"errors"

	"github.com/reaper/reaper/core/internal/decide"
	"github.com/reaper/reaper/core/internal/dispatch"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/sdk"
)

// EndTree asks the rules whether an owner may end one of its own process trees, and if so calls
// end, within an announcement. Otherwise it returns why the tree stays.
func (s *Sweeper) EndTree(ctx context.Context, id ledger.RunID, conn *dispatch.Conn, name string, end func()) (stays ledger.Reason, err error) {
	r, err := s.removerFor(ctx, id, conn)
	if err != nil {
		return "", err
	}
	b, _, err := r.match(ctx, sdk.Sandbox, []string{name})
	if err != nil || len(b.found) == 0 {
		return "", errors.Join(err, sdk.ErrGone)
	}
	tree := []*verdict{{resource: b.found[0]}}
	withdraw, err := s.Store.Announce(ctx, r.removalOf(tree))
	if err != nil {
		return "", err
	}
	defer withdraw()
	if err := r.decide(ctx, tree); err != nil {
		return "", err
	}
	if stays = decide.OwnTree(tree[0].decision); stays == "" {
		end()
	}
	return stays, nil
}

// ForgetTree is Release for the starter of a process tree, which may know how its run's command has
// ended. If the tree is empty, the cost does not grow with the ledger.
func (s *Sweeper) ForgetTree(ctx context.Context, id ledger.RunID, conn *dispatch.Conn, name string, exit ledger.Exit) ([]ResourceResult, error) {
	r, err := s.removerFor(ctx, id, conn)
	if err != nil {
		return nil, err
	}
	r.about.brief.Exit = exit
	b, _, err := r.match(ctx, sdk.Sandbox, []string{name})
	if err != nil {
		return nil, err
	}
	if len(b.found) != 1 || !decide.IsSpent(decide.Facts{Intent: decide.Spent, Place: r.place, Own: r.own, Sighting: decide.Sighting{Resource: b.found[0]}}) {
		return r.release(ctx, sdk.Sandbox, []string{name})
	}
	r.intent = decide.Spent
	tree := r.screen(ctx, b.found)
	for _, v := range undecided(tree) {
		v.decision.Action = decide.Remove
		r.apply(ctx, v)
	}
	results, err := r.account(ctx, tree, b)
	return results, errors.Join(err, resourceFailures(results))
}
