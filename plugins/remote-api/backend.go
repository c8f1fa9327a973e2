// Package remoteapi is the backend for hosted sandboxes. A profile describes the provider's HTTP
// API: "e2b", "daytona", or the path of a YAML file.
package remoteapi

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/reaper/reaper/plugins/remote-api/internal/profile"
	"github.com/reaper/reaper/sdk"
)

const settleVariable = "REAPER_REMOTE_API_SETTLE"

type backend struct {
	profile *profile.Profile
	account account
	api     *client
	census  census
	// pages is set once the server has sent a cursor.
	pages atomic.Bool
	// gets is set once the get route is known to be right. A misspelt one answers 404 for everything.
	gets atomic.Bool
}

var _ interface {
	sdk.Backend
	sdk.Creator
	sdk.DeadlineSetter
	sdk.Capturer
} = (*backend)(nil)

// Open is the backend's [sdk.Opener]. The target is a profile or a recorded endpoint; if it is
// empty, REAPER_REMOTE_API_PROFILE names the profile.
func Open(ctx context.Context, req sdk.OpenRequest) (sdk.Backend, sdk.Description, error) {
	target, err := parseTarget(req.Target)
	if err != nil {
		return nil, sdk.Description{}, err
	}
	p, err := target.load()
	if err != nil {
		return nil, sdk.Description{}, err
	}
	if value := os.Getenv(settleVariable); value != "" {
		if p.Settle, err = time.ParseDuration(value); err != nil || p.Settle < 0 {
			return nil, sdk.Description{}, fmt.Errorf("%s is %q; want a duration such as 30s", settleVariable, value)
		}
	}
	account, err := resolveAccount(p, target)
	if err != nil {
		return nil, sdk.Description{}, err
	}
	b := &backend{profile: p, account: account, api: newClient(p, account), census: census{turn: make(chan struct{}, 1)}}
	b.gets.Store(target.isBuiltIn())
	// The shortest page shows that the URL is this API's, and that the key is good.
	if _, err := b.page(ctx, nil, "", 1); err != nil {
		_ = b.Close()
		return nil, sdk.Description{}, err
	}
	return b, b.describe(target), nil
}

func (b *backend) describe(target target) sdk.Description {
	p := b.profile
	return sdk.Description{
		Endpoint:    target.endpoint(b.account),
		Identity:    b.account.fingerprint(),
		Local:       b.account.isLoopback(),
		Concurrency: p.Concurrency,
		Settle:      p.Settle,
		ListLags:    p.List.Lags,
		Capabilities: sdk.Capabilities{
			Labels:       p.Fields.Labels != "",
			Create:       !p.Create.Request.IsZero(),
			CreateStates: slices.Sorted(maps.Keys(p.Create.States)),
			SetDeadline:  !p.Lifetime.Request.IsZero(),
			DeadlineStep: p.Lifetime.Unit,
			Capture:      p.Capture.Env != "",
		},
		Notes: b.notes(),
	}
}

func (b *backend) notes() []string {
	var notes []string
	if env := b.profile.Capture.Env; env != "" {
		notes = append(notes, "a client that takes its URL from anywhere but "+env+" escapes capture; if its code must give a URL, give it the value of "+env)
	}
	if b.account.url.Scheme == "http" && !b.account.isLoopback() {
		notes = append(notes, "the key travels unencrypted; use an https URL")
	}
	return notes
}

func (*backend) Classify(err error) sdk.Verdict { return sdk.Classify(err) }

func (b *backend) Close() error {
	b.api.transport.CloseIdleConnections()
	return nil
}

func checkKind(kind sdk.Kind) error {
	if kind != sdk.Sandbox {
		return fmt.Errorf("remote-api has only sandboxes, not the kind %q", kind)
	}
	return nil
}
