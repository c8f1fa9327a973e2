package conformance_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/sdk"
	"github.com/reaper/reaper/sdk/conformance"
	"github.com/reaper/reaper/sdk/plugin"
)

// A provider serves a Memory over HTTP, so that the test sees what its plugin really did.
type provider struct {
	conformance.Memory
	down, stalled atomic.Bool
	waiting       atomic.Int32
}

// message is both request and reply.
type message struct {
	Ref       sdk.Ref
	Filter    sdk.Filter
	Create    sdk.CreateRequest
	Deadline  time.Time
	Resources []sdk.Resource
}

func (p *provider) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var in, out message
	body, _ := io.ReadAll(r.Body)
	err := json.Unmarshal(body, &in)
	if p.stalled.Load() {
		p.waiting.Add(1)
		defer p.waiting.Add(-1)
		for p.stalled.Load() && r.Context().Err() == nil {
			time.Sleep(time.Millisecond)
		}
		return
	}
	switch ctx := r.Context(); {
	case p.down.Load():
		err = errors.New("down")
	case r.URL.Path == "/list":
		out.Resources, err = p.List(ctx, in.Filter)
	case r.URL.Path == "/remove":
		err = p.RemoveByName(ctx, in.Ref)
	case r.URL.Path == "/deadline":
		out.Deadline, err = p.SetDeadline(ctx, sdk.DeadlineRequest{Ref: in.Ref, Deadline: in.Deadline})
	case r.URL.Path == "/create":
		out.Resources = make([]sdk.Resource, 1)
		out.Resources[0], err = p.Create(ctx, in.Create)
	}
	switch {
	case errors.Is(err, sdk.ErrGone):
		w.WriteHeader(http.StatusNotFound)
	case err != nil:
		http.Error(w, err.Error(), http.StatusBadRequest)
	default:
		_ = json.NewEncoder(w).Encode(out)
	}
}

func post(ctx context.Context, url string, in message) (out message, err error) {
	body, _ := json.Marshal(in)
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return out, err
	}
	reply, err := http.DefaultClient.Do(req)
	if err != nil {
		return out, err
	}
	defer reply.Body.Close()
	body, _ = io.ReadAll(reply.Body)
	switch reply.StatusCode {
	case http.StatusOK:
		return out, json.Unmarshal(body, &out)
	case http.StatusNotFound:
		return out, sdk.ErrGone
	}
	return out, errors.New(string(bytes.TrimSpace(body)))
}

func createAt(ctx context.Context, url string, req sdk.CreateRequest) (sdk.Resource, error) {
	out, err := post(ctx, url+"/create", message{Create: req})
	if err != nil {
		return sdk.Resource{}, err
	}
	return out.Resources[0], nil
}

// start returns a provider, and a configuration with every hook for a plugin that has the flaw.
func start(t *testing.T, flaw string) (*provider, conformance.Config) {
	p := &provider{}
	server := httptest.NewServer(p)
	t.Cleanup(server.Close)
	self, err := os.Executable()
	rig.Check(t, err)
	return p, conformance.Config{
		Plugin: plugin.Config{
			Path: self,
			Args: []string{pluginFlag, flaw},
			Env:  append(rig.Env(rig.TempDir(t)), "GORACE=atexit_sleep_ms=0", urlVariable+"="+server.URL),
		},
		Witness: func(ctx context.Context, ref sdk.Ref) (bool, error) {
			found, err := p.List(ctx, sdk.Filter{Kind: ref.Kind, Names: []string{ref.Name}})
			return len(found) > 0, err
		},
		CaptureClient: func(ctx context.Context, env map[string]string, req sdk.CreateRequest) (sdk.Ref, error) {
			made, err := createAt(ctx, env[urlVariable], req)
			return made.Ref, err
		},
		JournalSize: 20 << 20,
		Unreachable: "http://127.0.0.1:1",
		Outage: func(context.Context) (func() error, error) {
			p.down.Store(true)
			return func() error { p.down.Store(false); return nil }, nil
		},
		Stall: func(context.Context) (conformance.Stall, error) {
			p.stalled.Store(true)
			return conformance.Stall{
				Waiting: func() (int, error) { return int(p.waiting.Load()), nil },
				Resume:  func() error { p.stalled.Store(false); return nil },
			}, nil
		},
	}
}
