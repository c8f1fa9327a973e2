package journal

import (
	"context"
	"strconv"
	"strings"
	"time"
)

// listing is what a folder holds.
type listing struct {
	files []string
	// ages are by the sandbox's own clock. Without the witness they are nil.
	ages map[string]time.Duration
}

func (f Folder) list(ctx context.Context) (listing, error) {
	answer, err := f.output(ctx, sh(assign("job_dir", f.Dir)+script("list")))
	if err != nil {
		return listing{}, err
	}
	return parseListing(string(answer))
}

// parseListing reads names that each end in a zero byte, "/NOW\n", and lines of "TIME PATH".
func parseListing(answer string) (listing, error) {
	if answer == "absent" {
		return listing{ages: map[string]time.Duration{}}, nil
	}
	names, times, whole := strings.Cut(answer, "/")
	if !whole {
		return listing{}, unexpected([]byte(answer))
	}
	l := listing{files: strings.FieldsFunc(names, func(r rune) bool { return r == 0 })}
	clock, times, _ := strings.Cut(times, "\n")
	now, clockErr := strconv.ParseInt(clock, 10, 64)
	ages := map[string]time.Duration{}
	for line := range strings.Lines(times) {
		seconds, file, _ := strings.Cut(line, " ")
		file, complete := strings.CutSuffix(strings.TrimPrefix(file, "./"), "\n")
		modified, err := strconv.ParseInt(seconds, 10, 64)
		age := max(0, time.Unix(now, 0).Sub(time.Unix(modified, 0)))
		// A name with a newline in it can pass for another's line, but cannot make that one older.
		if earlier, repeated := ages[file]; err == nil && complete && (!repeated || age < earlier) {
			ages[file] = age
		}
	}
	if _, witnessed := ages["."]; witnessed && clockErr == nil {
		l.ages = ages
	}
	return l, nil
}
