package ledger

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"unicode"

	"github.com/reaper/reaper/internal/text"
	"github.com/reaper/reaper/sdk"
)

const (
	marksExt = ".marks"
	// longestLine leaves room for stray spaces, and for the words before a name in a marks file.
	longestLine = 4 * MaxNameSize
	// largestList bounds the time that a refusal takes. A list of the longest names fits.
	largestList = 2 * MaxListNames * (MaxNameSize + 2)
)

func listPath(stem string, kind sdk.Kind) string {
	if kind == sdk.Sandbox {
		return stem + ".sandboxes"
	}
	return stem + "." + string(kind) + "s"
}

func kindOfList(ext string) (sdk.Kind, bool) {
	if ext == ".sandboxes" {
		return sdk.Sandbox, true
	}
	name, plural := strings.CutSuffix(strings.TrimPrefix(ext, "."), "s")
	return sdk.Kind(name), plural && checkKind(sdk.Kind(name)) == nil
}

// scanLines passes each line that is not blank to visit, trimmed, with the offset at which it
// starts. The offsets hold only for a plain list: UTF-8 with nothing to trim, and a last newline.
// A line that is too long is an error, unless it is to be cut into pieces.
func scanLines(r io.Reader, cutLong bool, visit func(line string, offset int64) error) (plain bool, err error) {
	decoded, converted := text.NewReader(r)
	plain = !converted
	scanner := bufio.NewScanner(decoded)
	scanner.Buffer(nil, longestLine)
	var start, next int64
	scanner.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		blank := len(data) - len(bytes.TrimLeft(data, "\n\x00"))
		end := bytes.IndexAny(data[blank:], "\r\n")
		advance := blank + end + 1
		switch {
		case end < 0 && cutLong && blank == 0 && len(data) == longestLine:
			end, advance = len(data), len(data)
		case end < 0 && (!atEOF || blank == len(data)):
			next += int64(blank)
			return blank, nil, nil
		case end < 0:
			end, advance, plain = len(data)-blank, len(data), false
		case data[blank+end] == '\r':
			plain = false
		}
		start, next = next+int64(blank), next+int64(advance)
		return advance, data[blank : blank+end], nil
	})
	for scanner.Scan() {
		line := trimLine(scanner.Text())
		plain = plain && len(line) == len(scanner.Bytes())
		if line == "" {
			continue
		}
		if err := visit(line, start); err != nil {
			return false, err
		}
	}
	if errors.Is(scanner.Err(), bufio.ErrTooLong) {
		return false, ErrNameSize
	}
	return plain, scanner.Err()
}

// scanList is scanLines for a list that will be acted on, so it refuses what it doubts.
func scanList(file *os.File, size int64, visit func(name string, offset int64)) (plain bool, err error) {
	if size > largestList {
		return false, withPath(file.Name(), ErrListSize)
	}
	isMarks := strings.HasSuffix(file.Name(), marksExt)
	scan := func(visit func(string, int64)) (bool, error) {
		names := 0
		return scanLines(io.NewSectionReader(file, 0, size), false, func(line string, offset int64) error {
			switch names++; {
			case names > MaxListNames:
				return ErrListSize
			case len(line) > MaxNameSize && !isMarks:
				return fmt.Errorf("name %d: %w", names, ErrNameSize)
			case !text.Valid(line):
				return fmt.Errorf("name %d: %w", names, text.ErrUndecodable)
			}
			visit(line, offset)
			return nil
		})
	}
	// A list that may be over the limit is counted before any of it is held in memory.
	if size > MaxListNames {
		_, err = scan(func(string, int64) {})
	}
	if err == nil {
		plain, err = scan(visit)
	}
	if err != nil {
		return false, withPath(file.Name(), err)
	}
	return plain, nil
}

// readList returns a list's names, each once. A missing list is empty.
func readList(path string) ([]string, error) {
	file, info, err := openTrusted(path, os.O_RDONLY)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var names []string
	seen := map[string]bool{}
	_, err = scanList(file, info.Size(), func(name string, _ int64) {
		if !seen[name] {
			seen[name], names = true, append(names, name)
		}
	})
	if err != nil {
		return nil, err
	}
	return names, nil
}

// skimList reads a list for the protection that it gives, so it takes what it can from any file. It
// reports whether the file may hold names that could not be read.
func skimList(path string, visit func(name string)) (unread bool, err error) {
	file, err := openFile(path, os.O_RDONLY)
	if errors.Is(err, fs.ErrNotExist) || isBadFile(err) {
		return errors.Is(err, fs.ErrPermission), nil
	}
	if err != nil {
		return false, err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return false, err
	}
	_, err = scanLines(io.LimitReader(file, largestList), true, func(line string, _ int64) error {
		visit(strings.TrimRightFunc(line, unicode.IsControl))
		return nil
	})
	return false, err
}
