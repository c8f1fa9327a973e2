package postgres

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/core/ledger/internal/contract"
	"github.com/reaper/reaper/internal/test/pgrig"
	"github.com/reaper/reaper/internal/test/rig"
)

// claimable returns those of the runs that are free, and leaves them so.
func claimable(t *testing.T, s *store, ids ...ledger.RunID) []ledger.RunID {
	t.Helper()
	claimed, release, err := s.Claim(t.Context(), ids)
	rig.Check(t, err)
	release()
	return claimed
}

func isAbandoned(t *testing.T, s *store) bool {
	t.Helper()
	removals, err := s.Removals(t.Context())
	if rig.Check(t, err); len(removals) != 1 {
		t.Fatalf("announced: %+v", removals)
	}
	return removals[0].Abandoned
}

func isAnnounced(t *testing.T, s *store) bool {
	t.Helper()
	removals, err := s.Removals(t.Context())
	rig.Check(t, err)
	return len(removals) == 1 && !removals[0].Abandoned
}

func TestEachRunGoesToOneSweeper(t *testing.T) {
	t.Parallel()
	url := pgrig.Shared(t).Ledger(t)
	sweepers := []*store{open(t, url), open(t, url), open(t, url), open(t, url)}
	var ids []ledger.RunID
	for i := range 40 {
		ids = append(ids, ledger.RunID(fmt.Sprintf("r%02d", i)))
		lease(t, sweepers[i%len(sweepers)], ids[i], "host-a", 0)
	}
	shares := make([][]ledger.RunID, len(sweepers))
	var claiming errgroup.Group
	for i, sweeper := range sweepers {
		claiming.Go(func() (err error) {
			shares[i], _, err = sweeper.Claim(t.Context(), append(slices.Clone(ids[5*i:25+5*i]), "forgotten"))
			return err
		})
	}
	rig.Check(t, claiming.Wait())
	contract.Want(t, "claimed", slices.Sorted(slices.Values(slices.Concat(shares...))), ids...)

	for _, sweeper := range sweepers {
		rig.Check(t, sweeper.Close())
	}
	contract.Want(t, "free after Close", slices.Sorted(slices.Values(claimable(t, open(t, url), ids...))), ids...)
}

func TestHoldsLastWhileRenewedAndThenLapse(t *testing.T) {
	t.Parallel()
	const period = 2 * time.Second
	server := pgrig.Shared(t)
	url := server.Ledger(t)
	l := newLink(t, server, url)
	slow, other := open(t, l.url+"&claim_period="+period.String()), open(t, url)
	lease(t, other, "r1", "host-a", 0)
	claimed, _, err := slow.Claim(t.Context(), []ledger.RunID{"r1"})
	rig.Check(t, err)
	contract.Want(t, "claimed", claimed, "r1")
	withdraw, err := slow.Announce(t.Context(), ledger.Removal{Run: "r1"})
	rig.Check(t, err)
	defer withdraw()

	began := time.Now()
	rig.Eventually(t, "both holds have lasted three periods on end", func() bool {
		other.Tidy(t.Context())
		// A stalled machine lets one lapse by right, and the count begins again.
		if len(claimable(t, other, "r1")) > 0 || !isAnnounced(t, other) {
			_, _, err := slow.Claim(t.Context(), []ledger.RunID{"r1"})
			rig.Check(t, err)
			began = time.Now()
		}
		return time.Since(began) > 3*period
	})

	l.setCut(true)
	rig.Eventually(t, "both holds lapse", func() bool { return len(claimable(t, other, "r1")) == 1 && isAbandoned(t, other) })
	other.Tidy(t.Context())
	if removals, err := other.Removals(t.Context()); err != nil || len(removals) != 0 {
		t.Errorf("Tidy left %+v (error: %v)", removals, err)
	}
	l.setCut(false)
	rig.Eventually(t, "a remover that was only cut off announces again", func() bool { return isAnnounced(t, other) })
}
