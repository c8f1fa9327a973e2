package dispatch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/sdk"
)

const (
	defaultConcurrency = 4
	maxBatches         = 64
	// callPatience bounds the waits between the tries of one call.
	callPatience = 30 * time.Second
	// hungAfter calls in a row that time out make the waiting ones fail without being tried.
	hungAfter = 2
)

// Conn is an opened backend. [sdk.Classify] reads the verdict of any error that it returns.
type Conn struct {
	Name string
	sdk.Description

	backend   sdk.Backend
	timeout   time.Duration
	turns     chan struct{}
	batches   chan struct{}
	timeouts  atomic.Int32
	hungUntil atomic.Pointer[time.Time]
}

func newConn(name string, backend sdk.Backend, description sdk.Description, timeout time.Duration) *Conn {
	if len(description.Kinds) == 0 {
		description.Kinds = []sdk.Kind{sdk.Sandbox}
	}
	if description.Concurrency <= 0 {
		description.Concurrency = defaultConcurrency
	}
	return &Conn{
		Name: name, Description: description, backend: backend, timeout: timeout,
		turns: make(chan struct{}, description.Concurrency), batches: make(chan struct{}, maxBatches),
	}
}

// Occupy waits for room for one more batch of removals, each of which keeps a file open.
func (c *Conn) Occupy() (leave func()) {
	c.batches <- struct{}{}
	return func() { <-c.batches }
}

// Record returns the ledger's record of this endpoint, as reached from host.
func (c *Conn) Record(host string) ledger.Record {
	record := ledger.Record{Backend: c.Name, Endpoint: c.Endpoint, Identity: c.Identity, Program: c.Program, Kinds: c.Kinds}
	if c.Local {
		record.LocalTo = host
	}
	return record
}

// List returns what matches. It checks the answer, since a server may ignore a filter.
func (c *Conn) List(ctx context.Context, filter sdk.Filter) (resources []sdk.Resource, err error) {
	err = c.retrying(ctx, func(ctx context.Context) (err error) {
		resources, err = c.backend.List(ctx, filter)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("cannot list: %w", err)
	}
	for i := range resources {
		if resources[i].Kind == "" {
			resources[i].Kind = filter.Kind
		}
		if resources[i].Name == "" {
			resources[i].Name = resources[i].ID
		}
	}
	return filter.Select(resources), nil
}

// HasLifetimes reports whether the provider can delete resources of a kind by itself.
func (c *Conn) HasLifetimes(kind sdk.Kind) bool {
	return kind == c.DeadlineKind() && c.Capabilities.SetDeadline
}

// Anchors reports whether resources of a kind can hang on an anchor.
func (c *Conn) Anchors(kind sdk.Kind) bool { return kind != sdk.Anchor && c.HasLifetimes(sdk.Anchor) }

// SetDeadline moves a resource's server-side deadline, and returns the one now in force.
func (c *Conn) SetDeadline(ctx context.Context, request sdk.DeadlineRequest) (deadline time.Time, err error) {
	setter, err := capability[sdk.DeadlineSetter](c, c.Capabilities.SetDeadline, "set deadlines")
	if err != nil {
		return time.Time{}, err
	}
	err = c.retrying(ctx, func(ctx context.Context) (err error) {
		deadline, err = setter.SetDeadline(ctx, request)
		return err
	})
	return deadline, err
}

// Create is tried once: a create that failed may still have made something.
func (c *Conn) Create(ctx context.Context, request sdk.CreateRequest) (sdk.Resource, error) {
	creator, err := capability[sdk.Creator](c, c.Capabilities.Create, "create resources")
	if err != nil {
		return sdk.Resource{}, err
	}
	resource, err := creator.Create(ctx, request)
	return resource, c.withVerdict(err)
}

// Exec is tried once, and is bounded by the call timeout only if ctx has no deadline.
func (c *Conn) Exec(ctx context.Context, request sdk.ExecRequest) (int, error) {
	execer, err := capability[sdk.Execer](c, c.Capabilities.Exec, "run commands")
	if err != nil {
		return 0, err
	}
	if _, bounded := ctx.Deadline(); !bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.timeout)
		defer cancel()
	}
	code, err := execer.Exec(ctx, request)
	return code, c.withVerdict(err)
}

// Capture opens the backend's capture endpoint.
func (c *Conn) Capture(ctx context.Context, request sdk.CaptureRequest) (sdk.Capture, error) {
	capturer, err := capability[sdk.Capturer](c, c.Capabilities.Capture, "capture")
	if err != nil {
		return sdk.Capture{}, err
	}
	return capturer.Capture(ctx, request)
}

func capability[T any](c *Conn, declared bool, what string) (T, error) {
	capable, ok := c.backend.(T)
	if !ok || !declared {
		return capable, fmt.Errorf("backend %s cannot %s: %w", c.Name, what, errors.ErrUnsupported)
	}
	return capable, nil
}

func (c *Conn) withVerdict(err error) error {
	if err == nil {
		return nil
	}
	return classified(err, c.backend.Classify(err))
}

func (c *Conn) retrying(ctx context.Context, call func(context.Context) error) error {
	return retry(ctx, callPatience, c.backend.Classify, func() error {
		select {
		case c.turns <- struct{}{}:
			defer func() { <-c.turns }()
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if until := c.hungUntil.Load(); until != nil && time.Now().Before(*until) {
			return fmt.Errorf("backend %s has stopped answering: %w", c.Name, context.DeadlineExceeded)
		}
		bounded, cancel := context.WithTimeout(ctx, c.timeout)
		defer cancel()
		err := call(bounded)
		if !errors.Is(err, context.DeadlineExceeded) || ctx.Err() != nil {
			c.timeouts.Store(0)
		} else if c.timeouts.Add(1) >= hungAfter {
			c.hungUntil.Store(new(time.Now().Add(c.timeout / 10)))
		}
		return err
	})
}

func (c *Conn) close() {
	if closer, ok := c.backend.(io.Closer); ok {
		_ = closer.Close() // A plugin that does not exit is killed, which is all that is left to do.
	}
}
