package docker_test

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/moby/moby/api/types/container"

	"github.com/reaper/reaper/internal/test/dockerrig"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/sdk"
)

func (f fixture) exec(ctx context.Context, name string, stdout, stderr io.Writer, script string) (int, error) {
	return f.backend.(sdk.Execer).Exec(ctx, sdk.ExecRequest{
		Sandbox: sdk.Ref{Kind: sdk.Sandbox, Name: name}, Command: []string{"sh", "-c", script}, Stdout: stdout, Stderr: stderr,
	})
}

func (f fixture) wantExec(t *testing.T, name string) {
	t.Helper()
	var stdout, stderr strings.Builder
	code, err := f.exec(t.Context(), name, &stdout, &stderr, `cat; printf 'a\0\377\r\n'; printf b >&2; exit 7`)
	if err != nil || code != 7 || stdout.String() != "a\x00\xff\r\n" || stderr.String() != "b" {
		t.Errorf("got %d, %q, %q, %v", code, &stdout, &stderr, err)
	}
}

type writerFunc func()

func (w writerFunc) Write(p []byte) (int, error) { w(); return len(p), nil }

func TestExec(t *testing.T) {
	f, name := shared(t), dockerrig.Name("exec")
	id := f.Run(t, name, nil)
	f.wantExec(t, name)

	first := open(t, f.Engine, f.Host)
	_, err := first.exec(t.Context(), name, io.Discard, io.Discard, `mkfifo /tmp/go; (read x </tmp/go; echo alive >/tmp/go) >/dev/null 2>&1 &`)
	rig.Check(t, errors.Join(err, first.backend.(io.Closer).Close()))
	var answer strings.Builder
	bounded, cancel := context.WithTimeout(t.Context(), rig.Patience)
	defer cancel()
	if _, err := f.exec(bounded, name, &answer, io.Discard, `echo >/tmp/go; grep alive /tmp/go`); err != nil || answer.String() != "alive\n" {
		t.Errorf("the background process answered %q, %v", &answer, err)
	}

	if _, err := f.exec(bounded, name, writerFunc(cancel), io.Discard, `echo started; sleep 86400`); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled call returned %v", err)
	}

	_, err = f.exec(t.Context(), id[:12], io.Discard, io.Discard, "true")
	f.wantClass(t, err, sdk.Gone)
	_, err = f.exec(t.Context(), f.Create(t, name+"-stopped", nil, container.HostConfig{}), io.Discard, io.Discard, "true")
	f.wantClass(t, err, sdk.Permanent)
}
