package conformance

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reaper/reaper/internal/journal"
)

// wantPruning takes lines such as "kept a.err a.ndjson: non-terminal". An id that is not known is an orphan.
func (b bench) wantPruning(orphanTTL time.Duration, known map[string]journal.Reason, want ...string) journal.AgeGate {
	pruning, err := b.folder().Prune(b.ctx, orphanTTL, func(_ context.Context, id string) (journal.Reason, error) {
		return cmp.Or(known[id], journal.Orphan), nil
	})
	b.check(err, "prune")
	var got []string
	for outcome, entries := range map[string][]journal.Entry{"deleted": pruning.Deleted, "kept": pruning.Kept} {
		for _, entry := range entries {
			got = append(got, fmt.Sprintf("%s %s: %s", outcome, strings.Join(entry.Files, " "), entry.Reason))
		}
	}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		b.failf("pruning gave %q, want %q", got, want)
	}
	return pruning.AgeGate
}

func (b bench) wantFiles(want ...string) {
	got := strings.FieldsFunc(b.inFolder(`for name in *; do [ ! -e "$name" ] || printf %s/ "$name"; done`), func(r rune) bool { return r == '/' })
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		b.failf("the sandbox holds %q, want %q", got, want)
	}
}

func journalsArePruned(t *trial) {
	b := t.newBench()
	b.awaitEnd(b.start("done", "true"))
	// Not even root can delete a folder as a file.
	b.inFolder(`mkdir stuck.ndjson; touch new-err.err new-out.ndjson
		touch -t 200001010000 new-err.ndjson new-out.err old.ndjson old.err alone.err live.ndjson 'not ours.ndjson'`)
	known := map[string]journal.Reason{"done": journal.Saved, "stuck": journal.Saved, "live": journal.NonTerminal}
	kept := []string{
		"kept live.ndjson: non-terminal", "kept not ours.ndjson: undecodable-name",
		"kept new-err.err new-err.ndjson: orphan-too-recent", "kept new-out.err new-out.ndjson: orphan-too-recent",
	}
	b.wantPruning(time.Hour, known, append([]string{
		"kept stuck.ndjson: delete-failed", "deleted done.err done.ndjson: saved", "deleted old.err old.ndjson: orphan", "deleted alone.err: orphan",
	}, kept...)...)
	b.inFolder(`rmdir stuck.ndjson`)
	b.wantPruning(time.Hour, known, kept...)
	b.wantFiles("live.ndjson", "not ours.ndjson", "new-err.err", "new-err.ndjson", "new-out.err", "new-out.ndjson")
}

func journalAgesNeedAWitness(t *trial) {
	b := t.newBench()
	broken := b
	broken.prelude = `stat() { command stat --no-such-flag; }`
	wantGate := func(got, want journal.AgeGate, where string) {
		if got != want {
			t.failf("%s the age gate is %s, want %s", where, got, want)
		}
	}
	wantGate(b.wantPruning(0, nil), journal.AgesListed, "with no folder")
	b.wantFiles()
	wantGate(b.wantPruning(0, nil), journal.AgesListed, "in an empty folder")
	wantGate(broken.wantPruning(0, nil), journal.AgesUnavailable, "in an empty folder where stat refuses its flags")

	b.inFolder(`touch -t 200001010000 old.ndjson done.ndjson`)
	known := map[string]journal.Reason{"done": journal.Saved}
	wantGate(broken.wantPruning(0, known, "kept old.ndjson: orphan-too-recent", "deleted done.ndjson: saved"), journal.AgesUnavailable, "where stat refuses its flags")
	b.wantFiles("old.ndjson")
}
