//go:build unix

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/moby/moby/api/types/container"
	"golang.org/x/text/encoding/unicode"

	"github.com/reaper/reaper/internal/test/dockerrig"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/internal/test/world"
)

func editOwnerFile(t testing.TB, run script, pattern, replacement string) {
	t.Helper()
	path := filepath.Join("cache", "owners", run.id+".json")
	old, err := os.ReadFile(filepath.Join(run.Dir, path))
	rig.Check(t, err)
	edited := regexp.MustCompile(pattern).ReplaceAllLiteralString(string(old), replacement)
	if edited == string(old) {
		t.Fatalf("no %s in %s", pattern, old)
	}
	run.Write(path, edited)
}

func TestRightsizesRecordsAreJudgedAndReapedHoweverTheyWereSaved(t *testing.T) {
	t.Parallel()
	w, engine := dockerWorld(t)
	utf16 := func(s string) string {
		encoded, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(s)
		rig.Check(t, err)
		return encoded
	}
	plain := func(s string) string { return s }
	forms := []struct {
		record, time, list string
		save               func(string) string
	}{
		{`{"pid":%[1]d,"startedIso":"%[2]s","backend":"docker"}`, "2006-01-02T15:04:05.000Z", "%[1]s\n", plain},
		{"{\n  \"pid\": %[1]d,\n  \"startedIso\": \"%[2]s\",\n  \"backend\": \"docker\"\n}", time.RFC3339Nano, "\n%[1]s\n\n", plain},
		{"\uFEFF{\"backend\":\"Docker\",\"more\":[1],\r\n\"startedIso\":\"%[2]s\",\"pid\":%[1]d}\r\n", "2006-01-02t15:04:05.000000+00:00", "\uFEFF %[1]s \r\n\r\n%[1]s", plain},
		{`{"pid":%[1]d,"startedIso":"%[2]s","backend":"DOCKER"}`, "2006-01-02 15:04:05.0z", "%[1]s\r\n", utf16},
	}
	owner := w.Sleeper()
	started := time.Now().UTC()
	exists := map[string]bool{}
	var alive, reaped []string
	for i, form := range forms {
		name := dockerrig.Name("rz")
		w.Write(fmt.Sprintf("cache/runs/%08x.json", i), form.save(fmt.Sprintf(form.record, owner.PID, started.Format(form.time))))
		w.Write(fmt.Sprintf("cache/runs/%08x.sandboxes", i), form.save(fmt.Sprintf(form.list, name)))
		engine.Create(t, name, nil, container.HostConfig{})
		exists[name], alive, reaped = false, append(alive, "kept owner-alive"), append(reaped, "reaped owner-dead", name+" removed")
	}
	before := snapshot(t, w.Cache)
	expectReport(t, report(t, w, 0, "sweep"), alive...)
	expectUnchanged(t, w.Cache, before)
	owner.Kill()
	expectReport(t, report(t, w, 0, "sweep", "--plugins-dir", w.Plugins), reaped...)
	expectContainers(t, engine, exists)
	w.AwaitNothingLeft()
}

func TestOurRecordIsRightsizesAndComesBackWithTheNextName(t *testing.T) {
	t.Parallel()
	w, engine := dockerWorld(t)
	first, second := dockerrig.Name("first"), dockerrig.Name("second")
	run := begin(unwatched(w))
	run.Reaper("track", "-b", "docker", first)
	run.Reaper("release", "-b", "docker", first)
	if stem := "cache/runs/" + run.id; w.Exists(stem+".json") || w.Exists(stem+".sandboxes") {
		t.Errorf("an empty record is left: %q", w.LedgerFiles())
	}
	run.Reaper("track", "-b", "docker", second)
	engine.Create(t, second, nil, container.HostConfig{})
	record, _ := os.ReadFile(filepath.Join(w.Cache, "runs", run.id+".json"))
	list, _ := os.ReadFile(filepath.Join(w.Cache, "runs", run.id+".sandboxes"))
	compact := fmt.Sprintf(`^\{"pid":%d,"startedIso":"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z","backend":"docker"\}$`, run.owner.PID)
	if !regexp.MustCompile(compact).Match(record) || string(list) != second+"\n" {
		t.Errorf("the record is %q and the list %q", record, list)
	}

	// By rightsize's rule alone, the record must give the same verdicts.
	rig.Check(t, os.Remove(filepath.Join(w.Cache, "owners", run.id+".json")))
	expectReport(t, report(t, w, 0, "sweep"), "kept owner-alive")
	run.owner.Kill()
	expectReport(t, report(t, w, 0, "sweep"), "reaped owner-dead", second+" removed")
}

func TestARunOfAnotherHostOrANewerFormatIsUnknownUntilForced(t *testing.T) {
	t.Parallel()
	w := world.New(t)
	files := w.Files("files")
	put(t, files, "far", "newer")
	far := deadRun(w.With("REAPER_HOST=elsewhere"), "files", "far")
	editOwnerFile(t, far, `"boot":"[^"]+"`, `"boot":"theirs"`)
	editOwnerFile(t, deadRun(w, "files", "newer"), `"version":1`, `"version":99`)

	before := snapshot(t, w.Cache)
	expectReport(t, report(t, w, 0, "sweep"), "kept owner-unknown", "kept owner-unknown")
	if result := w.Try("end", far.id); result.Code != 1 || !strings.Contains(result.Stderr, "--force") {
		t.Errorf("got %+v", result)
	}
	expectUnchanged(t, w.Cache, before)
	expectReport(t, report(t, w, 0, "end", far.id, "--force"), "reaped ended", "far removed")
	files.Expect(t, "newer")
}

func TestNamesStayData(t *testing.T) {
	t.Parallel()
	w, engine := dockerWorld(t)
	bystander := dockerrig.Name("bystander")
	engine.Create(t, bystander, nil, container.HostConfig{})
	names := []string{"-f", "a;touch canary", "$(touch canary)", "../" + bystander, "x/../" + bystander, "a/b", bystander + "?force=1", ".*"}
	run := begin(w)
	run.Reaper(append([]string{"track", "-b", "docker", "--"}, names...)...)
	run.owner.Kill()
	w.AwaitNothingLeft()
	for _, name := range names {
		if log := w.Reaper("log", "--json", "--name="+name); !strings.Contains(log, `"already-gone"`) {
			t.Errorf("no receipt for %q in\n%s", name, log)
		}
	}
	if _, err := os.Stat("/canary"); err == nil || w.Exists("canary") {
		t.Error("a name was executed")
	}
	expectContainers(t, engine, map[string]bool{bystander: true})
}

func TestTrackFailsClearlyOnAFullOrReadOnlyDiskAndLosesNothing(t *testing.T) {
	t.Parallel()
	if err := exec.Command("unshare", "--mount", "true").Run(); err != nil {
		rig.Missing(t, "cannot make a mount namespace: "+err.Error())
	}
	w := unwatched(world.New(t))
	files := w.Files("files")
	put(t, files, "web", "first", "last")
	result := w.Start(w.Command("unshare", "--mount", "sh", "-ec", `
		mkdir cache; mount -t tmpfs -o size=64k,mode=700 tmpfs cache
		export REAPER_RUN=$(reaper begin --deadline 1h)
		reaper track -b files first
		cat /dev/zero >cache/ballast 2>/dev/null || true
		if reaper track -b files $(seq -f web-%g 2000); then exit 9; fi
		rm cache/ballast; mount -o remount,ro cache
		if reaper track -b files web; then exit 9; fi
		mount -o remount,rw cache
		reaper track -b files last
		reaper end $REAPER_RUN`)).Wait()
	for _, cause := range []string{"no space left", "read-only file system", "nothing was tracked"} {
		if result.Code != 0 || !strings.Contains(result.Stderr, cause) {
			t.Errorf("want %q in %+v", cause, result)
		}
	}
	files.Expect(t, "web")
}
