package contain

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/reaper/reaper/internal/proc"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/sdk"
)

// program waits for the next process that prints its pid to have become a program.
func (s *scene) program(name string) proc.Identity {
	s.Helper()
	id := s.next()
	rig.Eventually(s, "it has become "+name, func() bool { return slices.Contains(programNames(id.PID), name) })
	return id
}

func (s *scene) wantSpared(tree string, want map[proc.Identity]string) {
	s.Helper()
	removal, err := s.backend.(sdk.Remover).Remove(s.Context(), sdk.RemoveRequest{Ref: sdk.Ref{Kind: sdk.Sandbox, Name: tree}})
	rig.Check(s, err)
	for id, name := range want {
		s.wantAlive(id)
		if len(removal.Spared) != len(want) || !slices.Contains(removal.Spared, sdk.Ref{Kind: "process", Name: name, ID: strconv.Itoa(id.PID)}) {
			s.Errorf("spared %+v, want %d with %s %d", removal.Spared, len(want), name, id.PID)
		}
	}
}

func (s *scene) wantDismantled(r *record) {
	s.Helper()
	rig.Eventually(s, "the containment is gone", func() bool { return !cgroup(r.Cgroup).exists() && !keeperRuns(r) })
}

func TestSparedProcessesStayWhoeverEndsTheTree(t *testing.T) {
	const script = `printf '#!/bin/sh\necho $$; (sleep 120 & echo $!); sleep 120 & echo $!; wait\n' >a-long-named-daemon; chmod +x a-*
		: >pids; setsid ./a-long-named-daemon >>pids & until [ "$(wc -l <pids)" = 3 ]; do sleep 0.01; done; cat pids
		REAPER_KEEP=1 sleep 120 & echo $!; REAPER_KEEP=0 sleep 120 & echo $!; echo $$; exec -a named-daemon sleep 120`
	inGroupToo(t, func(s *scene) {
		for _, byOwner := range []bool{false, true} {
			tree, _ := s.script(Spec{Name: "tree", Grace: time.Minute, Spare: []string{"other", "*named-daemon"}}, script)
			want := map[proc.Identity]string{s.next(): "a-long-named-daemon"}
			for range 3 { // Its orphan, its child, and one that is kept.
				want[s.program("sleep")] = "sleep"
			}
			other, root := s.program("sleep"), s.program("named-daemon")
			if byOwner {
				rig.Check(s, tree.End(s.Context()))
			}
			s.wantSpared("tree", want)
			s.wantGone(other, root)
			s.wantDismantled(tree.record)
		}
	})
}

func TestDaemonThatIsStillStartingIsSparedWithTheReaderOfItsOutput(t *testing.T) {
	inGroupToo(t, func(s *scene) {
		tree, _ := s.script(Spec{Name: "tree", Grace: time.Minute, Spare: []string{"gradled"}},
			`exec 3>&1 > >(exec cat); echo $! >&3; until read -rd '' c </proc/$!/cmdline; [ "$c" = cat ]; do :; done
			(exec -a gradled sleep 120) & echo $! >&3`)
		s.endAfterExit(tree)
		s.wantSpared("tree", map[proc.Identity]string{s.next(): "cat", s.next(): "gradled"})
	})
}

func TestChildStaysWhoseParentARacingRemoverHasSpared(t *testing.T) {
	if _, err := cgroupForTrees(); err != nil {
		rig.Missing(t, "no cgroup: "+err.Error())
	}
	s := newScene(t)
	tree, _ := s.script(Spec{Name: "tree", Grace: time.Minute, Spare: []string{"gradled"}},
		`(exec -a gradled bash -c 'echo $$; sleep 120 & echo $!; wait') & wait`)
	daemon, child := s.next(), s.program("sleep")
	rig.Check(t, cgroupTree{cgroup: cgroup(tree.record.Cgroup)}.letGo(process{processID: idOf(daemon)}))
	s.wantSpared("tree", map[proc.Identity]string{child: "sleep"})
}

func TestNestedTreesAgreeOnWhatIsSpared(t *testing.T) {
	const daemon = `(exec -a gradled sleep 120) & echo $!`
	inGroupToo(t, func(s *scene) {
		for name, c := range map[string]struct {
			outer, inner string
			order        []string
		}{
			"the inner ends first":   {"other", "gradled", []string{"owned", "outer"}},
			"the outer ends first":   {"other", "gradled", []string{"outer", "owned"}},
			"the outer has named it": {"gradled", "other", []string{"owned", "outer"}},
		} {
			s.Run(name, func(t *testing.T) {
				s := newScene(t)
				t.Setenv("SPARE", c.inner)
				t.Setenv("INNER", daemon+"; sleep 120 & echo $!; wait")
				inner := strings.Join(puppet("own", s.cacheDir, "bash", "-c", `"$INNER"`), " ")
				outer, _ := s.script(Spec{Name: "outer", Grace: time.Hour, Spare: []string{c.outer}}, daemon+"; "+inner)
				outers, owner, inners, other := s.program("gradled"), s.next(), s.program("gradled"), s.next()
				r := s.record("owned")
				for _, name := range c.order {
					ctx, cancel := context.WithTimeout(s.Context(), rig.Patience)
					defer cancel()
					rig.Check(s, s.backend.RemoveByName(ctx, sdk.Ref{Kind: sdk.Sandbox, Name: name}))
					if name == "outer" { // At a deadline its starter may come second, and find the record deleted.
						rig.Check(s, outer.End(ctx))
					}
				}
				s.wantAlive(inners)
				s.wantGone(owner, other)
				if c.outer == "gradled" {
					s.wantAlive(outers)
				} else {
					s.wantGone(outers)
				}
				s.wantDismantled(r)
				s.wantDismantled(outer.record)
			})
		}
	})
}

func TestRecordStaysReadableHoweverMuchIsSpared(t *testing.T) {
	s := newScene(t)
	tree := s.start("tree", 0, "sleep", "120")
	var err error
	noted := 0
	for ; err == nil && noted < largestRecord; noted++ {
		err = tree.record.noteIfRoom(record{Spared: []namedProcess{{PID: noted, Name: "java"}}})
	}
	if got := len(s.record("tree").Spared); got != noted-1 || got < 500 {
		t.Errorf("%d are on record, of %d", got, noted-1)
	}
}
