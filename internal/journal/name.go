package journal

import (
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

// Stream is one of a job's two files, by the ending of its name.
type Stream string

// Standard output is the journal, and standard error its sidecar.
const (
	Stdout Stream = ".ndjson"
	Stderr Stream = ".err"
)

// longestName leaves room for an ending within the 255 bytes that file systems allow.
const longestName = 255 - len(Stdout)

// CheckID refuses an id that is not text, or that no file could be named after.
func CheckID(id string) error {
	if id == "" || !utf8.ValidString(id) {
		return errors.New("a job's id must be UTF-8 text, and not empty")
	}
	if size := len(Encode(id)); size > longestName {
		return fmt.Errorf("a job's id is at most %d bytes, where each but a letter, digit, . or - counts as 3; this one has %d", longestName, size)
	}
	return nil
}

// Encode writes text in A-Za-z0-9._- only. Any other byte becomes _ and its hex, as do _ itself and
// a leading . or -, which would hide a file or pass for a flag.
func Encode(id string) string {
	var name strings.Builder
	for i, c := range []byte(id) {
		if 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || i > 0 && (c == '.' || c == '-') {
			name.WriteByte(c)
		} else {
			fmt.Fprintf(&name, "_%02x", c)
		}
	}
	return name.String()
}

// decodeFile returns the id whose journal or sidecar has exactly this name.
func decodeFile(file string) (id string, ok bool) {
	name, ok := strings.CutSuffix(file, string(Stdout))
	if !ok {
		name, ok = strings.CutSuffix(file, string(Stderr))
	}
	parts := strings.Split(name, "_")
	for i, part := range parts[1:] {
		escaped, _ := hex.DecodeString(part[:min(2, len(part))]) // A bad one fails the comparison below.
		parts[i+1] = string(escaped) + part[min(2, len(part)):]
	}
	id = strings.Join(parts, "")
	return id, ok && Encode(id) == name && CheckID(id) == nil
}
