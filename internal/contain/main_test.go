package contain

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/reaper/reaper/internal/proc"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/sdk"
)

// The test binary plays the processes of a tree when its first argument is "puppet".
func TestMain(m *testing.M) {
	RunHelper()
	if len(os.Args) > 2 && os.Args[1] == "puppet" {
		if err := play(os.Args[2], os.Args[3:]); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	os.Exit(m.Run())
}

func puppet(args ...string) []string {
	self, _ := os.Executable()
	return append([]string{self, "puppet"}, args...)
}

func play(role string, args []string) error {
	switch role {
	case "sleep":
		fmt.Println(os.Getpid())
	case "say":
		fmt.Print(args[0])
		fmt.Fprint(os.Stderr, args[1])
		os.Exit(3)
	case "leave": // Leaves a sleeper behind, which holds the output.
		cmd := exec.Command(puppet()[0], "puppet", "sleep")
		cmd.Stdout = os.Stdout
		return cmd.Start()
	case "pipe": // Leaves a filter behind, which is up and waits for the end of its input.
		cmd := exec.Command(puppet()[0], "puppet", "filter")
		cmd.Stdout = os.Stdout
		input, _ := cmd.StdinPipe()
		up, _ := cmd.StderrPipe()
		if err := cmd.Start(); err != nil {
			return err
		}
		_, _ = up.Read(make([]byte, 1))
		_, err := fmt.Fprintln(input, args[0])
		return err
	case "filter":
		fmt.Fprintln(os.Stderr)
		all, err := io.ReadAll(os.Stdin)
		time.Sleep(lull / 10) // Its work.
		fmt.Print(string(all))
		return err
	case "detach":
		cmd := exec.Command(args[0], args[1:]...)
		cmd.Stdout = os.Stdout
		if err := Detach(cmd); err != nil {
			return err
		}
	case "own": // Starts the tree "owned", and waits to be killed.
		fmt.Println(os.Getpid())
		path, _ := exec.LookPath(args[1])
		spec := Spec{CacheDir: args[0], Name: "owned", Grace: 100 * time.Millisecond, Spare: strings.Fields(os.Getenv("SPARE"))}
		if _, err := Start(spec, Command{Path: path, Args: args[1:], Stdout: os.Stdout}); err != nil {
			return err
		}
	}
	time.Sleep(2 * rig.Patience)
	return nil
}

// scene is a cache folder whose trees end with the test.
type scene struct {
	*testing.T
	cacheDir string
	backend  sdk.Backend
	output   *os.File
	lines    *bufio.Reader
}

func newScene(t *testing.T) *scene {
	s := &scene{T: t, cacheDir: rig.TempDir(t)}
	var err error
	s.backend, _, err = Open(t.Context(), sdk.OpenRequest{CacheDir: s.cacheDir})
	rig.Check(t, err)
	read, write, err := os.Pipe()
	rig.Check(t, err)
	s.output, s.lines = write, bufio.NewReader(read)
	timeout := time.AfterFunc(rig.Patience, func() { _ = read.Close() })
	t.Cleanup(func() {
		timeout.Stop()
		_, _ = read.Close(), write.Close()
	})
	return s
}

func (s *scene) start(name string, grace time.Duration, args ...string) *Tree {
	s.Helper()
	path, err := exec.LookPath(args[0])
	rig.Check(s, err)
	tree, err := Start(Spec{CacheDir: s.cacheDir, Name: name, Grace: grace}, Command{Path: path, Args: args, Stdout: s.output})
	rig.Check(s, err)
	s.Cleanup(func() {
		tree.record.Grace = 0
		rig.Check(s, tree.End(context.Background()))
	})
	return tree
}

// spawn starts a process outside every tree.
func (s *scene) spawn(args ...string) *exec.Cmd {
	s.Helper()
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stdout = s.output
	rig.Check(s, cmd.Start())
	s.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	return cmd
}

func (s *scene) line() string {
	s.Helper()
	line, err := s.lines.ReadString('\n')
	rig.Check(s, err)
	return strings.TrimSpace(line)
}

// next identifies the next process that prints its pid.
func (s *scene) next() proc.Identity {
	s.Helper()
	return s.identify(s.line())
}

func (s *scene) identify(text string) proc.Identity {
	s.Helper()
	pid, err := strconv.Atoi(strings.TrimSpace(text))
	rig.Check(s, err)
	id, err := proc.Identify(pid)
	rig.Check(s, err)
	s.Cleanup(func() { kill(id) })
	return id
}

func kill(id proc.Identity) {
	if process, err := os.FindProcess(id.PID); err == nil && id.Check() == nil {
		_ = process.Kill()
	}
}

func (s *scene) remove(name string) {
	s.Helper()
	rig.Check(s, s.backend.RemoveByName(s.Context(), sdk.Ref{Kind: sdk.Sandbox, Name: name}))
}

func (s *scene) list() []sdk.Resource {
	s.Helper()
	trees, err := s.backend.List(s.Context(), sdk.Filter{Kind: sdk.Sandbox})
	rig.Check(s, err)
	return trees
}

func (s *scene) wantGone(ids ...proc.Identity) {
	s.Helper()
	for _, id := range ids {
		// A process leaves its cgroup or job a moment before it becomes a zombie.
		rig.Eventually(s, fmt.Sprint("process ", id.PID, " is gone"), func() bool { return errors.Is(id.Check(), proc.ErrGone) })
	}
}

func (s *scene) wantAlive(ids ...proc.Identity) {
	s.Helper()
	for _, id := range ids {
		if err := id.Check(); err != nil {
			s.Errorf("process %d should have stayed: %v", id.PID, err)
		}
	}
}
