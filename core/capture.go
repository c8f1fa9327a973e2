package core

import (
	"context"
	"errors"
	"maps"
	"runtime"
	"slices"
	"strings"

	"github.com/reaper/reaper/core/internal/dispatch"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/sdk"
)

// Capture makes the run own what unmodified clients of a backend create, if they are given
// [Run.Environ]. kinds adds those that hold data, which a backend leaves alone by default. For a
// backend that cannot capture, the error is [errors.ErrUnsupported].
func (r *Run) Capture(ctx context.Context, backend Target, kinds ...sdk.Kind) error {
	if r.engine.isOff() {
		return nil
	}
	conn, err := r.enlist(ctx, backend)
	if err != nil {
		return err
	}
	kinds = slices.DeleteFunc(slices.Clone(kinds), func(kind sdk.Kind) bool { return !slices.Contains(conn.Kinds, kind) })
	capture, err := conn.Capture(ctx, sdk.CaptureRequest{
		Labels: r.Labels(), Kinds: kinds, Deadline: r.stored.Deadline, Lease: r.stored.Lease, Joined: r.joined,
	})
	if err != nil {
		return err
	}
	stop := func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, r.engine.options.CallTimeout)
		defer cancel()
		// A create that may still land is no failure: the run waits for the backend to settle.
		if err := capture.Stop(ctx); err != nil {
			r.engine.options.Logger.Debug("a capture did not stop cleanly", "backend", conn.Name, "error", err)
			r.unsettle()
		}
		return nil
	}
	if err = r.publish(backend, capture.Env); err == nil {
		_, err = r.onClose(stop)
	}
	if err != nil {
		return errors.Join(err, stop(ctx))
	}
	return nil
}

// AddBackend is [BeginOptions.Backends] for a run that has begun.
func (r *Run) AddBackend(ctx context.Context, backend Target) error {
	if r.engine.isOff() {
		return nil
	}
	_, err := r.enlist(ctx, backend)
	return err
}

func (r *Run) enlist(ctx context.Context, backend Target, entries ...ledger.Entry) (*dispatch.Conn, error) {
	conn, err := r.engine.open(ctx, backend, "")
	if err != nil {
		return nil, err
	}
	return conn, r.add(ctx, conn.Record(r.engine.sweeper.Probe.Host), entries)
}

func (r *Run) publish(backend Target, env map[string]string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for name, value := range env {
		if old, taken := r.env[name]; taken && old != value {
			return invalid("cannot capture %s: another capture has set %s, and a client can follow only one; capture one target, and track what is made at the other", backend, name)
		}
	}
	maps.Copy(r.env, env)
	return nil
}

// overlay sets variables in a copy of env, and unsets those whose value is empty.
func overlay(env []string, changes map[string]string) []string {
	env = slices.DeleteFunc(slices.Clone(env), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		if runtime.GOOS == "windows" {
			name = strings.ToUpper(name)
		}
		_, changed := changes[name]
		return changed
	})
	for _, name := range slices.Sorted(maps.Keys(changes)) {
		if changes[name] != "" {
			env = append(env, name+"="+changes[name])
		}
	}
	return env
}
