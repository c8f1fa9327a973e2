package conformance_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/reaper/reaper/sdk"
	"github.com/reaper/reaper/sdk/conformance"
	"github.com/reaper/reaper/sdk/plugin"
)

const (
	// pluginFlag makes the test binary a plugin, with the flaw that the next argument names.
	pluginFlag      = "-plugin"
	urlVariable     = "PROVIDER_URL"
	realURLVariable = "PROVIDER_REAL_URL"
)

func TestMain(m *testing.M) {
	if len(os.Args) != 3 || os.Args[1] != pluginFlag {
		os.Exit(m.Run())
	}
	b := &flawed{flaw: os.Args[2]}
	if b.flaw == "outlives its host" {
		var neverClosed *os.File
		os.Stdin, neverClosed, _ = os.Pipe()
		defer neverClosed.Close()
	}
	plugin.Serve(b.open)
}

// flawed is a backend for a provider that is right in everything but its flaw.
type flawed struct {
	flaw, url string
	removing  atomic.Int32
	// removed has refs by name and by id, since the provider's names do not say their kind.
	removed sync.Map
}

func (b *flawed) open(ctx context.Context, req sdk.OpenRequest) (sdk.Backend, sdk.Description, error) {
	b.url = cmp.Or(req.Target, os.Getenv(realURLVariable), os.Getenv(urlVariable))
	_, description, _ := new(conformance.Memory).Open(ctx, req)
	description.Endpoint, description.Local = b.url, false
	description.Capabilities.Exec, description.Capabilities.Capture, description.Capabilities.Resolve = true, true, true
	description.Capabilities.Examine, description.Capabilities.Remove = true, b.flaw != "examines but has no Remove"
	switch b.flaw {
	case "opens anything":
		return b, description, nil
	case "has no stable identity":
		description.Identity = time.Now().String()
	case "declares nothing":
		description.Capabilities, description.Local = sdk.Capabilities{}, true
	}
	_, err := b.all(ctx, sdk.Sandbox)
	return b, description, err
}

func (b *flawed) all(ctx context.Context, kind sdk.Kind) ([]sdk.Resource, error) {
	if b.flaw == "ignores cancellation" {
		ctx = context.WithoutCancel(ctx)
	}
	out, err := post(ctx, b.url+"/list", message{Filter: sdk.Filter{Kind: kind}})
	return out.Resources, err
}

func (b *flawed) List(ctx context.Context, filter sdk.Filter) ([]sdk.Resource, error) {
	all, err := b.all(ctx, filter.Kind)
	switch b.flaw {
	case "takes an outage for an empty list":
		err = nil
	case "hides stopped", "hides paused":
		all = slices.DeleteFunc(all, func(r sdk.Resource) bool { return "hides "+string(r.State) == b.flaw })
	case "lists one page":
		all = all[:min(2, len(all))]
	case "fails on an empty list":
		if len(filter.Select(all)) == 0 {
			err = errors.New("nothing found")
		}
	case "matches labels by prefix":
		for key, value := range filter.Labels {
			all = slices.DeleteFunc(all, func(r sdk.Resource) bool { return !strings.HasPrefix(r.Labels[key], value) })
		}
		filter.Labels = nil
	}
	return filter.Select(all), err
}

func (b *flawed) RemoveByName(ctx context.Context, ref sdk.Ref) error {
	defer b.removing.Add(-1)
	if b.removing.Add(1) > 1 && b.flaw == "refuses a second removal at once" {
		return errors.New("busy")
	}
	b.removed.Store(ref.Name, ref)
	b.removed.Store(ref.ID, ref)
	alsoMatches := func(sdk.Resource) bool { return false }
	switch b.flaw {
	case "only claims to remove":
		return nil
	case "refuses a second removal at once":
		time.Sleep(300 * time.Millisecond)
	case "ignores the id":
		ref.ID = ""
	case "hands names to a shell":
		_ = exec.Command("sh", "-c", "echo '"+ref.Name+"'").Run()
	case "removes by prefix":
		alsoMatches = func(r sdk.Resource) bool { return strings.HasPrefix(r.Name, ref.Name) }
	case "removes by suffix":
		alsoMatches = func(r sdk.Resource) bool { return strings.HasSuffix(r.Name, ref.Name) }
	case "removes by pattern":
		alsoMatches = func(r sdk.Resource) bool { ok, _ := regexp.MatchString("^"+ref.Name+"$", r.Name); return ok }
	case "removes by id prefix":
		alsoMatches = func(r sdk.Resource) bool { return strings.HasPrefix(r.ID, ref.Name) }
	}
	_, err := post(ctx, b.url+"/remove", message{Ref: ref})
	all, _ := b.all(ctx, ref.Kind)
	for _, r := range all {
		if alsoMatches(r) {
			_, err = post(ctx, b.url+"/remove", message{Ref: r.Ref})
		}
	}
	return err
}

func (b *flawed) Remove(ctx context.Context, req sdk.RemoveRequest) (sdk.Removal, error) {
	return sdk.Removal{}, b.RemoveByName(ctx, req.Ref)
}

func (b *flawed) Resolve(_ context.Context, names []string) (refs []sdk.Ref, _ error) {
	for _, name := range names {
		known, _ := b.removed.Load(name)
		ref, _ := known.(sdk.Ref)
		if name != ref.ID || b.flaw == "resolves an id to a name" {
			ref.ID = ""
		}
		refs = append(refs, ref)
	}
	return refs, nil
}

func (b *flawed) Examine(ctx context.Context, refs []sdk.Ref) (ties []sdk.Ties, err error) {
	all, err := b.all(ctx, refs[0].Kind)
	for _, ref := range refs {
		switch {
		case b.flaw == "cannot examine what has gone" && !slices.ContainsFunc(all, func(r sdk.Resource) bool { return r.Ref == ref }):
			return nil, sdk.ErrGone
		case b.flaw == "names ties in its own way":
			ties = append(ties, sdk.Ties{Ref: sdk.Ref{Kind: ref.Kind, Name: ref.ID}, WritesOutside: true})
		}
	}
	return ties, err
}

// Stop removes, as the provider's sandboxes do not outlast a stop.
func (b *flawed) Stop(ctx context.Context, req sdk.StopRequest) error {
	if b.flaw == "only claims to stop" {
		return nil
	}
	err := b.RemoveByName(ctx, req.Ref)
	if errors.Is(err, sdk.ErrGone) && b.flaw != "cannot stop what has gone" {
		return nil
	}
	return err
}

func (b *flawed) Classify(err error) sdk.Verdict {
	switch {
	case b.flaw == "never says gone":
		return sdk.Verdict{}
	case b.flaw == "calls every error gone":
		return sdk.Verdict{Class: sdk.Gone}
	case b.flaw == "retries unknown errors" && !errors.Is(err, sdk.ErrGone):
		return sdk.Verdict{Class: sdk.Transient}
	}
	return sdk.Classify(err)
}

func (b *flawed) Create(ctx context.Context, req sdk.CreateRequest) (sdk.Resource, error) {
	switch b.flaw {
	case "creates without labels":
		req.Labels = nil
	case "renames in secret":
		asked := req.Name
		req.Name += "-1"
		made, err := createAt(ctx, b.url, req)
		made.Ref = sdk.Ref{Kind: made.Kind, Name: asked}
		return made, err
	case "replaces a namesake":
		_ = b.RemoveByName(ctx, sdk.Ref{Kind: req.Kind, Name: req.Name})
	}
	return createAt(ctx, b.url, req)
}

func (b *flawed) SetDeadline(ctx context.Context, req sdk.DeadlineRequest) (time.Time, error) {
	if b.flaw == "only echoes a deadline" {
		return req.Deadline, nil
	}
	out, err := post(ctx, b.url+"/deadline", message{Ref: req.Ref, Deadline: req.Deadline})
	return out.Deadline, err
}

func (b *flawed) Exec(ctx context.Context, req sdk.ExecRequest) (int, error) {
	found, err := b.List(ctx, sdk.Filter{Kind: sdk.Sandbox, Names: []string{req.Sandbox.Name}})
	if len(found) == 0 && b.flaw != "runs commands anywhere" {
		return 0, cmp.Or(err, sdk.ErrGone)
	}
	switch b.flaw {
	case "merges the streams":
		req.Stderr = req.Stdout
	case "drops empty arguments":
		req.Command = slices.DeleteFunc(req.Command, func(arg string) bool { return arg == "" })
	case "kills the background":
		req.Command[2] = strings.Replace(req.Command[2], "2>&1 &", "2>&1 & kill $!", 1)
	case "splits arguments":
		if last := len(req.Command) - 1; strings.HasPrefix(req.Command[last], "a;") {
			req.Command = append(req.Command[:last], strings.Fields(req.Command[last])...)
		}
	}
	if edit, edits := scriptEdits[b.flaw]; edits {
		for i, arg := range req.Command {
			req.Command[i] = strings.Replace(arg, edit[0], edit[1], 1)
		}
	}
	cmd := exec.CommandContext(ctx, req.Command[0], req.Command[1:]...)
	cmd.Stdout, cmd.Stderr = req.Stdout, req.Stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		return 0, err
	}
	if b.flaw == "hides exit codes" {
		return 0, nil
	}
	return cmd.ProcessState.ExitCode(), nil
}

// scriptEdits are flaws of the sandbox's tools, as what a script says and what it then does.
var scriptEdits = map[string][2]string{
	"passes only ASCII":       {`exec "$@"`, `"$@" | LC_ALL=C tr '\200-\377' '?'`},
	"cuts output short":       {`exec "$@"`, `"$@" | head -c 1000000`},
	"touches what it reads":   {`dd if="$job_out"`, `touch "$job_out"; dd if="$job_out"`},
	"reads the whole journal": {`dd if="$job_out"`, `cksum "$job_out" >/dev/null; dd if="$job_out"`},
	"only claims to stop":     {"\nend_workers\n", "\necho stopped; exit\n"},
	"has no stat":             {"if stat ", "stat() { false; }; if stat "},
}

func (b *flawed) Capture(_ context.Context, req sdk.CaptureRequest) (sdk.Capture, error) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var in message
		_ = json.NewDecoder(r.Body).Decode(&in)
		if b.flaw != "stamps nothing" {
			in.Create.Labels = req.Labels
		}
		out, _ := post(r.Context(), b.url+r.URL.Path, in)
		_ = json.NewEncoder(w).Encode(out)
	}))
	capture := sdk.Capture{
		Env: map[string]string{urlVariable: server.URL, realURLVariable: b.url},
		Stop: func(context.Context) error {
			if b.flaw != "never stops capturing" {
				server.Close()
			}
			return nil
		},
	}
	if b.flaw == "hides the real endpoint" {
		delete(capture.Env, realURLVariable)
	}
	return capture, nil
}
