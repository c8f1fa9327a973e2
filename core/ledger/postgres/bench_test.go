package postgres

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/core/ledger/internal/contract"
	"github.com/reaper/reaper/internal/test/pgrig"
	"github.com/reaper/reaper/internal/test/rig"
)

// fleet returns a ledger with runs r1, r2 and so on, ten to a host, of which the first have lapsed.
func fleet(b *testing.B, lapsed, live int) (url string) {
	url = pgrig.Shared(b).Ledger(b)
	s := open(b, url)
	run := contract.Run("model")
	run.Lease, run.Watchdog, run.Records = time.Hour, "w", []ledger.Record{contract.Docker("ssh://build")}
	rig.Check(b, s.Create(b.Context(), run))
	pgrig.Exec(b, url, `
		INSERT INTO reaper_runs (id, body, host, watchdog, lease, expires)
		SELECT 'r' || i, replace(body::text, '"model"', '"r' || i || '"')::json, 'host-' || i / 10, 'w' || i, lease,
			now() + CASE WHEN i <= $1 THEN -lease ELSE lease END
		FROM reaper_runs, generate_series(1, $2::integer) AS i ORDER BY random()`, lapsed, lapsed+live)
	rig.Check(b, s.Forget(b.Context(), run))
	pgrig.Exec(b, url, `UPDATE reaper_uptime SET since = now() - interval '1 day', heard = now()`)
	pgrig.Exec(b, url, `ANALYZE reaper_runs`)
	return url
}

// BenchmarkFindAndClaim is a sweep up to its first write to a run, with 1,000 leases lapsed.
func BenchmarkFindAndClaim(b *testing.B) {
	const lapsedRuns = 1000
	for _, live := range []int{1000, 10_000, 100_000} {
		b.Run(fmt.Sprint("live=", live), func(b *testing.B) {
			s := open(b, fleet(b, lapsedRuns, live))
			for b.Loop() {
				claimed, release, err := s.Claim(b.Context(), lapsed(b, s))
				if rig.Check(b, err); len(claimed) != lapsedRuns {
					b.Fatalf("claimed %d", len(claimed))
				}
				_, err = s.Runs(b.Context(), ledger.Query{DescendantsOf: claimed})
				rig.Check(b, err)
				release()
			}
		})
	}
}

// BenchmarkHeartbeat has 16 clients beat among 100,000 runs. An owner that beats less often than
// idleTime connects, and logs in, each time. The clients share the machine with the server.
func BenchmarkHeartbeat(b *testing.B) {
	const runs, clients, beatsEach = 100_000, 16, 50
	url := fleet(b, 0, runs)
	for _, connection := range []string{"kept", "new"} {
		b.Run("connection="+connection, func(b *testing.B) {
			stores := make([]*store, clients)
			for i := range stores {
				stores[i] = open(b, url)
				rig.Check(b, stores[i].Renew(b.Context(), "r1"))
			}
			for b.Loop() {
				var beating errgroup.Group
				for _, s := range stores {
					beating.Go(func() (err error) {
						for n := 0; n < beatsEach && err == nil; n++ {
							if connection == "new" {
								s.pool.Reset()
							}
							err = heartbeat(b.Context(), s, ledger.RunID(fmt.Sprint("r", 1+rand.IntN(runs))))
						}
						return err
					})
				}
				rig.Check(b, beating.Wait())
			}
			b.ReportMetric(float64(b.N*clients*beatsEach)/b.Elapsed().Seconds(), "heartbeats/s")
		})
	}
}

// heartbeat is what an owner does thrice a lease: it renews, and meanwhile reads its run.
func heartbeat(ctx context.Context, s *store, id ledger.RunID) error {
	var calls errgroup.Group
	calls.Go(func() error { return s.Renew(ctx, id) })
	calls.Go(func() error {
		_, err := s.Get(ctx, id)
		return err
	})
	return calls.Wait()
}
