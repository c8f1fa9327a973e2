package conformance

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"time"

	"github.com/reaper/reaper/internal/journal"
	"github.com/reaper/reaper/sdk"
)

// gate holds a job until it is released, or its folder goes, so that a failed case leaves no process.
const gate = `until [ -e "$1/go" ] || [ ! -d "$1" ]; do sleep 0.1; done`

// A bench runs jobs as reaper does. Its shell is the witness.
type bench struct {
	shell
	// dir is the working folder, and holds the one with the journals.
	dir string
	// prelude comes before each of reaper's scripts.
	prelude string
}

func (t *trial) newBench() bench {
	sh := t.newShell()
	return bench{shell: sh, dir: sh.tempDir()}
}

// Exec implements [sdk.Execer].
func (b bench) Exec(ctx context.Context, req sdk.ExecRequest) (code int, err error) {
	command := slices.Clone(req.Command)
	command[slices.Index(command, "-c")+1] = b.prelude + "\n" + command[slices.Index(command, "-c")+1]
	req.Command = slices.Concat([]string{"sh", "-c", `cd "$0" 2>/dev/null; exec "$@"`, b.dir}, command)
	err = b.once(func() (err error) {
		code, err = b.client.Exec(ctx, req)
		return err
	})
	return code, err
}

func (b bench) folder() journal.Folder {
	return journal.Folder{Execer: b, Sandbox: b.sandbox, Dir: b.dir + "/it's $(touch CANARY)"}
}

// inFolder runs a script among the journals, and returns its output.
func (b bench) inFolder(script string) string {
	got := b.script(`mkdir -p "$1" && cd "$1" && { `+script+`; }`, b.folder().Dir)
	if got.code != 0 {
		b.failf("%s gave %+v", script, got)
	}
	return got.stdout
}

// start runs a script with the working folder as $1 and the id as $2.
func (b bench) start(id, script string) journal.Journal {
	j := journal.Journal{Folder: b.folder(), ID: id, Nonce: rand.Text()}
	b.check(j.Start(b.ctx, journal.Command{Args: []string{"sh", "-c", script, "sh", b.dir, id}}), "start a job")
	return j
}

func (b bench) release() { b.script(`: >"$1/go"`, b.dir) }

func (b bench) await(j journal.Journal, what string, done func(journal.Tail) bool) (tail journal.Tail) {
	b.eventually(what, func() bool {
		var err error
		tail, err = j.Probe(b.ctx)
		b.check(err, "probe a job")
		return done(tail)
	})
	return tail
}

func (b bench) awaitOutput(j journal.Journal) journal.Tail {
	return b.await(j, "a job had written", func(tail journal.Tail) bool { return tail.Stdout > 0 })
}

func (b bench) awaitEnd(j journal.Journal) journal.Tail {
	return b.await(j, "a job had finished", func(tail journal.Tail) bool { return tail.Finished })
}

func (b bench) read(j journal.Journal, stream journal.Stream, from, to int64) string {
	var got strings.Builder
	_, err := j.Copy(b.ctx, &got, stream, from, to)
	b.check(err, "read a journal")
	return got.String()
}

func (b bench) wantEnd(j journal.Journal, want output) {
	tail := b.awaitEnd(j)
	if got := (output{tail.ExitCode, b.read(j, journal.Stdout, 0, tail.Stdout), b.read(j, journal.Stderr, 0, tail.Stderr)}); got != want {
		b.failf("a job's transcript is %#v, want %#v", got, want)
	}
}

// wantState judges a job that is overdue by some time, and may be so for an hour.
func (b bench) wantState(j journal.Journal, overdue time.Duration, want journal.State) {
	tail, err := j.Probe(b.ctx)
	if got := journal.Judge(tail, err, journal.Clock{Overdue: overdue, LostAfter: time.Hour}); got != want {
		b.failf("a job is %s, want %s: its probe gave %+v and %s", got, want, tail, answer(err))
	}
}

func journalFinishes(t *trial) {
	const lookalike = "\n" + `{"reaper":"exit","nonce":"0","code":0}` + "\n"
	b := t.newBench()
	j := b.start("job", `printf %s '`+lookalike+`'; `+gate+`; printf 'a\000\377\r\nb'; printf '\376c' >&2; exit 7`)
	b.awaitOutput(j)
	b.wantState(j, -time.Hour, journal.Producing)
	b.release()
	b.wantEnd(j, output{7, lookalike + "a\x00\xff\r\nb", "\xfec"})
	b.wantState(j, -time.Hour, journal.Finished)
	b.wantState(j, 2*time.Hour, journal.Finished)
}

func journalProduces(t *trial) {
	b := t.newBench()
	j := b.start("job", `echo early; `+gate+`; echo late`)
	b.awaitOutput(j)
	// Any write makes a time the present.
	const look = `ls -lnid . *; cat *`
	before := b.inFolder(`touch -t 200001010000 . *; ` + look)
	b.wantState(j, -time.Hour, journal.Producing)
	b.read(j, journal.Stdout, 0, 1)
	b.wantPruning(0, map[string]journal.Reason{"job": journal.NonTerminal}, "kept job.err job.ndjson: non-terminal")
	if after := b.inFolder(look); after != before {
		t.failf("looking at a producing job changed %q into %q", before, after)
	}
	b.release()
	b.wantEnd(j, output{stdout: "early\nlate\n"})
}

func journalExpires(t *trial) {
	b := t.newBench()
	neighbour := b.start("neighbour", gate+`; echo spared`)
	j := b.start("job", `trap 'echo last words >&2; exit 9' TERM; echo $$; (`+gate+`) 2>/dev/null & wait`)
	pid := b.read(j, journal.Stdout, 0, b.awaitOutput(j).Stdout)
	b.wantState(j, 0, journal.Expired)
	t.check(j.Stop(t.ctx), "stop a job")
	if b.script(`kill -0 $1`, pid).code == 0 {
		t.failf("a job runs on after it was stopped")
	}
	b.wantEnd(j, output{9, pid, "last words\n"})
	t.check(j.Stop(t.ctx), "stop a job again")
	b.release()
	b.wantEnd(neighbour, output{stdout: "spared\n"})
}

func journalIsUnknownOrLost(t *trial) {
	b := t.newBench()
	j := b.start("job", "echo done")
	b.awaitEnd(j)
	broken := b
	broken.prelude = `dd() { command dd --no-such-flag; }`
	j.Folder = broken.folder()
	b.wantState(j, 0, journal.Unknown)
	b.wantState(j, time.Hour, journal.Lost)

	j.Folder = b.folder()
	b.inFolder(`rm job.ndjson`)
	b.wantState(j, -time.Hour, journal.Unknown)
	b.wantState(j, 0, journal.Lost)
	if t.description.Capabilities.ExecOnHost {
		return
	}
	request := t.request(sdk.Sandbox, "vanishes")
	if t.declares(Stopped) {
		request.State = sdk.Stopped
	}
	j.Sandbox = t.fixture(request)
	b.wantState(j, -time.Hour, journal.Unknown)
	if state := t.lookUp(j.Sandbox).State; request.State == sdk.Stopped && state == sdk.Running {
		t.failf("a probe started a stopped sandbox")
	}
	t.wantRemoved(j.Sandbox)
	b.wantState(j, -time.Hour, journal.Lost)
}

func journalIDIsData(t *trial) {
	const id, name = "a;touch CANARY;b c/d$(x)", "a_3btouch_20CANARY_3bb_20c_2fd_24_28x_29"
	b := t.newBench()
	j := b.start(id, `printf %s "$2"; `+gate+`; printf %s "$2" >&2; echo more`)
	early := b.awaitOutput(j).Stdout
	b.release()
	b.wantEnd(j, output{0, id + "more\n", id})
	if rest := b.read(j, journal.Stdout, early, b.awaitEnd(j).Stdout); rest != "more\n" {
		t.failf("following a job gave %q", rest)
	}
	b.wantFiles(name+".err", name+".ndjson")
	b.wantPruning(time.Hour, map[string]journal.Reason{id: journal.Saved}, "deleted "+name+".err "+name+".ndjson: saved")
	b.wantFiles()
	if b.script(`[ -e "$1/CANARY" ]`, b.dir).code == 0 {
		t.failf("an id or a path was run as a command: the canary exists")
	}
}
