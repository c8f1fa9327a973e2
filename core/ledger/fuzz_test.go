package ledger_test

import (
	"encoding/binary"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/core/ledger/internal/contract"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/sdk"
)

func FuzzOwnerFile(f *testing.F) {
	run := contract.Run("r1")
	run.Records = []ledger.Record{contract.Docker("e")}
	seed, err := ledger.Encode(run)
	rig.Check(f, err)
	f.Add(string(seed))
	f.Add(strings.Replace(string(seed), `"index":0`, `"index":9`, 1))
	f.Add(strings.Replace(string(seed), `"network"`, `"../network"`, 1))
	f.Fuzz(func(t *testing.T, content string) {
		folder := newFolder(t, map[string]string{"owners/r1.json": content, "runs/r1.sandboxes": "web\n"})
		run := folder.only()
		if run.ID != "r1" || run.Foreign != nil || run.Flaw != nil && (run.Ended != nil || !folder.protects("web")) {
			t.Fatalf("got %+v", run)
		}
		for _, record := range run.Records {
			entries, _ := folder.Entries(t.Context(), run, record) // A kind can be too long for a file's name.
			for _, entry := range entries {
				if entry.Name != "web" {
					t.Fatalf("it lists %v", entry)
				}
			}
		}
	})
}

func FuzzRecord(f *testing.F) {
	f.Add(dockerRecord)
	f.Add(inUTF16(binary.LittleEndian, dockerRecord))
	f.Add(`{"pid":1e3,"startedIso":"2016-12-31t23:59:60z","backend":"MicroSandbox","msbPath":"C:\\msb.exe"}`)
	f.Fuzz(func(t *testing.T, content string) {
		folder := newFolder(t, map[string]string{"runs/a.json": content, "runs/a.sandboxes": "web\n"})
		run := folder.only()
		if run.Flaw == nil && (run.Foreign.PID < 1 || run.Records[0].Backend == "") || run.Flaw != nil && !folder.protects("web") {
			t.Fatalf("got %+v, %+v", run, run.Foreign)
		}
		folder.wantEntries(tracked("web")...)
	})
}

// A list is refused and left as it is, or else a change to it touches no other name.
func FuzzList(f *testing.F) {
	for _, seed := range []string{"web\nweb-1\n", "\uFEFFweb\r\n db \r\nweb", "\x00\x00web\n\n\n\x00", "w\xe9b\n", inUTF16(binary.BigEndian, "web\ndb\n"), strings.Repeat("\n", 4090) + "web\n"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, content string) {
		folder := newFolder(t, nil)
		run := folder.begin("replaced")
		folder.write("runs/r1.sandboxes", content)
		files := folder.contents()
		want, err := folder.entries()
		if err != nil {
			if folder.Add(t.Context(), "r1", contract.Docker("e"), tracked("new")) == nil || !maps.Equal(folder.contents(), files) {
				t.Fatalf("a list that is refused (%v) was written to", err)
			}
			return
		}
		if folder.add("new"); !slices.Contains(want, tracked("new")[0]) {
			want = append(want, tracked("new")...)
		}
		folder.wantEntries(want...)
		folder.drop(run, want[0].Name)
		folder.wantEntries(want[1:]...)
	})
}

// Whatever the marks say, they list no name that the list does not.
func FuzzMarks(f *testing.F) {
	f.Add("0 sandbox adopted web\n0 sandbox disowned db\n")
	f.Add("0 sandbox inherited db\n1 sandbox disowned web\n0 sandbox\n")
	f.Fuzz(func(t *testing.T, content string) {
		folder := newFolder(t, nil)
		folder.begin("web")
		folder.write("owners/r1.marks", content)
		entries, err := folder.entries()
		isWeb := func(e ledger.Entry) bool { return e.Kind == sdk.Sandbox && e.Name == "web" }
		invented := func(e ledger.Entry) bool { return !isWeb(e) && e.Mark != ledger.Disowned }
		if err == nil && (!slices.ContainsFunc(entries, isWeb) || slices.ContainsFunc(entries, invented)) {
			t.Fatalf("got %v", entries)
		}
	})
}

// Whatever a log holds, the next receipt can be read back.
func FuzzReceipts(f *testing.F) {
	f.Add(`{"time":"2026-03-01T12:00:00Z","name":"web","outcome":"removed"}` + "\n")
	f.Add("{\"name\":\"to\x00\x00")
	f.Fuzz(func(t *testing.T, content string) {
		folder := newFolder(t, map[string]string{"reaper/receipts.ndjson": content})
		next := ledger.Receipt{Name: "next", Outcome: ledger.Spared}
		rig.Check(t, folder.WriteReceipts(t.Context(), []ledger.Receipt{next}))
		receipts, err := folder.Receipts(t.Context(), ledger.ReceiptQuery{})
		if rig.Check(t, err); len(receipts) == 0 || receipts[len(receipts)-1] != next {
			t.Fatalf("got %v", receipts)
		}
	})
}

// An announcement is read whole or not at all, and one that nobody holds is abandoned.
func FuzzAnnouncement(f *testing.F) {
	f.Add(`{"run":"r1","place":{"backend":"docker"},"resources":[{"kind":"sandbox","name":"web"}]}`)
	f.Add(`{"run":"r1","pla`)
	f.Fuzz(func(t *testing.T, content string) {
		folder := newFolder(t, map[string]string{"reaper/removing/a": content})
		removals, err := folder.Removals(t.Context())
		if rig.Check(t, err); len(removals) > 1 || len(removals) == 1 && !removals[0].Abandoned {
			t.Fatalf("got %+v", removals)
		}
		if folder.Tidy(t.Context()); len(removals) == 0 {
			folder.wantFiles()
		}
	})
}
