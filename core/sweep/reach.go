package sweep

import (
	"context"
	"fmt"
	"slices"

	"github.com/reaper/reaper/core/internal/dispatch"
	"github.com/reaper/reaper/core/ledger"
)

// reach opens the place that a record names, and no other.
type reach struct {
	sweeper *Sweeper
	pool    *dispatch.Pool
	// targets, if there are any, are the only backends to open.
	targets []dispatch.Target
	// backends does as much by name alone.
	backends []string
}

// Connect opens the place that a record names, by the rules of a sweep with no -b.
func (s *Sweeper) Connect(ctx context.Context, pool *dispatch.Pool, run ledger.Run, record ledger.Record) (*dispatch.Conn, error) {
	return reach{sweeper: s, pool: pool}.connect(ctx, run, record)
}

func (r reach) open(ctx context.Context, run ledger.Run, record ledger.Record) (*dispatch.Conn, error) {
	if err := r.check(run, record); err != nil {
		return nil, err
	}
	return r.connect(ctx, run, record)
}

func (r reach) targetsFor(backend string) []dispatch.Target {
	return slices.DeleteFunc(slices.Clone(r.targets), func(t dispatch.Target) bool { return t.Backend != backend })
}

// check fails for a record that must be kept, as far as can be told without a plugin.
func (r reach) check(run ledger.Run, record ledger.Record) error {
	if len(r.targets) > 0 && len(r.targetsFor(record.Backend)) == 0 || len(r.backends) > 0 && !slices.Contains(r.backends, record.Backend) {
		return dispatch.OutOfReach{Reason: ledger.OtherBackend}
	}
	if !r.sweeper.isHere(run, record) {
		return dispatch.OutOfReach{Reason: ledger.WaitingElsewhere, Detail: "only host " + record.LocalTo + " can reach it"}
	}
	if _, err := r.sweeper.Catalog.Find(record.Backend); err != nil {
		return dispatch.OutOfReach{Reason: ledger.NoPlugin, Detail: err.Error()}
	}
	return nil
}

func (s *Sweeper) isHere(run ledger.Run, record ledger.Record) bool {
	if record.LocalTo == "" || record.LocalTo == s.Probe.Host {
		return true
	}
	// Containers that share a cache folder differ in host name, as does a laptop from day to day.
	// The endpoint's identity, or the kernel's, still tells.
	return !s.Store.Shared() && (record.Identity != "" || run.Owner != nil && s.Probe.SameBoot(*run.Owner, run.Host))
}

func (r reach) connect(ctx context.Context, run ledger.Run, record ledger.Record) (*dispatch.Conn, error) {
	target := dispatch.Target{Backend: record.Backend, Endpoint: record.Endpoint}
	if record.Untrusted {
		return r.connectConfigured(ctx, record)
	}
	if run.Foreign != nil {
		named := slices.Compact(r.targetsFor(record.Backend))
		if len(named) > 1 {
			return nil, fmt.Errorf("its record names no endpoint, and -b names %d for %s; give one", len(named), record.Backend)
		}
		if len(named) == 1 {
			target = named[0]
		}
	}
	conn, err := r.pool.Open(ctx, target, record.Program)
	if err != nil {
		return nil, err
	}
	return conn, checkIdentity(conn, record)
}

// connectConfigured opens only what this machine's own flags or environment name.
func (r reach) connectConfigured(ctx context.Context, record ledger.Record) (*dispatch.Conn, error) {
	targets := r.targetsFor(record.Backend)
	named := len(targets) > 0
	if !named {
		targets = []dispatch.Target{{Backend: record.Backend}}
	}
	const notConfigured = "another host recorded this endpoint; name it with -b to reap it from here"
	var failure error = dispatch.OutOfReach{Reason: ledger.NotConfigured, Detail: notConfigured}
	for _, target := range targets {
		conn, err := r.pool.Open(ctx, target, "")
		switch {
		case err != nil && named:
			failure = err
		case err != nil:
			failure = dispatch.OutOfReach{Reason: ledger.NotConfigured, Detail: fmt.Sprintf("%s (%s)", notConfigured, err)}
		case conn.Endpoint == record.Endpoint:
			if failure = checkIdentity(conn, record); failure == nil {
				return conn, nil
			}
		}
	}
	return nil, failure
}

func checkIdentity(conn *dispatch.Conn, record ledger.Record) error {
	if record.Identity == "" || record.Identity == conn.Identity {
		return nil
	}
	return fmt.Errorf("%s is not what it was: its identity is %q, and the run recorded %q; restore the engine or the key, or give the run up with `reaper end --force`",
		conn.Endpoint, conn.Identity, record.Identity)
}
