package core

import (
	"cmp"
	"context"
	"errors"

	"github.com/reaper/reaper/core/internal/dispatch"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/sdk"
)

// Selection picks resources of one kind at one backend.
type Selection struct {
	Backend Target
	// Kind is by default sdk.Sandbox, or the backend's only kind. In a cluster it is that of each
	// name, or for labels every kind.
	Kind sdk.Kind
	// Names are exact names or whole ids.
	Names []string
	// Labels, in place of Names and for Track only, selects whatever carries all of them.
	Labels sdk.Labels
	// Adopt lets Track own resources that are older than the run.
	Adopt bool
}

func (s Selection) check() error {
	if (len(s.Names) == 0) == (len(s.Labels) == 0) {
		return invalid("give either names or labels")
	}
	for _, name := range s.Names {
		if err := ledger.CheckName(name); err != nil {
			return invalidCall{err}
		}
	}
	if _, unnamed := s.Labels[""]; unnamed {
		return invalid("a label needs a key")
	}
	_, err := s.Backend.parse()
	return err
}

func (s Selection) selector() ledger.Selector {
	return ledger.Selector{Kind: s.Kind, Labels: s.Labels, Adopt: s.Adopt}
}

func (s Selection) mark() ledger.Mark {
	if s.Adopt {
		return ledger.Adopted
	}
	return ledger.Tracked
}

func (s Selection) entries(mark ledger.Mark) []ledger.Entry {
	entries := make([]ledger.Entry, len(s.Names))
	for i, name := range s.Names {
		entries[i] = ledger.Entry{Kind: s.Kind, Name: name, Mark: mark}
	}
	return entries
}

// eachKind splits a selection into ones that have a kind and exact names, and goes through them in removal order.
func (e *Engine) eachKind(ctx context.Context, s Selection, do func(*dispatch.Conn, Selection) error) error {
	conn, err := e.open(ctx, s.Backend, s.Kind)
	if err != nil {
		return err
	}
	names := map[sdk.Kind][]string{}
	resolves := conn.Capabilities.Resolve && len(s.Names) > 0
	if resolves {
		if names, err = resolve(ctx, conn, s); err != nil {
			return err
		}
	}
	var failure error
	for _, s.Kind = range conn.KindsMeant(s.Kind) {
		if resolves {
			if s.Names = names[s.Kind]; len(s.Names) == 0 {
				continue
			}
		}
		if _, err = e.open(ctx, s.Backend, s.Kind); err == nil {
			err = do(conn, s)
		}
		failure = errors.Join(failure, err)
	}
	return failure
}

func resolve(ctx context.Context, conn *dispatch.Conn, s Selection) (map[sdk.Kind][]string, error) {
	refs, err := conn.Resolve(ctx, s.Names)
	if err != nil {
		return nil, err
	}
	names := map[sdk.Kind][]string{}
	for _, ref := range refs {
		if s.Kind != "" && s.Kind != ref.Kind {
			return nil, invalid("%s is of the kind %s, not %s; leave the kind out", ref.Name, ref.Kind, s.Kind)
		}
		names[ref.Kind] = append(names[ref.Kind], cmp.Or(ref.ID, ref.Name))
	}
	return names, nil
}
