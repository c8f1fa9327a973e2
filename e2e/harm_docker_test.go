//go:build unix

package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/internal/test/dockerrig"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/internal/test/world"
)

// shellHelpers defines `box NAME [FLAG...]`, which starts a sleeping container, and
// `at CONTAINER PATH`, which prints the name of the volume there.
const shellHelpers = `box() { name=$1; shift; docker run -d --network none --name $name "$@" $IMAGE >/dev/null; }
at() { docker inspect -f "{{range .Mounts}}{{if eq .Destination \"$2\"}}{{.Name}}{{end}}{{end}}" $1; }
`

// overlapping is a wrapped script that has reached its end, and whose run goes on.
type overlapping struct {
	u       dockerUser
	id      string
	wrapper *world.Process
	finish  func()
}

// overlap is hold for a user who has several runs at once.
func (u dockerUser) overlap(script string, flags ...string) overlapping {
	u.t.Helper()
	wrapper, finish := u.hold(shellHelpers+"echo $REAPER_RUN\n"+script, flags...)
	rig.Check(u.t, os.Remove(filepath.Join(u.Dir, "held")))
	id, _, _ := strings.Cut(wrapper.Output().Stdout, "\n")
	return overlapping{u, id, wrapper, finish}
}

// An ending ends a run, and returns once it has left the ledger.
type ending func(overlapping)

func byExit(r overlapping) {
	r.u.t.Helper()
	r.finish()
	if result := r.wrapper.Wait(); result.Code != 0 {
		r.u.t.Fatalf("the run failed: %+v", result)
	}
	r.awaitReaped()
}

func bySIGKILL(r overlapping) {
	r.u.t.Helper()
	r.wrapper.Kill()
	r.awaitReaped()
}

func (r overlapping) awaitReaped() {
	r.u.t.Helper()
	rig.Eventually(r.u.t, "run "+r.id+" has left the ledger", func() bool {
		return !slices.ContainsFunc(r.u.LedgerFiles(), func(file string) bool { return strings.Contains(file, r.id) })
	})
}

func onExitAndSIGKILL(t *testing.T, test func(t *testing.T, u dockerUser, end ending)) {
	t.Parallel()
	for name, end := range map[string]ending{"exit": byExit, "SIGKILL": bySIGKILL} {
		t.Run(name, func(t *testing.T) { test(t, newDockerUser(t), end) })
	}
}

// ask returns the output of a script that is in no run.
func (u dockerUser) ask(script string) string {
	u.t.Helper()
	result := u.Start(u.Command("sh", "-ec", shellHelpers+script)).Wait()
	if result.Code != 0 {
		u.t.Fatalf("%s: %+v", script, result)
	}
	return strings.TrimSpace(result.Stdout)
}

func (u dockerUser) expectRunning(suffix string) {
	u.t.Helper()
	if state := u.ask(`docker inspect -f '{{.State.Status}}' $NAME` + suffix); state != "running" {
		u.t.Fatalf("container %s is %s", suffix, state)
	}
}

func (u dockerUser) expectVolumes(exists map[string]bool) {
	u.t.Helper()
	for name, want := range exists {
		if got := u.engine.HasVolume(u.t, name); got != want {
			u.t.Errorf("volume %s exists: %t, want %t", name, got, want)
		}
	}
}

func TestOnlyLastingDataGetsACleanStop(t *testing.T) {
	onExitAndSIGKILL(t, func(t *testing.T, u dockerUser, end ending) {
		// Each leaves a file if it gets its signal. Those with a folder end only when both have theirs.
		run := u.overlap(`db() {
				name=$NAME-$1 action=$2; shift 2
				docker run -d --network none --name $name --stop-signal INT "$@" $IMAGE \
					sh -c "trap '$action' INT; touch /tmp/up; while :; do sleep 600 & wait; done"
				docker exec $name sh -c 'until [ -e /tmp/up ]; do sleep .05; done'
			}
			mkdir folder
			db volume 'sleep 2; touch /d/clean; exit' -v $NAME-data:/d --stop-timeout 50
			db one 'touch /d/1; until [ -e /d/2 ]; do sleep .05; done; touch /d/one; exit' -v $PWD/folder:/d --stop-timeout 50
			db two 'touch /d/2; until [ -e /d/1 ]; do sleep .05; done; touch /d/two; exit' -v $PWD/folder:/d --stop-timeout 50
			db deaf '' -v $PWD/folder:/d
			db scratch 'exit 7' -v /anonymous -v $PWD/folder:/d:ro`, "--grace", "1s")
		death := u.Start(u.Command("sh", "-c", `exec docker events --since 1 -f container=$NAME-scratch -f event=die --format '{{.Actor.Attributes.exitCode}}'`))
		end(run)
		death.Await("the death is reported", func() bool { return death.Output().Stdout != "" })
		u.expect("volume -data")
		if got := u.ask(`docker run --rm --network none -v $NAME-data:/d $IMAGE ls /d`); got != "clean" || !u.Exists("folder/one") || !u.Exists("folder/two") {
			t.Errorf("the volume holds %q, and the folder %q", got, u.ask("ls folder"))
		}
		if code := strings.TrimSpace(death.Output().Stdout); code != "137" {
			t.Errorf("the container with no lasting data exited with %s, want it killed", code)
		}
	})
}

func TestPostgreSQLInAContainerNeedsNoRecovery(t *testing.T) {
	programs, _ := filepath.Glob("/usr/lib/postgresql/*/bin")
	if len(programs) == 0 {
		rig.Missing(t, "a PostgreSQL container needs Debian's postgresql package")
	}
	// The container borrows this machine's programs. Its stop signal is that of the official image.
	const postgres = `pg() {
			docker run --network none --user $(id -u nobody) --stop-signal INT -e PGDATA=/data/db -e PGHOST=/tmp -e PATH=$PROGRAMS:/bin -v $NAME-data:/data \
				$(for path in /lib /lib64 /usr /etc/passwd; do [ ! -e $path ] || echo -v $path:$path:ro; done) "$@"
		}
		start() { pg -d --name $NAME-$1 $IMAGE postgres -h '' -k /tmp >/dev/null; until docker exec $NAME-$1 pg_isready -q; do docker top $NAME-$1 >/dev/null; done; }
		sql() { docker exec $NAME-$1 psql -Atc "$2" postgres; }
		`
	onExitAndSIGKILL(t, func(t *testing.T, u dockerUser, end ending) {
		u = u.with("PROGRAMS=" + programs[0])
		u.outside(postgres + `docker run --rm --network none -v $NAME-data:/data $IMAGE chmod 777 /data
			pg --rm $IMAGE initdb --no-sync --no-locale -A trust`)
		end(u.overlap(postgres+`start first; sql first 'CREATE UNLOGGED TABLE t AS SELECT generate_series(1, 1000)'`, "--grace", "50s"))
		u.expect("volume -data")

		rows := u.ask(postgres + `start second; sql second 'SELECT count(*) FROM t'`)
		log := u.ask(`docker logs $NAME-second 2>&1; docker rm -f $NAME-second; docker volume rm $NAME-data`)
		if rows != "1000" || strings.Contains(log, "recovery") || !strings.Contains(log, "database system was shut down at") {
			t.Errorf("the table has %s rows, and the server started with:\n%s", rows, log)
		}
	})
}

func TestAnonymousVolumesAreJudgedOneByOne(t *testing.T) {
	onExitAndSIGKILL(t, func(t *testing.T, u dockerUser, end ending) {
		// The engine itself deletes the anonymous volumes of a container with --rm that it sees stop.
		for _, flags := range []string{"", "--rm"} {
			first := u.overlap(`box $NAME ` + flags + ` -v /plain -v /shared --mount dst=/kept,volume-label=reaper.keep=1`)
			plain, shared, kept := u.ask(`at $NAME /plain`), u.ask(`at $NAME /shared`), u.ask(`at $NAME /kept`)
			second := u.overlap(`reaper track -b docker --kind volume --adopt ` + shared)
			end(first)
			u.expect()
			u.expectVolumes(map[string]bool{plain: false, shared: true, kept: true})
			receipts := world.Decode[map[string][]ledger.Receipt](t, u.Reaper("log", "--json", "--name", plain))["receipts"]
			if !slices.ContainsFunc(receipts, func(r ledger.Receipt) bool { return r.Outcome == ledger.Removed }) {
				t.Errorf("the plain volume has no receipt of its removal: %+v", receipts)
			}
			end(second)
			u.expectVolumes(map[string]bool{shared: false, kept: true})
		}
		u.AwaitNothingLeft()
	})
}

func TestAVolumeFromAnOlderContainerStays(t *testing.T) {
	onExitAndSIGKILL(t, func(t *testing.T, u dockerUser, end ending) {
		for _, flags := range []string{"", "--rm"} {
			old := u.ask(`docker run --network none --name $NAME-old -v /d $IMAGE sh -c 'echo rows >/d/t'; at $NAME-old /d`)
			end(u.overlap(`box $NAME-new ` + flags + ` --volumes-from $NAME-old; docker exec $NAME-new touch /d/new; docker rm $NAME-old`))
			u.expect()
			u.expectVolumes(map[string]bool{old: true})
			if got := u.ask(`docker run --rm --network none -v ` + old + `:/d $IMAGE cat /d/t`); got != "rows" {
				t.Errorf("the old volume holds %q", got)
			}
		}
		u.AwaitNothingLeft()
	})
}

func TestAContainerStaysWhileAnotherLivesInsideIt(t *testing.T) {
	onExitAndSIGKILL(t, func(_ *testing.T, u dockerUser, end ending) {
		first := u.overlap(`box $NAME-base; box $NAME-lent; box $NAME-pair; box $NAME-pair-side --pid container:$NAME-pair`)
		// With no capture there is no hold, so only the namespace protects the base.
		second := u.overlap(`box $NAME-side --label $REAPER_LABEL --pid container:$NAME-base`, "--no-capture")
		u.ask(`box $NAME-stranger --pid container:$NAME-lent`)
		end(first)
		u.expect("container -base", "container -side", "container -lent", "container -stranger")
		u.expectRunning("-side")
		end(second)
		u.AwaitNothingLeft()
		u.expect("container -lent", "container -stranger")
		u.expectRunning("-stranger")
	})
}

func TestAnImageBuiltOnARunsImageStaysItsBuilders(t *testing.T) {
	onExitAndSIGKILL(t, func(t *testing.T, u dockerUser, end ending) {
		dockerrig.NeedClients(t, "docker-buildx")
		const builders = `classic() { docker build --no-cache -q "$@" -; }; buildkit() { env -u DOCKER_BUILDKIT docker-buildx build -q "$@" -; }
			`
		run := u.overlap(builders + `for build in classic buildkit; do
				printf 'FROM %s\nENV a=%s\n' $IMAGE $NAME | $build --label $REAPER_LABEL -t $NAME-$build
			done`)
		u.outside(builders + `for build in classic buildkit; do printf 'FROM %s\nENV b=2\n' $NAME-$build | $build -t $NAME-on-$build; done`)
		end(run)
		u.AwaitNothingLeft()
		u.expect("image -on-classic", "image -on-buildkit")
		// A later process that looks for that run's label finds nothing.
		u.run(`reaper track -b docker --kind image --label reaper.run=` + run.id)
		u.expect("image -on-classic", "image -on-buildkit")
		u.outside(`for build in classic buildkit; do docker run --rm --network none $NAME-on-$build true; done`)
	})
}

func TestAComposeProjectGoesWithTheLastRunThatBroughtItUp(t *testing.T) {
	t.Parallel()
	for order, creatorFirst := range map[string]bool{"creator first": true, "creator last": false} {
		t.Run(order, func(t *testing.T) {
			onExitAndSIGKILL(t, func(_ *testing.T, u dockerUser, end ending) {
				u = u.withCompose()
				first := u.overlap(`docker-compose up -d; docker-compose exec -T web touch /tmp/first`, "--capture", "volume")
				last := u.overlap(`docker-compose up -d`)
				if !creatorFirst {
					first, last = last, first
				}
				end(first)
				u.expect("container -web-1", "network _default", "volume _data")
				u.outside(`docker-compose exec -T web test -e /tmp/first`)
				end(last)
				u.AwaitNothingLeft()
				u.expect()
			})
		})
	}
}

func TestAReplacementGoesWithTheRunThatHeldWhatItReplaced(t *testing.T) {
	u := newDockerUser(t).withCompose()
	first := u.overlap(`docker-compose up -d`)
	second := u.overlap(`docker-compose up -d; mkfifo next; (read -r line <next; FLAVOUR=new docker-compose up -d; : >replaced) &`)
	byExit(first)
	u.expect("container -web-1", "network _default", "volume _data")
	u.outside(`echo >next`)
	second.wrapper.Await("the container is replaced", func() bool { return u.Exists("replaced") })
	byExit(second)
	u.AwaitNothingLeft()
	u.expect("volume _data")
}

func TestUsingAnotherRunsContainerHoldsIt(t *testing.T) {
	onExitAndSIGKILL(t, func(_ *testing.T, u dockerUser, end ending) {
		first := u.overlap(`docker network create --internal $NAME-net
			docker run -d --name $NAME-used --network $NAME-net -v /anonymous $IMAGE; box $NAME-listed
			reaper track -b docker $NAME-tracked; docker -H $REAPER_DOCKER_ENDPOINT create --network none --name $NAME-tracked $IMAGE`)
		anonymous := u.ask(`box $NAME-nobodys; docker network create --internal $NAME-nobodys >/dev/null; at $NAME-used /anonymous`)
		second := u.overlap(`docker exec $NAME-used true; docker start $NAME-tracked
			docker ps -a; docker inspect $NAME-listed; docker logs $NAME-listed
			docker exec $NAME-nobodys true; docker run --rm --network $NAME-nobodys $IMAGE true`)
		end(first)
		u.expect("container -used", "container -tracked", "network -net", "container -nobodys", "network -nobodys")
		u.expectRunning("-used")
		end(second)
		u.AwaitNothingLeft()
		u.expect("container -nobodys", "network -nobodys")
		u.expectRunning("-nobodys")
		u.expectVolumes(map[string]bool{anonymous: false})
	})
}
