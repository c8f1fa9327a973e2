// Package bound finds names in text of any format. Missing one deletes a live sandbox, while
// finding one too many only keeps it, so every doubt counts as a match.
package bound

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"iter"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/reaper/reaper/internal/text"
)

const (
	maxSize   = 64 << 20
	chunkSize = 256 << 10
	// overlap holds the longest name, even with every character escaped.
	overlap = 8 << 10
)

// ErrSize names the limit.
var ErrSize = errors.New("a bound list is at most 64 MiB")

// Find returns, in lower case, those of the names that stand in the text as a whole word.
func Find(r io.Reader, names []string) ([]string, error) {
	decoded, _ := text.NewReader(r)
	chunks := bufio.NewScanner(decoded)
	chunks.Buffer(make([]byte, chunkSize), chunkSize)
	chunks.Split(splitChunk)
	f := newFinder(names)
	var tail string
	for size := 0; chunks.Scan(); {
		if size += len(chunks.Bytes()); size > maxSize {
			return nil, ErrSize
		}
		if !text.Valid(chunks.Text()) {
			return nil, text.ErrUndecodable
		}
		window := tail + chunks.Text()
		f.scan(window)
		// Twice, for JSON that is kept in a JSON string.
		for plain, depth := window, 0; depth < 2 && strings.ContainsAny(plain, escapeStarts); depth++ {
			plain = unescape(plain)
			f.scan(plain)
		}
		if tail = window; len(window) > 2*overlap {
			tail = window[cutAfterSeparator([]byte(window[:len(window)-overlap])):]
		}
	}
	return slices.Sorted(maps.Keys(f.found)), chunks.Err()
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

// class divides text into words. Scripts without spaces put an id straight beside their letters.
type class int

const (
	separator class = iota
	ascii
	otherLetter
)

func classOf(r rune) class {
	switch {
	case 'a' <= r && r <= 'z', 'A' <= r && r <= 'Z', '0' <= r && r <= '9':
		return ascii
	case r >= utf8.RuneSelf && (unicode.IsLetter(r) || unicode.IsDigit(r)):
		return otherLetter
	}
	return separator
}

// words yields each word with its offset.
func words(s string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		start, current := 0, separator
		for i, r := range s {
			if next := classOf(r); next != current {
				if current != separator && !yield(start, s[start:i]) {
					return
				}
				start, current = i, next
			}
		}
		if current != separator {
			yield(start, s[start:])
		}
	}
}

// finder knows each name by its rarest word, so that a scan costs the same for any number of names.
type finder struct {
	byWord   map[string][]candidate
	wordless []string
	found    map[string]bool
}

type candidate struct {
	name   string
	offset int
}

func newFinder(names []string) *finder {
	lower := map[string]bool{}
	for _, name := range names {
		lower[strings.ToLower(name)] = true
	}
	delete(lower, "")
	uses := map[string]int{}
	for name := range lower {
		for _, word := range words(name) {
			uses[word]++
		}
	}
	f := &finder{byWord: map[string][]candidate{}, found: map[string]bool{}}
	for name := range lower {
		rarest, at := "", 0
		for offset, word := range words(name) {
			if rarest == "" || uses[word] < uses[rarest] {
				rarest, at = word, offset
			}
		}
		if rarest == "" {
			f.wordless = append(f.wordless, name)
		} else {
			f.byWord[rarest] = append(f.byWord[rarest], candidate{name, at})
		}
	}
	return f
}

func (f *finder) scan(s string) {
	s = strings.ToLower(s)
	for _, name := range f.wordless {
		if strings.Contains(s, name) {
			f.found[name] = true
		}
	}
	for at, word := range words(s) {
		for _, c := range f.byWord[word] {
			start := at - c.offset
			if start >= 0 && strings.HasPrefix(s[start:], c.name) && isBoundary(s, start) && isBoundary(s, start+len(c.name)) {
				f.found[c.name] = true
			}
		}
	}
}

func isBoundary(s string, at int) bool {
	before, _ := utf8.DecodeLastRuneInString(s[:at])
	after, _ := utf8.DecodeRuneInString(s[at:])
	return classOf(before) == separator || classOf(before) != classOf(after)
}
