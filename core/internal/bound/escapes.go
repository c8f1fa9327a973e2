package bound

import (
	"encoding/hex"
	"encoding/json"
	"html"
	"regexp"
	"strings"
)

// escapeStarts are the characters that can begin an escape.
const escapeStarts = "\\%&\x1b\""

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
