package proc

import (
	"slices"
	"strings"
)

// Profile is what a user can see of a process of their own. What cannot be read stays zero.
type Profile struct {
	Parent    int
	Args, Env []string
	Folder    string
}

// Getenv returns a variable as the process was started with it.
func (p Profile) Getenv(name string) string {
	if i := slices.IndexFunc(p.Env, func(pair string) bool { return strings.HasPrefix(pair, name+"=") }); i >= 0 {
		return p.Env[i][len(name)+1:]
	}
	return ""
}
