package contain

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reaper/reaper/internal/test/rig"
)

// inGroupToo adds the containment of macOS, and of a Linux that has no keeper to start.
func inGroupToo(t *testing.T, test func(*scene)) {
	inEachContainment(t, test)
	t.Run("group", func(t *testing.T) {
		servesHelpers.Store(false)
		defer servesHelpers.Store(true)
		test(withoutCgroups(t))
	})
}

// script starts bash in a new folder, which it returns.
func (s *scene) script(spec Spec, script string) (*Tree, string) {
	s.Helper()
	dir := rig.TempDir(s)
	spec.CacheDir = s.cacheDir
	tree, err := Start(spec, Command{Path: "/bin/bash", Args: []string{"bash", "-c", script}, Dir: dir, Stdout: s.output})
	rig.Check(s, err)
	s.Cleanup(func() {
		tree.record.Grace = 0
		rig.Check(s, tree.End(context.Background()))
	})
	return tree, dir
}

func (s *scene) endAfterExit(tree *Tree) {
	s.Helper()
	<-tree.Exited()
	ctx, cancel := context.WithTimeout(s.Context(), rig.Patience)
	defer cancel()
	rig.Check(s, tree.End(ctx))
}

func (s *scene) wantFile(dir, want string) {
	s.Helper()
	if got, _ := os.ReadFile(filepath.Join(dir, "out")); strings.TrimSpace(string(got)) != want {
		s.Errorf("the output is %.200q, want %q", got, want)
	}
}

// Each script leaves the count 3 in the file out, if its leftovers are allowed to finish.
func TestLeftoversThatHaveInputFinish(t *testing.T) {
	inGroupToo(t, func(s *scene) {
		for name, script := range map[string]string{
			"a slow loop":             `exec > >(while read -r l; do sleep 0.3; echo $l; done | wc -l >out); seq 3`,
			"one slow line":           `exec > >(read -r l; sleep 0.5; echo $l >out); echo 3; sleep 0.05`,
			"work after the input":    `seq 3 | sh -c 'n=$(wc -l); timeout 0.5 sh -c "while :; do :; done"; echo $n >out' &`,
			"a named pipe":            `mkfifo p; sh -c 'while read -r l <&3; do sleep 0.3; echo $l >out; done' 3<p & seq 3 >p`,
			"a large file":            `seq 100000 >in; { for i in $(seq 20); do read -r l <&3; sleep 0.02; done; echo 3 >out; } 3<in &`,
			"an idle writer":          `exec > >(wc -l >out); sleep 120 & seq 3`,
			"a writer slow to end":    `exec > >(wc -l >out); (trap 'sleep 0.5; echo last; exit' TERM; : >up; sleep 120 & wait) & seq 2; until [ -e up ]; do :; done`,
			"a loop's own idle child": `(n=0; while read -r l; do n=$l; done < <(seq 3; exec sleep 120); echo $n >out) <&- &`,
		} {
			s.Run(name, func(t *testing.T) {
				s := newScene(t)
				tree, dir := s.script(Spec{Grace: time.Hour}, script)
				s.endAfterExit(tree)
				s.wantFile(dir, "3")
			})
		}
	})
}

func TestLeftoversThatDoNoWorkAreNotWaitedFor(t *testing.T) {
	inGroupToo(t, func(s *scene) {
		tree, _ := s.script(Spec{Grace: time.Hour}, `sleep 120 & while :; do :; done &
			while :; do date | cat >/dev/null; sleep 0.01; done &
			echo unread | sleep 120 & yes | cat | sleep 120 & tail -f /dev/null | cat &
			mkfifo a b; cat <a >b & cat >a <b &`)
		s.endAfterExit(tree)
	})
}

func TestAnInheritedInputMakesNoFilter(t *testing.T) {
	s := newScene(t)
	input, feed, err := os.Pipe()
	rig.Check(t, err)
	defer input.Close()
	rig.Check(t, feed.Close())
	tree, err := Start(Spec{Grace: time.Hour}, Command{Path: "/bin/bash", Args: []string{"bash", "-c", "while :; do :; done <&0 &"}, Stdin: input})
	rig.Check(t, err)
	s.endAfterExit(tree)
}

func TestFilterWaitsForASlowReader(t *testing.T) {
	inGroupToo(t, func(s *scene) {
		// It is more than one pipe holds, and less than two.
		tree, _ := s.script(Spec{Grace: time.Hour}, `exec > >(exec cat); seq 20000`)
		<-tree.Exited()
		rig.Check(s, s.output.Close())
		ended := make(chan error, 1)
		go func() { ended <- tree.End(s.Context()) }()
		select {
		case err := <-ended:
			s.Fatalf("the tree was ended with its output unread: %v", err)
		case <-time.After(3 * lull):
		}
		for last := ""; last != "20000"; {
			last = s.line()
		}
		rig.Check(s, <-ended)
	})
}

func TestGraceBoundsFiltersAndTheirWriters(t *testing.T) {
	inGroupToo(t, func(s *scene) {
		var tree *Tree
		var dir string
		// On a stalled machine a filter can miss its last word, and is then rightly reported.
		rig.Eventually(s, "a filter has finished after its writer was killed", func() bool {
			tree, dir = s.script(Spec{Grace: 600 * time.Millisecond}, `trap "" TERM; exec > >(trap - TERM; exec wc -l >out); sleep 120 & seq 3`)
			s.endAfterExit(tree)
			return len(tree.Unfinished()) == 0
		})
		s.wantFile(dir, "3")
		tree, _ = s.script(Spec{Grace: 600 * time.Millisecond}, `true | md5sum /dev/zero &`)
		if s.endAfterExit(tree); !slices.Equal(tree.Unfinished(), []string{"md5sum"}) {
			s.Errorf("%q count as unfinished", tree.Unfinished())
		}
	})
}

func TestCuttingShortFlushesAScriptsOutputAndCompletesNoOtherStream(t *testing.T) {
	inGroupToo(t, func(s *scene) {
		_, dir := s.script(Spec{Name: "tree", Grace: time.Hour}, `exec 3>&1 > >(echo >&3; cat | wc -l >out)
			trap 'echo last; exit' TERM; seq 2; sleep 120 | { trap 'exit' TERM; echo >&3; cat; sleep 0.05; : >uploaded; } & echo >&3 & wait`)
		_, _, _ = s.line(), s.line(), s.line()
		s.remove("tree")
		s.wantFile(dir, "3")
		if _, err := os.Stat(filepath.Join(dir, "uploaded")); err == nil {
			s.Error("a stream that was broken off was taken for complete")
		}
	})
}

// At a deadline both the owner and its watchdog end the tree.
func TestARemoverThatLooksJustAfterAnothersTermLeavesTheScriptsFilter(t *testing.T) {
	for name, onTerm := range map[string]string{"gone": "exit", "going": "exec >&-; echo >&3; wait"} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			tree, dir := s.script(Spec{Name: "tree", Grace: time.Hour}, `exec 3>&1 > >(exec >out; echo >&3; exec wc -l)
				trap '`+onTerm+`' TERM; seq 5; sleep 120 & echo $! >&3; wait`)
			writer := s.identify(s.line() + s.line())
			first, r := &ending{record: s.record("tree")}, s.record("tree")
			c, err := containmentOf(r, time.Now())
			rig.Check(t, err)
			second := &ending{record: r, containment: c, spares: newSpares(r), filters: newFilters(r, nil)}

			root, err := lookUp(r.Root.PID)
			rig.Check(t, err)
			first.noteSignalled([]process{root})
			if rig.Check(t, root.signal(syscall.SIGTERM)); name == "gone" {
				<-tree.Exited()
			} else {
				s.line()
			}
			rig.Check(t, second.look())
			synctest.Test(t, func(t *testing.T) {
				var warning errgroup.Group
				warning.Go(second.warnIdle)
				synctest.Wait()
				rig.Check(t, errors.Join(first.record.note(record{Warned: time.Now()}), warning.Wait()))
			})

			kill(writer)
			rig.Eventually(t, "the tree is empty", func() bool { return second.look() == nil && second.empty })
			s.wantFile(dir, "5")
		})
	}
}

func TestAnInnerTreesKeeperIsNoFilter(t *testing.T) {
	s := withoutCgroups(t)
	outer := s.start("outer", time.Minute, puppet(append([]string{"own", s.cacheDir}, puppet("sleep")...)...)...)
	_, _ = s.next(), s.next()
	keeper, err := lookUp(s.record("owned").Keeper.PID)
	rig.Check(s, err)
	if observe(keeper.pid).input == 0 || observeIn(outer.record, keeper).input != 0 {
		s.Error("its starter's socket is missing, or counts as an input")
	}
}

func TestAFilterThatFinishesAsItIsLookedAtIsNoLeftover(t *testing.T) {
	start := func() (process, io.Closer) {
		filter := exec.Command("cat")
		input, err := filter.StdinPipe()
		rig.Check(t, errors.Join(err, filter.Start()))
		t.Cleanup(func() { _, _ = input.Close(), filter.Wait() })
		listed, err := lookUp(filter.Process.Pid)
		rig.Check(t, err)
		return listed, input
	}
	idle, _ := start()
	finishing, input := start()
	rig.Check(t, input.Close())
	rig.Eventually(t, "it has finished", func() bool { return !finishing.runs() })
	e := &ending{record: &record{}}
	if e.noteSignalled([]process{idle, finishing}); len(e.record.Ended) != 1 || e.record.Ended[0].PID != idle.pid {
		t.Errorf("got %+v, want only process %d", e.record.Ended, idle.pid)
	}
}
