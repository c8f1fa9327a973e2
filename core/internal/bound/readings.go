package bound

import (
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"html"
	"iter"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// readings yields the text, and what else its writer may have meant by it.
func readings(s string, wide bool) iter.Seq[string] {
	return func(yield func(string) bool) {
		// Lines that were appended to a UTF-16 file as UTF-8 decode to valid nonsense.
		if wide && strings.ContainsFunc(s, func(r rune) bool { return r > unicode.MaxLatin1 }) {
			if !yield(bytesOf(s, binary.LittleEndian)) || !yield(bytesOf(s, binary.BigEndian)) {
				return
			}
		}
		if strings.ContainsRune(s, utf8.RuneError) && !yield(blurred(s)) {
			return
		}
		// Unescaped twice, for JSON that is kept in a JSON string.
		for depth := 0; yield(s) && depth < 2; depth++ {
			plain := asTyped(unescape(s))
			if plain == s {
				return
			}
			s = plain
		}
	}
}

const unreadable = string(utf8.RuneError)

var beyondASCII = regexp.MustCompile(`[^[:ascii:]]+`)

// blurred makes all that is not ASCII alike. Bytes that are not UTF-8 may stand for any such letters
// of a name.
func blurred(s string) string { return beyondASCII.ReplaceAllLiteralString(s, unreadable) }

func bytesOf(s string, order binary.AppendByteOrder) string {
	var raw []byte
	for _, unit := range utf16.Encode([]rune(s)) {
		raw = order.AppendUint16(raw, unit)
	}
	return string(raw)
}

// asTyped undoes what editors, file systems and web pages do to a name: other Unicode forms, other
// dashes, and invisible characters.
func asTyped(s string) string {
	return norm.NFKC.String(strings.Map(func(r rune) rune {
		switch {
		case r <= unicode.MaxASCII:
		case unicode.Is(unicode.Cf, r):
			return -1
		case unicode.Is(unicode.Dash, r):
			return '-'
		}
		return r
	}, s))
}

// escapes can hide a name, or join it to the word before: "a\nbox-1" holds box-1.
var escapes = regexp.MustCompile(`(?:\\u[[:xdigit:]]{4})+|(?:\\x|%)[[:xdigit:]]{2}|\\.|\x1b\[[0-9;]*[A-Za-z]|&#?[[:alnum:]]+;|""`)

// unescape undoes the escapes of JSON, C, URLs, HTML and CSV, and takes out a terminal's colours.
func unescape(s string) string {
	if !strings.ContainsAny(s, "\\%&\x1b") && !strings.Contains(s, `""`) {
		return s
	}
	return escapes.ReplaceAllStringFunc(s, func(escape string) string {
		switch {
		case escape[0] == '\x1b':
			return ""
		case escape[0] == '&':
			return html.UnescapeString(escape)
		case escape[0] == '%', len(escape) == 4 && escape[1] == 'x':
			raw, _ := hex.DecodeString(escape[len(escape)-2:]) // The pattern has checked the digits.
			return string(raw)
		}
		var plain string
		if json.Unmarshal([]byte(`"`+escape+`"`), &plain) == nil {
			return plain
		}
		return escape[1:]
	})
}
