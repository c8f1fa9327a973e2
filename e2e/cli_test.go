//go:build unix

package e2e

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/reaper/reaper/internal/test/filebackend"
	"github.com/reaper/reaper/internal/test/world"
	"github.com/reaper/reaper/sdk"
)

// TestScripts runs testdata/script. Each script has the file-backed plugin as backend "files", a
// cache folder $WORK/cache, mode sweep, and a process $OWNER.
func TestScripts(t *testing.T) {
	t.Parallel()
	testscript.Run(t, testscript.Params{
		Dir: filepath.Join("testdata", "script"), RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			w := world.New(t, "process")
			w.Files("files")
			owner := w.Sleeper()
			env.Values[ownerKey{}] = owner
			env.Vars = append(w.Env, "WORK="+env.WorkDir, "REAPER_CACHE_DIR="+filepath.Join(env.WorkDir, "cache"),
				"REAPER_MODE=sweep", "OWNER="+strconv.Itoa(owner.PID))
			// The files of a script are written for anyone to read.
			return exec.Command("chmod", "-R", "go-w", env.WorkDir).Run()
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"status": statusCommand, "begin": beginCommand, "put": putCommand, "has": hasCommand, "backdate": backdateCommand,
			"kill-owner": func(ts *testscript.TestScript, _ bool, _ []string) { ts.Value(ownerKey{}).(*world.Process).Kill() },
		},
	})
}

type ownerKey struct{}

// status CODE PROGRAM ARG... runs a program that must exit so.
func statusCommand(ts *testscript.TestScript, _ bool, args []string) {
	code, err := 0, ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		code, err = exit.ExitCode(), nil
	}
	if ts.Check(err); strconv.Itoa(code) != args[0] {
		ts.Fatalf("the exit status is %d", code)
	}
}

// begin FLAG... begins a run, and sets $REAPER_RUN.
func beginCommand(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(ts.Exec("reaper", append([]string{"begin"}, args...)...))
	ts.Setenv("REAPER_RUN", strings.TrimSpace(ts.ReadFile("stdout")))
}

// put NAME KEY=VALUE... makes a sandbox.
func putCommand(ts *testscript.TestScript, _ bool, args []string) {
	resource := sdk.Resource{Ref: sdk.Ref{Name: args[0]}, Labels: sdk.Labels{}}
	for _, pair := range args[1:] {
		key, value, _ := strings.Cut(pair, "=")
		resource.Labels[key] = value
	}
	_, err := filebackend.Folder(ts.Getenv(filebackend.Variable)).Put(resource)
	ts.Check(err)
}

// has NAME... checks that each exists, or with ! that none does.
func hasCommand(ts *testscript.TestScript, negated bool, names []string) {
	for _, name := range names {
		if filebackend.Folder(ts.Getenv(filebackend.Variable)).Has(name) == negated {
			ts.Fatalf("%s exists: %t", name, negated)
		}
	}
}

// backdate FILE... makes files two hours old.
func backdateCommand(ts *testscript.TestScript, _ bool, paths []string) {
	for _, path := range paths {
		then := time.Now().Add(-2 * time.Hour)
		ts.Check(os.Chtimes(ts.MkAbs(path), then, then))
	}
}
