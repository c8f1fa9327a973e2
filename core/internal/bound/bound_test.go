package bound

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/internal/text"
)

func wantFound(t *testing.T, content string, names []string, want ...string) {
	t.Helper()
	got, err := Find(strings.NewReader(content), names)
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("found %q, %v in %.200q; want %q", got, err, content, want)
	}
}

func TestEveryFormatReadsTheSame(t *testing.T) {
	const lines = "box-1\r\nBox_two\r\n"
	for format, content := range map[string]string{
		"lines":                  "box-1\nBox_two\n",
		"no last line end":       "box-1\nBox_two",
		"CRLF":                   lines,
		"CR":                     "box-1\rBox_two\r",
		"BOM":                    text.BOM + lines,
		"joined files":           text.BOM + "box-1" + text.BOM + "Box_two",
		"upper case":             "BOX-1 BOX_TWO",
		"UTF-16LE":               bytesOf(text.BOM+lines, binary.LittleEndian),
		"UTF-16BE":               bytesOf(text.BOM+lines, binary.BigEndian),
		"UTF-16 with no mark":    bytesOf(lines, binary.LittleEndian),
		"UTF-8 after UTF-16":     bytesOf(text.BOM+"box-1\r\n", binary.LittleEndian) + "Box_two\n",
		"JSON":                   `{"s1":{"id":"box-1"},"s2":["Box_two"]}`,
		"JSON escapes":           `"a\nbox\u002d1\tBox_two"`,
		"JSON in a JSON string":  `"[\"a\\nbox-1\",\"Box\\u005ftwo\"]"`,
		"CSV":                    "id;note\n\"box-1\";\"a \"\"b\"\"\"\nBox_two;\n",
		"redis-cli":              "1) \"session:box-1\"\n2) \"\\x07Box_two\"\n",
		"psql":                   "   id\n---------\n box-1\n Box_two\n(2 rows)\n",
		"URL":                    "https://example.test/?ids=a%2Cbox-1%2CBox_two",
		"HTML":                   "<td>box&#45;1</td><td>&nbsp;Box_two</td>",
		"colours":                "\x1b[1;32mbox-1\x1b[0m \x1b[31mBox\x1b[m_two",
		"no spaces in its words": "沙箱box-1和Box_two在用",
		"word processor":         "“box\u20111”\u00a0Box_\u200btwo",
		"Windows-1252":           "id;owner\r\nbox-1;Ren\xe9e\r\n\x93Box_two\x94;\x80\r\n",
		"replacement character":  `{"id":"box-1","title":"caf` + "\ufffd" + `","next":"Box_two"}`,
		"the same in UTF-16":     bytesOf(text.BOM+"box-1,caf\ufffd\r\nBox_two\r\n", binary.LittleEndian),
		"odd bytes throughout":   "box-1" + strings.Repeat("\xa0", 2*chunkSize) + "Box_two\xe9",
		"longer compounds":       "old-box-1.log Box_two_copy",
	} {
		t.Run(format, func(t *testing.T) {
			wantFound(t, content, []string{"box-1", "box-10", "ox-1", "Box_two", "Box_tw", "three", ""}, "box-1", "Box_two")
		})
	}
}

func TestPartOfAWordIsNotBound(t *testing.T) {
	wantFound(t, "box-10 inbox-1 xdbx", []string{"box-1", "db", "box-10"}, "box-10")
	wantFound(t, "", []string{"db"})
}

func TestOddNames(t *testing.T) {
	for name, content := range map[string]string{
		"---": "a --- b", "-x": "a-x", `a"b`: `"a""b"`, `a\b`: `"a\\b"`, "a/b": `"a\/b"`, "a b": "a%20b", "[a].*": "x [a].* y",
		"ΟΔΟΣ": "οδος", "café": `"caf\u00e9"`, "📦": `"\ud83d\udce6"`,
		"thé": "the\u0301", "ole\u0301": "olé", "db": "ｄｂ",
	} {
		wantFound(t, content, []string{name, "other"}, name)
	}
}

func TestNameThatUnreadableBytesMaySpellIsBound(t *testing.T) {
	names := []string{"café-1", "thé-1", "größe"}
	wantFound(t, "caf\xe9-1;gr\xf6\xdfe", names, "café-1", "größe")
	wantFound(t, "caf\ufffd-1", names, "café-1")
	wantFound(t, "cafè-1", names)
}

func TestIdsAsToolsPrintThem(t *testing.T) {
	container, image := strings.Repeat("0123456789abcdef", 4), "sha256:"+strings.Repeat("fedcba9876543210", 4)
	const daytona = "7d0c5b1e-3f4a-4c2d-9e8b-1a2b3c4d5e6f"
	names := []string{container, image, daytona}
	wantFound(t, "0123456789ab fedcba987654 7D0C5B1E3F4A4C2D9E8B1A2B3C4D5E6F", names, names...)
	wantFound(t, "0123456789a sha256 7d0c5b1e", names)
}

func TestNameAcrossAChunksEdge(t *testing.T) {
	for _, c := range []struct{ filler, spelt string }{{"\n", "box-1"}, {"沙", "box-1"}, {" ", `\u0062ox\u002d1`}} {
		for before := chunkSize - len(c.spelt) - 3; before <= chunkSize+3; before += len(c.filler) {
			content := strings.Repeat(c.filler, before/len(c.filler)) + c.spelt + strings.Repeat(c.filler, overlap)
			wantFound(t, content, []string{"box-1", "box-2"}, "box-1")
		}
	}
}

func TestWhatIsNotTextIsRefused(t *testing.T) {
	var zipped bytes.Buffer
	rig.Check(t, gzip.NewWriter(&zipped).Close())
	for what, content := range map[string]string{
		"gzip":                 zipped.String(),
		"UTF-16 after UTF-8":   "box-1\n" + strings.Repeat("#\n", 500) + bytesOf("box-2\n", binary.LittleEndian),
		"half a UTF-16 unit":   bytesOf(text.BOM+"box-1\n", binary.LittleEndian) + "b",
		"zeros of a power cut": "box-1\n\x00\x00\x00\x00\x00\x00",
		"damage far into it":   "box-1\n" + strings.Repeat("\n", 2*chunkSize) + "\x00",
	} {
		if got, err := Find(strings.NewReader(content), []string{"box-1"}); !errors.Is(err, ErrNotText) || got != nil {
			t.Errorf("%s gave %q, %v", what, got, err)
		}
	}
}

func TestFailedReadIsNoShortList(t *testing.T) {
	for _, size := range []int{1, 4 << 10, 2 * chunkSize} {
		// The failure comes once, and a clean end after it.
		failing := io.MultiReader(strings.NewReader(strings.Repeat("a\n", size)), iotest.TimeoutReader(strings.NewReader("\n")))
		if got, err := Find(failing, []string{"a"}); !errors.Is(err, iotest.ErrTimeout) || got != nil {
			t.Errorf("after %d lines, got %q, %v", size, got, err)
		}
	}
}

func TestFileOverTheLimitIsRefusedUnread(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), "bound"))
	rig.Check(t, err)
	defer file.Close()
	rig.Check(t, file.Truncate(maxSize+1))
	_, err = Find(file, []string{"a"})
	if read, _ := file.Seek(0, io.SeekCurrent); !errors.Is(err, ErrSize) || read > 0 {
		t.Errorf("got %v after %d bytes", err, read)
	}
}

// FuzzFind holds the reader to its one promise: a name that is there is found, or the text refused.
func FuzzFind(f *testing.F) {
	f.Add("", "box-1", "", uint8(0))
	f.Add(`{"a":"\u00`, `a"b\c`, "%4", uint8(1))
	f.Add("\x1b[", "é/ü İ", "&amp", uint8(2))
	f.Add(text.BOM+"沙", "--", "\\", uint8(3))
	f.Fuzz(func(t *testing.T, before, name, after string, form uint8) {
		if name == "" || !text.Valid(name) || len(name) > 1<<10 {
			t.Skip()
		}
		spelt := name
		switch form % 4 {
		case 1:
			quoted, err := json.Marshal(name)
			rig.Check(t, err)
			spelt = string(quoted)
		case 2:
			spelt = strings.ReplaceAll(url.QueryEscape(name), "+", "%20")
		}
		content := before + " \n" + spelt + "\n" + after
		clean := text.Valid(content) || form%4 != 3 && !strings.ContainsRune(content, 0) && before == ""
		if form%4 == 3 {
			content = bytesOf(text.BOM+content, binary.LittleEndian)
		}
		got, err := Find(iotest.HalfReader(strings.NewReader(content)), []string{name})
		if clean && (err != nil || len(got) != 1) {
			t.Errorf("found %q, %v in %q", got, err, content)
		}
	})
}

func BenchmarkFind(b *testing.B) {
	names := make([]string, 10_000)
	for i := range names {
		names[i] = "session-" + strconv.Itoa(i)
	}
	content, err := json.Marshal(names)
	rig.Check(b, err)
	b.SetBytes(int64(len(content)))
	for b.Loop() {
		if found, err := Find(bytes.NewReader(content), names); len(found) != len(names) {
			b.Fatal(len(found), err)
		}
	}
}
