package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/reaper/reaper/sdk"
	"github.com/reaper/reaper/sdk/conformance"
)

// A hook is a shell command by which the conformance suite reaches a backend without its plugin.
// What it is told travels in variables, never in its text.
type hook struct{ flag, line string }

type hooks struct{ create, witness, capture, outage, stall *hook }

func hookFlags(flags *pflag.FlagSet) hooks {
	declare := func(name, usage string) *hook {
		h := &hook{flag: "--" + name}
		flags.StringVar(&h.line, name, "", usage)
		return h
	}
	return hooks{
		witness: declare("witness-cmd", "`CMD` exits with 0 if a fixture exists, and with 1 if not"),
		create:  declare("create-cmd", "`CMD` makes a fixture; a plugin with no Create needs it"),
		capture: declare("capture-cmd", "`CMD` makes a sandbox with an unmodified client; a plugin with Capture needs it"),
		outage:  declare("outage-cmd", "`CMD` cuts the backend off if FIXTURE_STEP is start, and restores it at end"),
		stall:   declare("stall-cmd", "`CMD` makes the backend hold calls from start to end, and at count prints how many it holds"),
	}
}

func (h hooks) attach(config *conformance.Config) {
	if h.witness.line != "" {
		config.Witness = h.witness.exists
	}
	if h.create.line != "" {
		config.Create = func(ctx context.Context, req sdk.CreateRequest) (sdk.Ref, error) {
			return h.create.makeFixture(ctx, nil, req)
		}
	}
	if h.capture.line != "" {
		config.CaptureClient = h.capture.makeFixture
	}
	if h.outage.line != "" {
		config.Outage = func(ctx context.Context) (func() error, error) { return h.outage.stage(ctx, config.Timeout) }
	}
	if h.stall.line != "" {
		config.Stall = func(ctx context.Context) (conformance.Stall, error) { return h.stall.stageStall(ctx, config.Timeout) }
	}
}

func (h *hook) exists(ctx context.Context, ref sdk.Ref) (bool, error) {
	_, err := h.run(ctx, map[string]string{"FIXTURE_KIND": string(ref.Kind), "FIXTURE_NAME": ref.Name, "FIXTURE_ID": ref.ID})
	if exit, exited := errors.AsType[*exec.ExitError](err); exited && exit.ExitCode() == 1 && ctx.Err() == nil {
		return false, nil
	}
	return err == nil, err
}

func (h *hook) makeFixture(ctx context.Context, env map[string]string, req sdk.CreateRequest) (sdk.Ref, error) {
	var labels []string
	for _, key := range slices.Sorted(maps.Keys(req.Labels)) {
		labels = append(labels, key+"="+req.Labels[key])
	}
	variables := map[string]string{
		"FIXTURE_KIND": string(req.Kind), "FIXTURE_NAME": req.Name, "FIXTURE_IMAGE": req.Image,
		"FIXTURE_STATE": string(cmp.Or(req.State, sdk.Running)), "FIXTURE_LABELS": strings.Join(labels, "\n"),
	}
	maps.Copy(variables, env)
	output, err := h.run(ctx, variables)
	ref := sdk.Ref{Kind: req.Kind, Name: req.Name}
	// The suite removes what is named here, so a client's ordinary chatter must not pass for a name.
	for line := range strings.Lines(output) {
		if name, named := strings.CutPrefix(strings.TrimSpace(line), "name="); named {
			ref.Name = name
		}
	}
	return ref, err
}

func step(name string) map[string]string { return map[string]string{"FIXTURE_STEP": name} }

// stage starts a trouble. Its end has time of its own, since the case's may have run out.
func (h *hook) stage(ctx context.Context, patience time.Duration) (end func() error, err error) {
	end = func() error {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
		defer cancel()
		_, err := h.run(ctx, step("end"))
		return err
	}
	if _, err := h.run(ctx, step("start")); err != nil {
		return nil, errors.Join(err, end())
	}
	return end, nil
}

func (h *hook) stageStall(ctx context.Context, patience time.Duration) (conformance.Stall, error) {
	resume, err := h.stage(ctx, patience)
	return conformance.Stall{Resume: resume, Waiting: func() (int, error) {
		output, err := h.run(ctx, step("count"))
		if err != nil {
			return 0, err
		}
		waiting, err := strconv.Atoi(strings.TrimSpace(output))
		if err != nil {
			return 0, fmt.Errorf("%s printed %.80q, which is no count", h.flag, output)
		}
		return waiting, nil
	}}, err
}

// run returns the hook's standard output. A variable whose value is empty is unset.
func (h *hook) run(ctx context.Context, variables map[string]string) (string, error) {
	// Files, since a pipe would tie the hook to what it leaves in the background: that may be the fixture.
	stdout, err := newSpool()
	if err != nil {
		return "", err
	}
	defer stdout.discard()
	stderr, err := newSpool()
	if err != nil {
		return "", err
	}
	defer stderr.discard()

	cmd := shellCommand(ctx, h.line)
	cmd.Stdout, cmd.Stderr = stdout.File, stderr.File
	cmd.Env = slices.DeleteFunc(os.Environ(), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		_, replaced := variables[name]
		return replaced
	})
	for name, value := range variables {
		if value != "" {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	if err = cmd.Run(); err != nil {
		err = fmt.Errorf("%s: %w", h.flag, cmp.Or(ctx.Err(), err))
		if words := strings.TrimSpace(stderr.text()); words != "" {
			err = fmt.Errorf("%w: %.300q", err, words)
		}
	}
	return stdout.text(), err
}

type spool struct{ *os.File }

func newSpool() (spool, error) {
	file, err := os.CreateTemp("", "reaper-test-")
	return spool{file}, err
}

func (s spool) text() string {
	const longest = 1 << 20
	content, _ := io.ReadAll(io.NewSectionReader(s, 0, longest))
	return string(content)
}

func (s spool) discard() {
	s.Close()
	os.Remove(s.Name())
}
