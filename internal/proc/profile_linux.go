package proc

import (
	"os"
	"strconv"
	"strings"
)

// ProfileOf reads a process's profile.
func ProfileOf(pid int) Profile {
	folder := "/proc/" + strconv.Itoa(pid)
	words := func(name string) []string {
		data, _ := os.ReadFile(folder + name)
		return strings.FieldsFunc(string(data), func(r rune) bool { return r == 0 })
	}
	stat, _ := ReadStat(pid)
	working, _ := os.Readlink(folder + "/cwd")
	return Profile{Parent: stat.Parent, Args: words("/cmdline"), Env: words("/environ"), Folder: working}
}
