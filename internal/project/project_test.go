package project

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/reaper/reaper/internal/test/rig"
)

func find(t *testing.T, content string) (File, error) {
	dir := t.TempDir()
	rig.Check(t, os.WriteFile(filepath.Join(dir, FileName), []byte(content), 0o600))
	return Find(filepath.Join(dir, "deep", "down"))
}

func TestAFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	const plain = "# café\nbackends = [\"docker\", \"msb\"]\ngrace = '2d'\nquiet = false\n"
	want := map[string][]string{"backends": {"docker", "msb"}, "grace": {"2d"}, "quiet": {"false"}}
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)
	rig.Check(t, err)
	for how, content := range map[string]string{
		"plainly": plain, "with a mark": "\uFEFF" + plain, "as UTF-16": wide,
		"on Windows": strings.ReplaceAll(plain, "\n", "\r\n"), "as Latin-1": strings.ReplaceAll(plain, "é", "\xe9"),
	} {
		if file, err := find(t, content); err != nil || !reflect.DeepEqual(file.Settings, want) {
			t.Errorf("saved %s, it reads as %v, %v", how, file.Settings, err)
		}
	}
}

func TestAMistakeIsReportedWithItsLine(t *testing.T) {
	for mistake, want := range map[string]string{
		`backend = ["docker"]`:          `:2: there is no key "backend"; did you mean "backends"?`,
		`backends = "docker"`:           ":2: ",
		`backends = ["remote-api:./p"]`: ":2: ",
		`backends = ["../evil"]`:        ":2: ",
		`backends = [{}]`:               ":2: ",
		`ledger = "postgres://x"`:       `:2: there is no key "ledger"`,
		`[profile]`:                     `:2: there is no key "profile"`,
		`grace = 5`:                     ":2: grace: write a duration with its unit",
		`grace = 5s`:                    ":2: ",
		`capture = ["network"]`:         ":2: capture: it takes",
		`spare = ["["]`:                 ":2: spare: cannot spare",
		`quiet = false`:                 ":2: ",
		strings.Repeat("#", sizeLimit):  "at most 64 KiB",
	} {
		if _, err := find(t, "quiet = true\n"+mistake); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40s gives %v, want %q", mistake, err, want)
		}
	}
}

func TestAnotherUsersFileIsNotRead(t *testing.T) {
	file, err := find(t, "quiet = true")
	rig.Check(t, err)
	if os.Chown(file.Path, 65534, -1) != nil {
		rig.Missing(t, "only root can give a file away")
	}
	if file, err = Find(filepath.Dir(file.Path)); !errors.Is(err, ErrForeign) || len(file.Settings) > 0 {
		t.Errorf("it reads as %v, %v", file.Settings, err)
	}
}
