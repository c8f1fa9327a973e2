package contain

import (
	"cmp"
	"os"
	"os/exec"
	"slices"
	"strings"
)

// Command is a tree's first process, as in [exec.Cmd]. A nil stream is the null device.
type Command struct {
	Path                  string
	Args, Env             []string
	Dir                   string
	Stdin, Stdout, Stderr *os.File
	ExtraFiles            []*os.File
}

// marked returns the command as a member of a tree.
func (c Command) marked(r *record) *exec.Cmd {
	cmd := &exec.Cmd{Path: c.Path, Args: c.Args, Env: c.Env, Dir: c.Dir, ExtraFiles: c.ExtraFiles}
	marker := strings.TrimPrefix(os.Getenv(markerVariable)+","+r.ID, ",")
	cmd.Env = append(Unmarked(cmd.Environ()), markerVariable+"="+marker)
	if path := cmp.Or(r.path, r.Outer); path != "" {
		cmd.Env = append(cmd.Env, recordVariable+"="+path)
	}
	if c.Stdin != nil {
		cmd.Stdin = c.Stdin
	}
	if c.Stdout != nil {
		cmd.Stdout = c.Stdout
	}
	if c.Stderr != nil {
		cmd.Stderr = c.Stderr
	}
	return cmd
}

// Unmarked returns an environment without the variables by which trees know their processes.
func Unmarked(env []string) []string {
	return slices.DeleteFunc(env, func(pair string) bool {
		return strings.HasPrefix(pair, markerVariable+"=") || strings.HasPrefix(pair, recordVariable+"=")
	})
}
