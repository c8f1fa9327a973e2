package sweep

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reaper/reaper/core/internal/decide"
	"github.com/reaper/reaper/core/internal/dispatch"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/internal/contain"
	"github.com/reaper/reaper/sdk"
)

// Survey is Inspect for every run. Each place is listed once, however many runs it has. One that has
// not answered within patience gets an error in its records.
func (s *Sweeper) Survey(ctx context.Context, patience time.Duration) ([]RunStatus, error) {
	asking, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("it has not answered in %s", patience))
	pool := dispatch.NewPassPool(s.Catalog)
	defer pool.Close()
	defer cancel()
	type place struct{ backend, endpoint, identity string }
	listings := map[place]func() ([]sdk.Resource, error){}
	var filling errgroup.Group
	statuses, err := s.survey(ctx, func(run ledger.Run) []RecordStatus {
		records := s.describeRecords(ctx, run)
		for i, record := range run.Records {
			status, at := &records[i], place{record.Backend, record.Endpoint, record.Identity}
			if run.Flaw != nil || record.Done || status.WaitingFor != "" || status.Error != "" {
				continue
			}
			if listings[at] == nil {
				listings[at] = sync.OnceValues(func() ([]sdk.Resource, error) {
					conn, err := s.Connect(asking, pool, run, record)
					if err != nil {
						return nil, err
					}
					return listAll(asking, conn, conn.Kinds)
				})
			}
			list := listings[at]
			filling.Go(func() error {
				all, err := list()
				if err != nil && asking.Err() != nil {
					err = context.Cause(asking)
				}
				own := decide.Cover{Run: run, Record: record, Names: decide.NamesOf(status.Names)}
				s.fill(status, record, slices.DeleteFunc(slices.Clone(all), func(r sdk.Resource) bool { return !own.Covers(r) }), err)
				return nil
			})
		}
		return records
	})
	_ = filling.Wait()
	return statuses, err
}

// fill adds a backend's answer to a record's status.
func (s *Sweeper) fill(status *RecordStatus, record ledger.Record, covered []sdk.Resource, err error) {
	if status.Resources = covered; err != nil {
		status.Error = err.Error()
	}
	for _, tree := range covered {
		if decide.IsTrees(record) && tree.State != sdk.Stopped {
			members, _ := contain.Members(s.Catalog.CacheDir, tree.Name) // It may just have ended.
			status.Processes = append(status.Processes, members...)
		}
	}
}

// listAll returns all that a backend has of some kinds, in their order.
func listAll(ctx context.Context, conn *dispatch.Conn, kinds []sdk.Kind) ([]sdk.Resource, error) {
	lists := make([][]sdk.Resource, len(kinds))
	var listing errgroup.Group
	for i, kind := range kinds {
		listing.Go(func() (err error) {
			lists[i], err = conn.List(ctx, sdk.Filter{Kind: kind})
			slices.SortFunc(lists[i], func(a, b sdk.Resource) int { return compareRefs(a.Ref, b.Ref) })
			return err
		})
	}
	if err := listing.Wait(); err != nil {
		return nil, err
	}
	return slices.Concat(lists...), nil
}
