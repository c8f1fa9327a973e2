package dispatch

import (
	"context"
	"fmt"

	"github.com/reaper/reaper/sdk"
)

// DefaultKind is the kind that is meant where none is named.
func (c *Conn) DefaultKind() sdk.Kind {
	if len(c.Kinds) == 1 {
		return c.Kinds[0]
	}
	return sdk.Sandbox
}

// KindsMeant returns the kinds of a choice by label, in removal order. asked may be empty.
func (c *Conn) KindsMeant(asked sdk.Kind) []sdk.Kind {
	switch {
	case asked != "":
		return []sdk.Kind{asked}
	case c.Capabilities.Resolve:
		return c.Kinds
	}
	return []sdk.Kind{c.DefaultKind()}
}

// Resolve returns the kind and the exact name of each name that a user has typed.
func (c *Conn) Resolve(ctx context.Context, names []string) (refs []sdk.Ref, err error) {
	resolver, err := capability[sdk.Resolver](c, c.Capabilities.Resolve, "resolve names")
	if err != nil {
		return nil, err
	}
	err = c.retrying(ctx, func(ctx context.Context) (err error) {
		refs, err = resolver.Resolve(ctx, names)
		return err
	})
	if err == nil && len(refs) != len(names) {
		err = fmt.Errorf("backend %s resolved %d names to %d", c.Name, len(names), len(refs))
	}
	return refs, err
}
