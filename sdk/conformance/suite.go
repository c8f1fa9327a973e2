package conformance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/reaper/reaper/sdk"
	"github.com/reaper/reaper/sdk/plugin"
)

const casesAtOnce = 4

// TB is the part of a testing.TB that [Test] uses.
type TB interface {
	Helper()
	Context() context.Context
	Log(args ...any)
	Error(args ...any)
}

// Test runs the suite in a Go test, logs the report, and fails the test if a case fails.
func Test(t TB, config Config) {
	t.Helper()
	report, err := Run(t.Context(), config)
	if err == nil {
		t.Log("\n" + report.String())
		err = report.Err()
	}
	if err != nil {
		t.Error(err)
	}
}

// Run runs the suite. Its error means that the suite could not start; [Report.Err] has the cases'
// failures. When ctx ends, the cases fail and remove what they made.
func Run(ctx context.Context, config Config) (Report, error) {
	all := cases()
	if err := checkFeatureNames(config.Unsupported); err != nil {
		return Report{}, err
	}
	if config.Match != nil && !slices.ContainsFunc(all, func(c testCase) bool { return config.Match.MatchString(c.name) }) {
		return Report{}, fmt.Errorf("%w: no case matches %q", ErrConfig, config.Match)
	}
	s, err := open(ctx, config)
	if err != nil {
		return Report{}, err
	}
	defer s.close()

	results := make([]Result, len(all))
	for _, alone := range []bool{false, true} {
		var running sync.WaitGroup
		room := make(chan struct{}, casesAtOnce)
		for i, c := range all {
			if c.alone != alone {
				continue
			}
			room <- struct{}{}
			running.Go(func() {
				results[i] = s.run(ctx, c)
				<-room
			})
			if alone {
				running.Wait()
			}
		}
		running.Wait()
	}
	return Report{Endpoint: s.description.Endpoint, Witnessed: config.Witness != nil, Results: results}, nil
}

// suite is what the cases share.
type suite struct {
	config      Config
	description sdk.Description
	client      *plugin.Client
	// observer stands in for a missing witness. As another process, it shares no cache with client.
	observer *plugin.Client
	// slots holds the calls in progress to the number that the plugin allows.
	slots chan struct{}
}

func open(ctx context.Context, config Config) (*suite, error) {
	config.Timeout = cmp.Or(config.Timeout, 2*time.Minute)
	config.Plugin.ExitTimeout = cmp.Or(config.Plugin.ExitTimeout, 5*time.Second)
	ctx, cancel := context.WithTimeout(ctx, config.Timeout)
	defer cancel()
	client, err := launch(ctx, config.Plugin)
	if err != nil {
		return nil, err
	}
	s := &suite{config: config, client: client, description: client.Description()}
	s.slots = make(chan struct{}, cmp.Or(max(s.description.Concurrency, 0), 4))
	if len(s.description.Kinds) == 0 {
		s.description.Kinds = []sdk.Kind{sdk.Sandbox}
	}
	if config.Kinds == nil {
		s.config.Kinds = slices.DeleteFunc(slices.Clone(s.description.Kinds), func(k sdk.Kind) bool { return k == sdk.Image })
	}
	switch {
	case !s.declares(Create) && config.Create == nil:
		err = errors.New("the plugin does not declare Create, so the suite cannot make its fixtures: give it --create-cmd, or Config.Create")
	case len(s.config.Kinds) == 0:
		err = errors.New("there is no kind to make fixtures of: name one with --kind, or Config.Kinds")
	case slices.ContainsFunc(s.config.Kinds, func(k sdk.Kind) bool { return !slices.Contains(s.description.Kinds, k) }):
		err = fmt.Errorf("fixtures of the kinds %q were asked for, but the plugin declares %q", s.config.Kinds, s.description.Kinds)
	case config.Witness == nil:
		s.observer, err = launch(ctx, config.Plugin)
	}
	if err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

// launch gives a plugin a second chance, since a busy machine can miss the handshake's bound.
func launch(ctx context.Context, config plugin.Config) (*plugin.Client, error) {
	client, err := plugin.Launch(ctx, config)
	if err != nil && sdk.Classify(err).Class == sdk.Transient {
		return plugin.Launch(ctx, config)
	}
	return client, err
}

// close ignores a plugin that has to be killed: that is the finding of one case.
func (s *suite) close() {
	_ = s.client.Close()
	if s.observer != nil {
		_ = s.observer.Close()
	}
}

func (s *suite) run(ctx context.Context, c testCase) Result {
	outcome, detail := s.excuse(c)
	if outcome == "" {
		outcome, detail = newTrial(s).run(ctx, c.run)
	}
	return Result{Case: c.name, Outcome: outcome, Detail: detail, Undeclared: s.undeclared(c)}
}
