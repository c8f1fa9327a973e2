package journal

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strconv"
)

// ErrMissing means that the sandbox answers, and has no such journal.
var ErrMissing = errors.New("its journal is missing")

// Tail is what the end of a journal says.
type Tail struct {
	// Stdout and Stderr count the bytes that the job has written. The sentinel is not among them.
	Stdout, Stderr int64
	// Finished means that the sentinel is there, with ExitCode.
	Finished bool
	ExitCode int
}

// Size returns the length of one stream.
func (t Tail) Size(stream Stream) int64 {
	if stream == Stderr {
		return t.Stderr
	}
	return t.Stdout
}

// Probe reads at most the last kibibyte of the journal, and writes nothing.
func (j Journal) Probe(ctx context.Context) (Tail, error) {
	answer, err := j.output(ctx, sh(j.files()+script("probe")))
	if err != nil {
		return Tail{}, err
	}
	return parseTail(answer, j.Nonce)
}

// parseTail reads "SIZE OFFSET\n", the journal from that offset on, and "\nSIDECAR_SIZE".
func parseTail(answer []byte, nonce string) (tail Tail, err error) {
	if string(answer) == "missing\n" {
		return Tail{}, ErrMissing
	}
	header, rest, _ := bytes.Cut(answer, []byte("\n"))
	last := bytes.LastIndexByte(rest, '\n')
	var size, offset int64
	_, err = fmt.Sscanf(string(header)+" "+string(rest[last+1:]), "%d %d %d", &size, &offset, &tail.Stderr)
	if err != nil || offset < 0 || size < offset || int64(last) < size-offset || tail.Stderr < 0 {
		return Tail{}, unexpected(answer)
	}
	end := rest[:last]
	opening := []byte("\n" + `{"reaper":"exit","nonce":"` + nonce + `","code":`)
	if output, closing, found := bytes.Cut(end, opening); found {
		digits, closed := bytes.CutSuffix(closing, []byte("}\n"))
		code, err := strconv.Atoi(string(digits))
		if tail.Stdout = offset + int64(len(output)); closed && err == nil {
			tail.Finished, tail.ExitCode = true, code
		}
		return tail, nil
	}
	// What may be the first half of the sentinel is not output yet.
	if i := bytes.LastIndexByte(end, '\n'); i >= 0 && i < len(end)-1 && bytes.HasPrefix(opening, end[i:]) {
		end = end[:i]
	}
	tail.Stdout = offset + int64(len(end))
	return tail, nil
}
