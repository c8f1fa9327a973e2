package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/hashicorp/go-hclog"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/reaper/reaper/sdk"
	"github.com/reaper/reaper/sdk/plugin/internal/pb"
)

// Config says which plugin to launch, and what it should open.
type Config struct {
	// Path is the executable. One that another user owns, or that anyone may write, is refused.
	Path string
	// Args are its arguments. reaper itself passes none.
	Args []string
	// Env is its environment. Nil means the host's.
	Env  []string
	Open sdk.OpenRequest
	// CallTimeout bounds each call whose context has no deadline. Zero means one minute.
	CallTimeout time.Duration
	// ExitTimeout is how long Close waits before it kills the plugin. Zero means one second.
	ExitTimeout time.Duration
	// Logger receives the plugin's log. Nil discards it.
	Logger hclog.Logger
}

// Client is an opened backend in another process. It has the methods of every capability; call
// those that its Description declares. If the plugin crashes, the call fails as transient and the
// next one restarts it.
type Client struct {
	config      Config
	description sdk.Description

	// lifetime ends at Close, which so cuts a restart short.
	lifetime context.Context
	end      context.CancelFunc
	// turn guards current. Unlike a mutex, it can be waited for until a context is done.
	turn    chan struct{}
	current *session
}

// Launch starts a plugin and opens its target. The plugin exits on Close, or when the caller dies.
// [sdk.Classify] tells whether a failed launch is worth another try.
func Launch(ctx context.Context, config Config) (*Client, error) {
	path, err := filepath.Abs(config.Path)
	if err != nil {
		return nil, err
	}
	config.Path = path
	config.CallTimeout = cmp.Or(config.CallTimeout, time.Minute)
	config.ExitTimeout = cmp.Or(config.ExitTimeout, exitTimeout)
	if config.Logger == nil {
		config.Logger = hclog.NewNullLogger()
	}
	c := &Client{config: config, turn: make(chan struct{}, 1)}
	if c.current, c.description, err = c.start(ctx); err != nil {
		return nil, err
	}
	c.lifetime, c.end = context.WithCancel(context.Background())
	// A restart must reach the same place, whatever has become ambient by then.
	c.config.Open.Target = cmp.Or(c.description.Endpoint, config.Open.Target)
	c.config.Open.Program = c.description.Program
	return c, nil
}

// Description returns what the plugin said when it opened.
func (c *Client) Description() sdk.Description { return c.description }

// Close ends the plugin as the host's death would: by closing its standard input. The only error
// is that the plugin had not exited after ExitTimeout, and was killed.
func (c *Client) Close() error {
	c.end()
	c.turn <- struct{}{}
	defer func() { <-c.turn }()
	s := c.current
	c.current = nil
	if s != nil && s.stop(c.config.ExitTimeout) {
		return fmt.Errorf("plugin %s was killed: it had not exited %s after its standard input closed", c.config.Path, c.config.ExitTimeout)
	}
	return nil
}

func (c *Client) start(ctx context.Context) (*session, sdk.Description, error) {
	s, err := startSession(ctx, c.config)
	if err != nil {
		return nil, sdk.Description{}, fmt.Errorf("plugin %s: %w", c.config.Path, err)
	}
	ctx, cancel := c.bounded(ctx)
	defer cancel()
	open := c.config.Open
	reply, err := s.rpc.Open(ctx, &pb.OpenRequest{Target: open.Target, Program: open.Program, CacheDir: open.CacheDir})
	if err != nil {
		err = c.explainCall(ctx, s, err)
		s.stop(0)
		return nil, sdk.Description{}, err
	}
	if err := decodeFailure(reply.GetFailure()); err != nil {
		s.stop(exitTimeout)
		return nil, sdk.Description{}, err
	}
	return s, decodeDescription(reply.GetDescription()), nil
}

// session returns the running plugin, restarted if need be.
func (c *Client) session(ctx context.Context) (*session, error) {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if c.lifetime.Err() != nil {
		return nil, fmt.Errorf("plugin %s is closed", c.config.Path)
	}
	if c.current != nil && !c.current.runner.hasExited() {
		return c.current, nil
	}
	if c.current != nil {
		c.current.stop(0)
		c.current = nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.lifetime, cancel)()
	s, description, err := c.start(ctx)
	if errors.Is(err, sdk.ErrGone) {
		// That is about the target. The caller would take it to be about its resource.
		err = errors.New(err.Error())
	}
	if err != nil {
		return nil, err
	}
	if description.Identity != c.description.Identity {
		s.stop(exitTimeout)
		return nil, fmt.Errorf("%s changed its identity while its plugin restarted", description.Endpoint)
	}
	c.current = s
	return s, nil
}

// exitOf returns a channel that is closed once the process behind a connection has exited.
func (c *Client) exitOf(rpc pb.BackendClient) <-chan struct{} {
	c.turn <- struct{}{}
	defer func() { <-c.turn }()
	if c.current != nil && c.current.rpc == rpc {
		return c.current.runner.exited
	}
	exited := make(chan struct{})
	close(exited)
	return exited
}

func (c *Client) bounded(ctx context.Context) (context.Context, context.CancelFunc) {
	if _, ok := ctx.Deadline(); ok {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, c.config.CallTimeout)
}

type reply interface{ GetFailure() *pb.Failure }

// call makes one bounded call, and merges the transport's error with the plugin's own.
func call[R reply](ctx context.Context, c *Client, invoke func(context.Context, pb.BackendClient) (R, error)) (R, error) {
	ctx, cancel := c.bounded(ctx)
	defer cancel()
	s, err := c.session(ctx)
	if err != nil {
		var none R
		return none, err
	}
	answer, err := invoke(ctx, s.rpc)
	if err != nil {
		return answer, c.explainCall(ctx, s, err)
	}
	return answer, decodeFailure(answer.GetFailure())
}

func (c *Client) explainCall(ctx context.Context, s *session, err error) error {
	failed, fromTransport := status.FromError(err)
	switch {
	case !fromTransport:
		return err
	case errors.Is(ctx.Err(), context.Canceled):
		return ctx.Err()
	case failed.Code() == codes.DeadlineExceeded || ctx.Err() != nil:
		return fmt.Errorf("plugin %s did not answer in time: %w", c.config.Path, context.DeadlineExceeded)
	case failed.Code() == codes.Unavailable:
		// The connection cannot be made again, so the plugin is of no use even if it lives.
		s.runner.stop(exitTimeout)
		return sdk.Retry(s.explainExit("plugin "+c.config.Path+" crashed"), 0)
	}
	return fmt.Errorf("plugin %s: %s: %s", c.config.Path, failed.Code(), failed.Message())
}
