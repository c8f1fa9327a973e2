package conformance

import (
	"bytes"
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/reaper/reaper/internal/journal"
)

func journalIsLarge(t *trial) {
	size := cmp.Or(t.config.JournalSize, 1<<30)
	b := t.newBench()
	j := b.start("job", `printf first; `+gate+`; printf last`)
	b.awaitOutput(j)
	small := b.probeCost(j)
	// A hole takes no room in the sandbox.
	b.inFolder(fmt.Sprintf(`dd if=/dev/null of=job.ndjson bs=1 seek=%d`, size))
	if large := b.probeCost(j); small == 0 {
		t.notef("the sandbox does not count the bytes that a probe reads")
	} else if large > small+64<<10 {
		t.failf("a probe reads %d bytes with a small journal, and %d with one of %d", small, large, size)
	}
	b.release()
	var got sparse
	_, err := j.Copy(t.ctx, &got, journal.Stdout, 0, b.awaitEnd(j).Stdout)
	t.check(err, "read a large journal")
	if got.size != size+4 || got.text.String() != "firstlast" || got.largest > journal.Chunk {
		t.failf("a journal of %d bytes gave %d, with the text %.20q, and up to %d at once", size+4, got.size, &got.text, got.largest)
	}
}

// probeCost returns the bytes that a probe reads, which Linux adds to its shell's own, or 0.
func (b bench) probeCost(j journal.Journal) int64 {
	b.prelude = `trap 'grep rchar /proc/$$/io >cost' EXIT`
	j.Folder = b.folder()
	_, err := j.Probe(b.ctx)
	b.check(err, "probe a job")
	cost, _ := strconv.ParseInt(strings.TrimSpace(strings.TrimPrefix(b.script(`cat "$1/cost"`, b.dir).stdout, "rchar:")), 10, 64)
	return cost
}

// sparse keeps what is not zero.
type sparse struct {
	text    bytes.Buffer
	size    int64
	largest int
}

func (s *sparse) Write(p []byte) (int, error) {
	s.size, s.largest = s.size+int64(len(p)), max(s.largest, len(p))
	if bytes.Count(p, []byte{0}) < len(p) && s.text.Len() < 1<<10 {
		for _, c := range p {
			if c != 0 {
				s.text.WriteByte(c)
			}
		}
	}
	return len(p), nil
}
