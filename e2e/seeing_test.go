//go:build unix

package e2e

import (
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/internal/test/filebackend"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/internal/test/world"
	"github.com/reaper/reaper/sdk"
)

func expectMatch(t *testing.T, text string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(text) {
			t.Errorf("%q is not in:\n%s", pattern, text)
		}
	}
}

func TestTheClosingLineNamesWhatStaysInDocker(t *testing.T) {
	u := newDockerUser(t)
	u.ask(`docker create --network none --name $NAME-stopped $IMAGE; box $NAME-running`)
	run := u.overlap(`box $NAME-own; docker start $NAME-stopped; docker exec -d $NAME-running sleep 600; docker exec $NAME-running true
		docker network create --internal $NAME-net`, "--name", u.name, "--fail-on-leak")
	u.ask(`docker create --network $NAME-net --name $NAME-pin $IMAGE`)
	expectMatch(t, u.Ls(), ` "?sh .* running +1 container, 1 network, 1 process$`)
	run.finish()
	result := run.wrapper.Wait()
	expectMatch(t, strings.ReplaceAll(result.Stderr, u.name, "N"),
		`^reaper: removed 1 container \(N-own\) that "sh" left$`,
		`^reaper: left 1 network \(N-net\): container N-pin uses it$`,
		`^reaper: left .*1 container \(N-stopped\).*: the command started it, but the run does not own it$`,
		`^reaper: left .*1 exec \(in N-running\)`)
	if result.Code != 123 {
		t.Errorf("the exit status is %d", result.Code)
	}
	u.expect("container -stopped", "container -running", "container -pin", "network -net")
}

func TestTheClosingLineIsTheSameWhenASweepGetsThereFirst(t *testing.T) {
	t.Parallel()
	for flag, want := range map[string]struct {
		code int
		line string
		left []string
	}{
		"--fail-on-leak": {code: 123, line: `^reaper: removed 1 sandbox \(db\) that "sh" left$`},
		"--linger=1h":    {line: `^reaper: keeping 1 sandbox \(db\) until [\w: ]+; to end it now: reaper end \w{8}$`, left: []string{"db"}},
	} {
		t.Run(flag, func(t *testing.T) {
			t.Parallel()
			w := unwatched(world.New(t, "process"))
			files := w.Files("files")
			wrapper := w.Start(w.Command("reaper", "run", "-b", "files", flag, "--", "sh", "-c", `echo "ready $REAPER_RUN"; until [ -e go ]; do sleep 0.02; done`))
			id := awaitReady(wrapper)
			_, err := files.Put(sdk.Resource{Ref: sdk.Ref{Name: "db"}, Labels: sdk.Labels{sdk.LabelRun: id}})
			rig.Check(t, err)
			plugin := w.Find("reaper-plugin-files")[0]
			plugin.Signal(syscall.SIGSTOP)
			w.Write("go", "")
			wrapper.Await("a sweep has finished the run", func() bool {
				w.Reaper("sweep")
				return !slices.ContainsFunc(runsIn(t, w), func(run core.RunStatus) bool { return string(run.ID) == id })
			})
			plugin.Signal(syscall.SIGCONT)
			result := wrapper.Wait()
			if expectMatch(t, result.Stderr, want.line); result.Code != want.code {
				t.Errorf("got %+v", result)
			}
			files.Expect(t, want.left...)
		})
	}
}

func TestScanRemovesOneComposeProject(t *testing.T) {
	u := newDockerUser(t).withCompose()
	u.ask(`docker-compose up -d; box $NAME-stranger -v /anonymous`)
	group := "compose:" + u.name
	listed := u.Reaper("scan", "-b", "docker")
	if regexp.MustCompile(`network +(host|none) `).MatchString(listed) {
		t.Errorf("the engine's own networks are listed:\n%s", listed)
	}
	expectMatch(t, listed, "^"+group+` +container +\S+-web-1 +running +\d+s$`, "^"+group+` +volume +\S+_data +in use`)
	u.expect("container -web-1", "network _default", "volume _data", "container -stranger")
	u.Reaper("scan", "-b", "docker", "--remove", group, "--yes")
	u.expect("container -stranger")
}

func TestLogFollowsAndKnowsThatTheOwnerDied(t *testing.T) {
	t.Parallel()
	w := world.New(t, "process")
	w.Reaper("run", "--name", "before", "--", "true")
	log := w.Start(w.Command("reaper", "log", "-f"))
	log.Await("it has told the past", func() bool { return strings.Contains(log.Output().Stdout, "before") })
	owner := w.Sleeper()
	wrapper := w.Start(w.Command("reaper", "run", "--name", "after", "--owner-pid", strconv.Itoa(owner.PID), "--", "sh", "-c", "echo up; exec sleep 600"))
	wrapper.Await("the command runs", func() bool { return wrapper.Output().Stdout != "" })
	owner.Kill()
	log.Await("it has told the news", func() bool { return strings.Contains(log.Output().Stdout, "sleep, pid") })
	log.Signal(syscall.SIGINT)
	result := log.Wait()
	expectMatch(t, result.Stdout, `\A.* before "true" .* exited with 0\n.* after "sh" .* was ended when its --owner-pid died\n +removed 1 process .*\n\z`)
	if result.Code != 0 {
		t.Errorf("%+v", result)
	}
}

func TestLsAnswersWhenABackendHangs(t *testing.T) {
	t.Parallel()
	w := unwatched(world.New(t))
	w.Files("files")
	begin(w, "--name", "shop").Reaper("track", "-b", "files", "db")
	hanging := w.Write("hanging/reaper-plugin-files", "#!/bin/sh\nexec sleep 600\n")
	w.Start(w.Command("chmod", "+x", hanging)).Wait()
	// Its own call timeout is longer than the test's patience.
	expectMatch(t, w.Reaper("ls", "--plugins-dir", "hanging", "--call-timeout", (2*rig.Patience).String()), `shop .* 1 sandbox \?$`, `^\? files: it has not answered in 2s$`)
}

// labelled makes a sandbox that only its backend's listing shows to be the run's.
func labelled(t *testing.T) (*world.World, filebackend.Folder) {
	t.Parallel()
	w := unwatched(world.New(t))
	files := w.Files("files")
	run := begin(w, "--name", "shop", "-b", "files")
	_, err := files.Put(sdk.Resource{Ref: sdk.Ref{Name: "db"}, Labels: sdk.Labels{sdk.LabelRun: run.id}})
	rig.Check(t, err)
	return w, files
}

func TestLsWaitsLongerWhenAsked(t *testing.T) {
	w, files := labelled(t)
	rig.Check(t, files.SetFaults(filebackend.Faults{HoldLists: true}))
	opened := files.Calls("open", "")
	patient := w.Start(w.Command("reaper", "ls", "--wait", rig.Patience.String()))
	patient.Await("it has asked", func() bool { return files.Calls("open", "") > opened })
	expectMatch(t, w.Reaper("ls"), `shop .* \?$`, "^`reaper ls --wait 1m` gives a slow backend more time")
	rig.Check(t, files.SetFaults(filebackend.Faults{}))
	expectMatch(t, patient.Wait().Stdout, `shop .* 1 sandbox\n\z`)
}

func TestWhyWaitsForABackendThatIsSlow(t *testing.T) {
	w, _ := labelled(t)
	slow := w.Write("slow/reaper-plugin-files", "#!/bin/sh\nmkdir \"$0.tried\" 2>/dev/null && exec sleep 600\nexec '"+w.Plugins+"/reaper-plugin-files'\n")
	w.Start(w.Command("chmod", "+x", slow)).Wait()
	expectMatch(t, w.Reaper("why", "db", "--plugins-dir", "slow"), `\AThe sandbox db is still here, because run \S+ shop .*has it\.$`)
	rig.Check(t, os.Remove(slow+".tried"))
	w.Reaper("end", "shop")
	expectMatch(t, w.Reaper("why", "shop", "--plugins-dir", "slow"), `, and is reaped\.$`)
	rig.Check(t, os.Remove(slow+".tried")) // So it was the slow plugin that was asked.
}

func TestWhyDeniesNothingThatItCouldNotSee(t *testing.T) {
	w, files := labelled(t)
	past := begin(w, "-b", "files")
	past.Reaper("track", "-b", "files", "cache")
	w.Reaper("end", past.id)
	rig.Check(t, files.SetFaults(filebackend.Faults{ListFails: true}))
	for word, want := range map[string]struct {
		code  int
		start string
	}{
		"db":    {1, `reaper cannot tell whether a run has "db"`},
		"cache": {0, `The sandbox cache was already gone`},
		"shop":  {0, `Run \S+ shop .*is still here\.$`},
	} {
		result := w.Try("why", word)
		expectMatch(t, result.Stdout, `\A`+want.start, `^  files: .*the listing failed`)
		if result.Code != want.code || strings.Contains(result.Stdout, "o run owns") {
			t.Errorf("%s: %+v", word, result)
		}
	}
	expectMatch(t, w.Try("why", "db", "--json").Stdout, `"found":false.*"unheard":\["files: `)
}

func TestAFirstPluginTestSaysWhatToRunNext(t *testing.T) {
	t.Parallel()
	w := world.New(t)
	w.Install("tempdir", "examples/reaper-plugin-tempdir")
	w.Write("dirs/.made", "")
	first := w.Try("plugin", "test", "tempdir", "--target", w.Dir+"/dirs", "--unreachable", w.Dir+"/missing")
	expectMatch(t, first.Stdout, `^\d+ passed, 0 failed`, `^\d+ more were not tried, since the plugin does not declare these: labels .*capture`)
	lines := strings.Split(strings.TrimSpace(first.Stdout), "\n")
	if next := w.Start(w.Command("sh", "-c", lines[len(lines)-1])).Wait(); first.Code != 1 || next.Code != 0 {
		t.Errorf("the first call gave %+v, and the one that it printed %+v", first, next)
	}
}
