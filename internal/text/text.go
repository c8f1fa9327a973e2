// Package text reads files as people save them, and prints names without trusting them.
package text

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

// ErrUndecodable means that bytes are not text in an encoding that can be recognised.
var ErrUndecodable = errors.New("not UTF-8 or UTF-16 text; save it as UTF-8")

const (
	sniffSize = 512
	// BOM is the byte order mark. Files joined end to end have one in the middle.
	BOM = "\uFEFF"
)

// NewReader returns r as UTF-8, and whether that took a conversion. It leaves byte order marks in,
// and does not validate: see Valid.
func NewReader(r io.Reader) (utf8Text io.Reader, converted bool) {
	buffered := bufio.NewReaderSize(r, sniffSize)
	head, err := buffered.Peek(sniffSize)
	if err != nil && !errors.Is(err, io.EOF) {
		return failedReader{err}, false // The next read might look like a clean end.
	}
	if wide := sniff(head); wide != nil {
		return wide.NewDecoder().Reader(buffered), true
	}
	return buffered, false
}

type failedReader struct{ err error }

func (r failedReader) Read([]byte) (int, error) { return 0, r.err }

// Decode returns data as UTF-8 with no byte order marks, or ErrUndecodable.
func Decode(data []byte) (string, error) {
	if wide := sniff(data[:min(len(data), sniffSize)]); wide != nil {
		var err error
		if data, err = wide.NewDecoder().Bytes(data); err != nil {
			return "", ErrUndecodable
		}
	}
	decoded := string(data)
	if !Valid(decoded) {
		return "", ErrUndecodable
	}
	return strings.ReplaceAll(decoded, BOM, ""), nil
}

// Valid reports whether s is UTF-8 with no trace of a wrong decoding.
func Valid(s string) bool {
	return !strings.ContainsRune(s, utf8.RuneError) && !strings.ContainsRune(s, 0)
}

func sniff(head []byte) encoding.Encoding {
	var zeros [2]int
	for i, b := range head {
		if b == 0 {
			zeros[i%2]++
		}
	}
	// Without a mark, UTF-16 shows as ASCII with a zero in every other byte.
	mostlyZero := func(parity int) bool { return zeros[parity]*4 > len(head) && zeros[1-parity]*8 < len(head) }
	switch {
	case bytes.HasPrefix(head, []byte{0xFF, 0xFE, 0, 0}):
		return utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM)
	case bytes.HasPrefix(head, []byte{0, 0, 0xFE, 0xFF}):
		return utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM)
	case bytes.HasPrefix(head, []byte{0xFF, 0xFE}), mostlyZero(1):
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case bytes.HasPrefix(head, []byte{0xFE, 0xFF}), mostlyZero(0):
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	}
	return nil
}

// Printable escapes whatever in s a terminal would act on or hide.
func Printable(s string) string {
	var out strings.Builder
	for _, r := range s {
		if strconv.IsPrint(r) {
			out.WriteRune(r)
			continue
		}
		out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
	}
	return out.String()
}
