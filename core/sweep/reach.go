package sweep

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/reaper/reaper/core/internal/dispatch"
	"github.com/reaper/reaper/core/ledger"
)

var errNotConfigured = errors.New("another host recorded this endpoint; name it with -b to reap it from here")

func (p *pass) targetsFor(backend string) []dispatch.Target {
	return slices.DeleteFunc(slices.Clone(p.Targets), func(t dispatch.Target) bool { return t.Backend != backend })
}

// outOfReach says why this pass must keep a record, as far as can be told without a plugin.
func (p *pass) outOfReach(run ledger.Run, record ledger.Record) (ledger.Reason, string) {
	if len(p.Targets) > 0 && len(p.targetsFor(record.Backend)) == 0 {
		return ledger.OtherBackend, ""
	}
	if !p.isHere(run, record) {
		return ledger.WaitingElsewhere, "only host " + record.LocalTo + " can reach it"
	}
	if _, err := p.Catalog.Find(record.Backend); err != nil {
		return ledger.NoPlugin, err.Error()
	}
	return "", ""
}

func (s *Sweeper) isHere(run ledger.Run, record ledger.Record) bool {
	if record.LocalTo == "" || record.LocalTo == s.Probe.Host {
		return true
	}
	// Containers that share a cache folder differ in host name, as does a laptop from day to day.
	// The endpoint's identity, or the kernel's, still tells.
	return !s.Store.Shared() && (record.Identity != "" || run.Owner != nil && s.Probe.SameBoot(*run.Owner, run.Host))
}

// connect opens the place that a record names, and no other.
func (p *pass) connect(ctx context.Context, run ledger.Run, record ledger.Record) (*dispatch.Conn, error) {
	target := dispatch.Target{Backend: record.Backend, Endpoint: record.Endpoint}
	if record.Untrusted {
		return p.connectConfigured(ctx, record)
	}
	if run.Foreign != nil {
		named := slices.Compact(p.targetsFor(record.Backend))
		if len(named) > 1 {
			return nil, fmt.Errorf("its record names no endpoint, and -b names %d for %s; give one", len(named), record.Backend)
		}
		if len(named) == 1 {
			target = named[0]
		}
	}
	conn, err := p.pool.Open(ctx, target, record.Program)
	if err != nil {
		return nil, err
	}
	return conn, checkIdentity(conn, record)
}

// connectConfigured opens only what this machine's own flags or environment name.
func (p *pass) connectConfigured(ctx context.Context, record ledger.Record) (*dispatch.Conn, error) {
	targets := p.targetsFor(record.Backend)
	named := len(targets) > 0
	if !named {
		targets = []dispatch.Target{{Backend: record.Backend}}
	}
	failure := errNotConfigured
	for _, target := range targets {
		conn, err := p.pool.Open(ctx, target, "")
		switch {
		case err != nil && named:
			failure = err
		case err != nil:
			failure = fmt.Errorf("%w (%s)", errNotConfigured, err.Error())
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

// Connect opens the place that a record names, by the rules of a sweep with no -b.
func (s *Sweeper) Connect(ctx context.Context, pool *dispatch.Pool, run ledger.Run, record ledger.Record) (*dispatch.Conn, error) {
	return (&pass{Sweeper: s, pool: pool}).connect(ctx, run, record)
}
