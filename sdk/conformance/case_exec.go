package conformance

import (
	"strings"

	"github.com/reaper/reaper/sdk"
	"github.com/reaper/reaper/sdk/plugin"
)

// A shell runs commands in one sandbox, which needs a POSIX sh and its usual tools.
type shell struct {
	*trial
	client  *plugin.Client
	sandbox sdk.Ref
}

type output struct {
	code           int
	stdout, stderr string
}

func (t *trial) newShell() shell {
	if t.description.Capabilities.ExecOnHost {
		return shell{trial: t, client: t.client, sandbox: sdk.Ref{Kind: sdk.Sandbox}}
	}
	return shell{trial: t, client: t.client, sandbox: t.fixture(t.request(sdk.Sandbox, "exec"))}
}

func (s shell) exec(command ...string) (result output, err error) {
	var stdout, stderr strings.Builder
	err = s.once(func() (err error) {
		result.code, err = s.client.Exec(s.ctx, sdk.ExecRequest{Sandbox: s.sandbox, Command: command, Stdout: &stdout, Stderr: &stderr})
		return err
	})
	result.stdout, result.stderr = stdout.String(), stderr.String()
	return result, err
}

// script runs a shell script, with args as $1 and so on.
func (s shell) script(script string, args ...string) output {
	result, err := s.exec(append([]string{"sh", "-c", script, "sh"}, args...)...)
	s.check(err, "exec "+script)
	return result
}

// tempDir makes a folder in the sandbox that goes with the case.
func (s shell) tempDir() string {
	made := s.script(`mkdir -p "${TMPDIR:-/tmp}" && mkdir -m 700 "${TMPDIR:-/tmp}/$1" && printf %s "${TMPDIR:-/tmp}/$1"`, s.stem)
	if made.code != 0 || !strings.HasSuffix(made.stdout, "/"+s.stem) {
		s.failf("making a folder in the sandbox gave %+v", made)
	}
	s.cleanup(func() { s.script(`rm -r "$1"`, made.stdout) })
	return made.stdout
}

func execStreams(t *trial) {
	sh := t.newShell()
	got := sh.script(`cat; printf 'a\000\377\r\nb'; printf 'c\n' >&2; exit 7`)
	if want := (output{code: 7, stdout: "a\x00\xff\r\nb", stderr: "c\n"}); got != want {
		t.failf("a command gave exit code %d, stdout %q and stderr %q, want %d, %q and %q",
			got.code, got.stdout, got.stderr, want.code, want.stdout, want.stderr)
	}
	// More than gRPC's default limit on one message.
	if got := sh.script(`dd if=/dev/zero bs=65536 count=80`); got.stdout != strings.Repeat("\x00", 80<<16) {
		t.failf("a command that writes %d zero bytes gave %d bytes, or other ones", 80<<16, len(got.stdout))
	}
}

func execPassesArguments(t *trial) {
	args := []string{"", "a b", "$(echo x)", "`echo x`", ";", "'", `"`, `\`, "*", "a\nb", "--help"}
	got, err := t.newShell().exec(append([]string{"printf", "<%s>"}, args...)...)
	t.check(err, "exec printf")
	if want := "<" + strings.Join(args, "><") + ">"; got.stdout != want {
		t.failf("the command received the arguments %q, want %q", got.stdout, want)
	}
}

func execInAbsentSandbox(t *trial) {
	sh := t.newShell()
	if got, err := sh.exec(t.name("no-such-command")); isGone(err) || err == nil && got.code == 0 {
		t.failf("a missing command gave %s and exit code %d", answer(err), got.code)
	}
	if t.description.Capabilities.ExecOnHost {
		return
	}
	name := sh.sandbox.Name
	sh.sandbox = sdk.Ref{Kind: sdk.Sandbox, Name: name[:len(name)-1] + "_"}
	if _, err := sh.exec("true"); !isGone(err) {
		t.failf("a command in an absent sandbox gave %s, want a gone error", answer(err))
	}
}

func execLeavesBackground(t *trial) {
	sh := t.newShell()
	dir := sh.tempDir()
	starter := sh
	starter.client = t.launch(t.config.Plugin)
	// It ends with its folder, so a failed case leaves no process either.
	starter.script(`(until [ -e "$1/go" ] || [ ! -d "$1" ]; do sleep 0.1; done; : >"$1/done") </dev/null >/dev/null 2>&1 &`, dir)
	_ = starter.client.Close()
	t.eventually("a background command, started by a plugin that has exited, did its work", func() bool {
		return sh.script(`: >"$1/go"; [ -e "$1/done" ]`, dir).code == 0
	})
}
