package journal

import (
	"context"
	"errors"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/reaper/reaper/sdk"
)

const hostileID = "a;touch CANARY;b c/d$(x)"

func TestEncoding(t *testing.T) {
	for id, want := range map[string]string{
		"build-1.2": "build-1.2",
		hostileID:   "a_3btouch_20CANARY_3bb_20c_2fd_24_28x_29",
		"a_3b":      "a_5f3b",
		"..":        "_2e.",
		"-rf":       "_2drf",
		"é\n\x00":   "_c3_a9_0a_00",
	} {
		if got := Encode(id); got != want {
			t.Errorf("Encode(%q) = %q, want %q", id, got, want)
		}
	}
	for _, file := range []string{"a", "a.txt", ".err", ".a.err", "a b.err", "a_.err", "a_3.err", "a_3B.err", "a_zz.err", "_61.err", "_ff.ndjson"} {
		if id, ok := decodeFile(file); ok {
			t.Errorf("%q was decoded as %q", file, id)
		}
	}
	for id, fits := range map[string]bool{"": false, "\xff": false, strings.Repeat("a", 248): true, strings.Repeat("a", 249): false, strings.Repeat(" ", 83): false} {
		if err := CheckID(id); (err == nil) != fits {
			t.Errorf("CheckID(%q) = %v", id, err)
		}
	}
}

func FuzzNamesAreReversible(f *testing.F) {
	for _, seed := range []string{hostileID, "x.err", "x.ndjson", "_5f", "日本語", "a_20b.err"} {
		f.Add(seed)
	}
	plain := regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9._-]*$`)
	f.Fuzz(func(t *testing.T, text string) {
		if id, ok := decodeFile(text); ok && text != Encode(id)+string(Stdout) && text != Encode(id)+string(Stderr) {
			t.Errorf("%q was taken for a file of %q", text, id)
		}
		for _, stream := range []Stream{Stdout, Stderr} {
			file := Encode(text) + string(stream)
			if id, ok := decodeFile(file); CheckID(text) == nil && (!ok || id != text || !plain.MatchString(file)) {
				t.Errorf("%q became %q, and then %q", text, file, id)
			}
		}
	})
}

// recorder keeps the command in place of running it.
type recorder struct{ command []string }

func (r *recorder) Exec(_ context.Context, req sdk.ExecRequest) (int, error) {
	r.command = req.Command
	return 0, errors.ErrUnsupported
}

// An encoded id is harmless even unquoted, so only the exact text shows that quoting is not lost.
func TestEveryCommandQuotesItsData(t *testing.T) {
	const (
		dir   = `job_dir='/it'\''s $(here)'` + "\n"
		out   = `'/it'\''s $(here)/a_3btouch_20CANARY_3bb_20c_2fd_24_28x_29.ndjson'` + "\n"
		err   = `'/it'\''s $(here)/a_3btouch_20CANARY_3bb_20c_2fd_24_28x_29.err'` + "\n"
		files = "job_out=" + out + "job_err=" + err
	)
	r, ctx := &recorder{}, t.Context()
	j := Journal{Folder: Folder{Execer: r, Dir: "/it's $(here)"}, ID: hostileID, Nonce: "n"}
	start := Command{Args: []string{"echo", "$(x)"}, Unset: []string{"A"}, Env: []string{"B=it's"}}
	for want, call := range map[string]func(){
		"unset 'A'\nexport 'B=it'\\''s'\n" + dir + files: func() { _ = j.Start(ctx, start) },
		files + script("probe"):                          func() { _, _ = j.Probe(ctx) },
		files + script("delete"):                         func() { _ = j.delete(ctx) },
		dir + script("list"):                             func() { _, _ = j.list(ctx) },
		"job_file=" + out + `exec dd if="$job_file" bs=65536 skip=1 count=2`: func() { _, _ = j.Copy(ctx, nil, Stdout, 65537, 131073) },
		"job_file=" + err + `exec dd if="$job_file" bs=65536 skip=0 count=1`: func() { _, _ = j.Copy(ctx, nil, Stderr, 0, 1) },
	} {
		if call(); !strings.HasPrefix(r.command[2], want) {
			t.Errorf("the script is\n%s\nwant it to begin\n%s", r.command[2], want)
		}
	}
	if _ = j.Start(ctx, start); strings.Join(r.command[3:], "|") != "sh|echo|$(x)" || strings.Contains(r.command[2], "$(x)") {
		t.Errorf("the job's own words must be arguments, and no part of the script: %q", r.command)
	}
}

func TestReadingATail(t *testing.T) {
	const sentinel = "\n" + `{"reaper":"exit","nonce":"n","code":7}` + "\n"
	for end, want := range map[string]Tail{
		"":                                {Stdout: 512},
		"ab\n":                            {Stdout: 515},
		"ab" + sentinel:                   {Stdout: 514, Finished: true, ExitCode: 7},
		"ab\n" + sentinel:                 {Stdout: 515, Finished: true, ExitCode: 7},
		"ab" + sentinel[:9]:               {Stdout: 514},
		"ab" + sentinel[:len(sentinel)-1]: {Stdout: 514},
		strings.Replace(sentinel, `"n"`, `"m"`, 1): {Stdout: 512 + int64(len(sentinel))},
	} {
		want.Stderr = 3
		if got, err := parseTail([]byte("512 512\n"+end+"\n3"), "n"); got != want || err != nil {
			t.Errorf("%q gave %+v and %v, want %+v", end, got, err, want)
		}
	}
	for _, cutShort := range []string{"", "5 0\n", "5 0\nabc\n0", "5 0\nabcde\n", "x 0\n\n0", "0 512\n\n0", "0 -1\na\n0"} {
		if got, err := parseTail([]byte(cutShort), "n"); err == nil {
			t.Errorf("%q gave %+v", cutShort, got)
		}
	}
}

func TestAgesNeedTheirWitness(t *testing.T) {
	for answer, listed := range map[string]bool{
		"absent": true, "/100\n90 .\n": true, "/100\n": false, "a.err\x00/100\n40 ./a.err\n": false, "a.err\x00/\n90 .\n40 ./a.err\n": false,
	} {
		if l, err := parseListing(answer); err != nil || (l.ages != nil) != listed {
			t.Errorf("%q gave %+v and %v", answer, l, err)
		}
	}
	if l, err := parseListing(""); err == nil {
		t.Errorf("silence was read as %+v", l)
	}
	if l, _ := parseListing("a.err\x00x\n1 a.err\x00/100\n90 .\n40 ./a.err\n50 ./x\n1 a.err\n"); l.ages["a.err"] != time.Minute {
		t.Errorf("a name with a newline in it changed another's age: %v", l.ages)
	}
}

func TestJudging(t *testing.T) {
	down := errors.New("down")
	for _, c := range []struct {
		tail     Tail
		err      error
		overdue  time.Duration
		starting bool
		want     State
	}{
		{overdue: -1, want: Producing},
		{overdue: 0, want: Expired},
		{overdue: 2 * time.Hour, want: Expired},
		{tail: Tail{Finished: true}, overdue: 2 * time.Hour, want: Finished},
		{err: down, overdue: time.Hour - 1, want: Unknown},
		{err: down, overdue: time.Hour, want: Lost},
		{err: sdk.ErrGone, overdue: -1, want: Lost},
		{err: ErrMissing, overdue: -1, want: Unknown},
		{err: ErrMissing, overdue: 0, starting: true, want: Unknown},
		{err: ErrMissing, overdue: 0, want: Lost},
	} {
		if got := Judge(c.tail, c.err, Clock{Overdue: c.overdue, LostAfter: time.Hour, Starting: c.starting}); got != c.want {
			t.Errorf("%+v gave %s", c, got)
		}
	}
}
