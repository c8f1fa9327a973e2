// Package bound finds names in text of any format. Missing one deletes a live sandbox, while
// finding one too many only keeps it, so every doubt counts as a match.
package bound

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/reaper/reaper/internal/text"
)

const (
	maxSize   = 64 << 20
	chunkSize = 256 << 10
	// overlap holds the longest name, even with every character escaped.
	overlap = 8 << 10
)

var (
	// ErrSize names the limit.
	ErrSize = errors.New("a bound list is at most 64 MiB")
	// ErrNotText means that names may be hidden or missing.
	ErrNotText = errors.New("it is not whole text, as after compression or an interrupted write")
)

// Find returns those of the names that stand in the text as a whole word, in any letter case.
func Find(r io.Reader, names []string) ([]string, error) {
	if file, ok := r.(fs.File); ok {
		if info, err := file.Stat(); err == nil && info.Size() > maxSize {
			return nil, ErrSize
		}
	}
	limited := &io.LimitedReader{R: r, N: maxSize + 1}
	decoded, wide := text.NewReader(limited)
	chunks := bufio.NewScanner(decoded)
	chunks.Buffer(make([]byte, chunkSize), chunkSize)
	chunks.Split(splitChunk)
	f := newFinder(names)
	var tail string
	for chunks.Scan() && limited.N > 0 {
		window := tail + chunks.Text()
		if strings.ContainsRune(window, 0) {
			return nil, cmp.Or(chunks.Err(), ErrNotText)
		}
		for reading := range readings(window, wide) {
			f.scan(reading)
		}
		if tail = window; len(window) > 2*overlap {
			tail = window[cutAfterSeparator([]byte(window[:len(window)-overlap])):]
		}
	}
	if limited.N == 0 {
		return nil, ErrSize
	}
	if err := chunks.Err(); err != nil {
		return nil, err
	}
	if wide && strings.HasSuffix(tail, unreadable) {
		return nil, ErrNotText // It ends in the middle of a character.
	}
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !f.isFound(name) }), nil
}

func splitChunk(data []byte, atEOF bool) (advance int, chunk []byte, err error) {
	switch {
	case len(data) == chunkSize:
		advance = cutAfterSeparator(data)
	case atEOF && len(data) > 0:
		advance = len(data)
	default:
		return 0, nil, nil
	}
	return advance, data[:advance], nil
}

// cutAfterSeparator finds a place near the end that splits no character and, if it can, no word.
func cutAfterSeparator(data []byte) int {
	from := max(0, len(data)-overlap)
	if i := bytes.LastIndexFunc(data[from:], func(r rune) bool { return r < utf8.RuneSelf && classOf(r) == separator }); i >= 0 {
		return from + i + 1
	}
	cut := len(data) - 1
	for cut > from && !utf8.RuneStart(data[cut]) {
		cut--
	}
	return cut
}
