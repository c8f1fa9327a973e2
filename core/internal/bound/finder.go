package bound

import (
	"iter"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

var (
	digest = regexp.MustCompile(`^(?:sha256:)?([0-9a-f]{64})$`)
	uuid   = regexp.MustCompile(`^[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
)

// shortDigest is how much of an id `docker ps` prints.
const shortDigest = 12

// spellings returns the ways in which tools write a name, folded.
func spellings(name string) []string {
	name, plain := fold(name), fold(asTyped(name))
	if match := digest.FindStringSubmatch(name); match != nil {
		return []string{match[1], match[1][:shortDigest]}
	}
	if uuid.MatchString(name) {
		return []string{name, strings.ReplaceAll(name, "-", "")}
	}
	return []string{name, plain, blurred(name)}
}

// fold goes through upper case, since some letters have two lower-case forms.
func fold(s string) string { return strings.ToLower(strings.ToUpper(s)) }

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
		for _, spelling := range spellings(name) {
			lower[spelling] = true
		}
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

func (f *finder) isFound(name string) bool {
	return slices.ContainsFunc(spellings(name), func(spelling string) bool { return f.found[spelling] })
}

func (f *finder) scan(s string) {
	s = fold(s)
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
