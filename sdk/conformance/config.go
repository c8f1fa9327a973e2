// Package conformance checks that a plugin, in any language, keeps the [sdk] contract. It launches
// the executable as reaper does, and touches only resources that it made, whose names begin with
// "reaper-test-". `reaper plugin test` is the same suite as a command.
//
// [Memory] is a backend for the tests of programs that embed reaper.
package conformance

import (
	"context"
	"errors"
	"regexp"
	"time"

	"github.com/reaper/reaper/sdk"
	"github.com/reaper/reaper/sdk/plugin"
)

// ErrConfig marks a [Config] with which the suite cannot start, whatever the plugin does.
var ErrConfig = errors.New("cannot run the suite")

// Config says which plugin to check, and gives the suite its own ways to the backend. Its
// functions are called concurrently, and return once their context is done.
type Config struct {
	// Plugin is the executable and the target. Its ExitTimeout is five seconds by default.
	Plugin plugin.Config

	// Image and Command are what each sandbox starts from. It must run until it is removed.
	Image   string
	Command []string
	// Kinds are the kinds of which fixtures are made. Nil means all declared kinds but images.
	Kinds []sdk.Kind

	// Create makes fixtures in place of the plugin. A plugin with no Create capability needs it.
	Create func(ctx context.Context, req sdk.CreateRequest) (sdk.Ref, error)
	// Witness reports whether a resource exists, without asking the plugin. If it is nil, the
	// suite has only the listings of a second plugin process to go by.
	Witness func(ctx context.Context, ref sdk.Ref) (bool, error)
	// CaptureClient creates a sandbox as an unmodified client would that has env added to its
	// environment; where there are no sandboxes, the first of Kinds. A plugin that declares Capture needs it.
	CaptureClient func(ctx context.Context, env map[string]string, req sdk.CreateRequest) (sdk.Ref, error)

	// Unreachable is a target at which nothing answers.
	Unreachable string
	// Outage cuts the open target off until restore is called. No other case runs meanwhile.
	Outage func(ctx context.Context) (restore func() error, err error)
	// Stall makes the open target leave calls unanswered. No other case runs meanwhile.
	Stall func(ctx context.Context) (Stall, error)

	// Unsupported gives the reason for each feature that the backend lacks. A case fails if its
	// feature is missing with no reason, or has a reason although the plugin declares it.
	Unsupported map[Feature]string
	// Match selects cases by name. The report lists the others as left out. Nil selects all.
	Match *regexp.Regexp
	// JournalSize is the length in bytes of the large journal that is read through Exec. Zero means 1 GiB.
	JournalSize int64
	// Timeout bounds each case, and then its cleanup. Zero means two minutes.
	Timeout time.Duration
}

// Stall is a backend that has stopped answering.
type Stall struct {
	// Waiting counts the calls that the backend holds and whose caller has not hung up.
	Waiting func() (int, error)
	// Resume lets the backend answer again.
	Resume func() error
}

// Feature is something that a backend may lack.
type Feature string

// The features for which [Config.Unsupported] takes a reason.
const (
	Labels      Feature = "labels"
	Create      Feature = "create"
	SetDeadline Feature = "set-deadline"
	Exec        Feature = "exec"
	Capture     Feature = "capture"
	// Stopped and Paused are states in which a fixture can be made.
	Stopped Feature = "stopped"
	Paused  Feature = "paused"
	// Unreachable is a target that can fail to answer. Only a local backend may lack it.
	Unreachable Feature = "unreachable"
)
