package ledger_test

import (
	"encoding/binary"
	"maps"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/core/ledger/internal/contract"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/sdk"
)

const dockerRecord = `{"pid":4242,"startedIso":"2026-03-01T11:59:59.123Z","backend":"docker"}`

func inUTF16(order binary.AppendByteOrder, s string) string {
	var encoded []byte
	for _, unit := range utf16.Encode([]rune(s)) {
		encoded = order.AppendUint16(encoded, unit)
	}
	return string(encoded)
}

func TestRecordsAreWrittenAsRightsizeWritesThem(t *testing.T) {
	t.Parallel()
	f := newFolder(t, nil)
	f.begin("web", "db")
	kinds := []sdk.Kind{sdk.Sandbox}
	ownerless := contract.Run("r2")
	ownerless.Owner, ownerless.Deadline = nil, time.Now().Add(time.Hour)
	rig.Check(t, f.Create(t.Context(), ownerless))
	rig.Check(t, f.Add(t.Context(), "r2", contract.Docker("e"), tracked("kept-out")))
	rig.Check(t, f.Add(t.Context(), "r1", contract.Docker("e"), []ledger.Entry{{Kind: sdk.Network, Name: "net", Mark: ledger.Adopted}}))
	rig.Check(t, f.Add(t.Context(), "r1", ledger.Record{Backend: "remote-api", Kinds: kinds}, tracked("kept-out")))
	rig.Check(t, f.Add(t.Context(), "r1", ledger.Record{Backend: "msb", Program: "/opt/R&D/msb", Kinds: kinds}, tracked("vm")))

	shared := f.contents()
	maps.DeleteFunc(shared, func(name, _ string) bool { return !strings.HasPrefix(name, "runs/") })
	if want := (map[string]string{
		"runs/r1.json": dockerRecord, "runs/r1.sandboxes": "web\ndb\n", "runs/r1.networks": "net\n",
		"runs/r1.1.json":      `{"pid":4242,"startedIso":"2026-03-01T11:59:59.123Z","backend":"msb","msbPath":"/opt/R&D/msb"}`,
		"runs/r1.1.sandboxes": "vm\n",
	}); !maps.Equal(shared, want) {
		t.Errorf("got %q, want %q", shared, want)
	}
	contract.Want(t, "runs", contract.IDs(t, f, ledger.Query{}), "r1", "r2")
}

func TestForeignRecordsInEverySpelling(t *testing.T) {
	t.Parallel()
	compact := `{"pid":4242,"startedIso":"2026-03-01T12:00:00.500Z","backend":"msb","msbPath":"/opt/msb"}`
	for name, content := range map[string]string{
		"Node and Kotlin": compact,
		"Rust":            "{\n  \"pid\": 4242,\n  \"startedIso\": \"2026-03-01T12:00:00.500000000+00:00\",\n  \"backend\": \"microsandbox\",\n  \"msbPath\": \"/opt/msb\"\n}\n",
		"Notepad":         "\uFEFF" + compact + "\r\n",
		"PowerShell":      inUTF16(binary.LittleEndian, "\uFEFF"+compact),
		"a later release": `{"extra":[1],"msbPath":"/opt/msb","backend":"MSB","startedIso":"2026-03-01T14:00:00.5+02:00","pid":4242.0}`,
		"date +%z":        strings.Replace(compact, "12:00:00.500Z", "06:30:00.500-0530", 1),
		"a shell script":  `{"pid":"4242","startedIso":"2026-03-01 12:00:00,5z","backend":" msb ","msbPath":"/opt/msb"}`,
	} {
		run := newFolder(t, map[string]string{"runs/1c84b7a8.json": content}).only()
		started := time.Date(2026, 3, 1, 12, 0, 0, 5e8, time.UTC)
		if run.Flaw != nil || run.Foreign.PID != 4242 || !run.Foreign.Started.Equal(started) || run.Records[0].Backend != "msb" || run.Records[0].Program != "/opt/msb" {
			t.Errorf("%s: %+v, %+v, %+v", name, run.Flaw, run.Foreign, run.Records)
		}
	}
}

func TestARecordThatLeavesADoubtIsUnparseable(t *testing.T) {
	t.Parallel()
	for _, change := range [][2]string{
		{dockerRecord, ""}, {dockerRecord, "null"}, {dockerRecord, "[]"}, {`}`, ``}, {`}`, `}{}`},
		{`4242`, `0`}, {`4242`, `-1`}, {`4242`, `42.5`}, {`4242`, `4294967297`}, {`4242`, `null`},
		{`.123Z`, ``}, {`"docker"`, `""`}, {`docker`, "d\xf6cker"},
	} {
		content := strings.Replace(dockerRecord, change[0], change[1], 1)
		f := newFolder(t, map[string]string{"runs/a.json": content, "runs/a.sandboxes": "web\n"})
		if flaw := f.only().Flaw; flaw == nil || flaw.Reason != ledger.Unparseable || !strings.Contains(flaw.Detail, "a.json") || !f.protects("web") {
			t.Errorf("%s: %+v", content, flaw)
		}
	}
}

func TestListsHoweverTheyWereSaved(t *testing.T) {
	t.Parallel()
	for name, content := range map[string]string{
		"clean":           "web\nwéb-1\ndb\n",
		"CRLF":            "web\r\nwéb-1\r\ndb\r\n",
		"CR":              "web\rwéb-1\rdb\r",
		"joined, by BOM":  "\uFEFFweb\n\uFEFFwéb-1\ndb\n",
		"blank lines":     "\n\nweb\n \t\nwéb-1\n\ndb\n\n",
		"stray spaces":    " web\t\nwéb-1\u00a0\ndb \n",
		"repeats":         "web\nwéb-1\nweb\ndb\nweb\n",
		"no last newline": "web\nwéb-1\ndb",
		"a power cut":     "web\nwéb-1\n\x00\x00\x00db\n\x00\x00",
		"UTF-16":          inUTF16(binary.LittleEndian, "\uFEFFweb\r\nwéb-1\r\ndb\r\n"),
		"UTF-16 unmarked": inUTF16(binary.BigEndian, "web\nwéb-1\ndb\n"),
	} {
		t.Run(name, func(t *testing.T) {
			foreign := newFolder(t, map[string]string{"runs/a.json": dockerRecord, "runs/a.sandboxes": content})
			foreign.wantEntries(tracked("web", "wéb-1", "db")...)
			if !foreign.protects("db") || foreign.protects("we") {
				t.Error("it protects other names than it lists")
			}
			foreign.drop(foreign.only(), "web")
			foreign.wantEntries(tracked("wéb-1", "db")...)

			for _, change := range []func(folder, ledger.Run){
				func(f folder, run ledger.Run) { f.add("new"); f.drop(run, "web") },
				func(f folder, run ledger.Run) { f.drop(run, "web"); f.add("new") },
			} {
				ours := newFolder(t, nil)
				run := ours.begin("replaced")
				ours.write("runs/r1.sandboxes", content)
				change(ours, run)
				ours.wantEntries(tracked("wéb-1", "db", "new")...)
			}
		})
	}
}

func TestAListInAnUnknownEncodingIsRefusedAndStillProtects(t *testing.T) {
	t.Parallel()
	f := newFolder(t, map[string]string{"runs/a.json": dockerRecord, "runs/a.sandboxes": "w\xe9b\ndb\n"})
	if _, err := f.entries(); err == nil || !strings.Contains(err.Error(), "a.sandboxes: name 1") || !f.protects("db") {
		t.Errorf("got %v", err)
	}
}

func TestWhatRightsizeLeavesInTheFolderIsKept(t *testing.T) {
	t.Parallel()
	for name, want := range map[string]ledger.Reason{
		"runs/.a.json.tmp-4242-1700000000000": ledger.Unrecognised,
		"runs/a.json123.tmp":                  ledger.Unrecognised,
		"runs/a.sandboxes.tmp":                ledger.Unrecognised,
		"runs/a.sandboxes":                    ledger.NoRecord,
	} {
		f := newFolder(t, map[string]string{name: "web\n", "reaper/watchdog.sh": ""})
		if flaw := f.only().Flaw; flaw == nil || flaw.Reason != want || f.protects("web") != (want == ledger.NoRecord) {
			t.Errorf("%s: got %+v, want %s", name, flaw, want)
		}
		f.Tidy(t.Context())
		f.wantFiles("reaper/watchdog.sh", name)
	}
}

func TestForgettingAForeignRunTakesItsFilesAlone(t *testing.T) {
	t.Parallel()
	f := newFolder(t, map[string]string{"runs/a.json": dockerRecord, "runs/a.sandboxes": "web\n", "runs/a.networks": "net\n"})
	run := f.only()
	f.write("runs/a.1.json", dockerRecord)
	f.drop(run, "web")
	f.wantFiles("runs/a.1.json", "runs/a.json", "runs/a.networks")
	rig.Check(t, f.Forget(t.Context(), run))
	f.wantFiles("runs/a.1.json")
}
