package contain

import (
	"os"
	"slices"
	"strconv"
	"strings"
)

// macSwitch makes Linux hold trees as macOS does, and hide what macOS hides. It is for tests.
const macSwitch = "REAPER_TEST_AS_MACOS"

func asMacOS() bool { return os.Getenv(macSwitch) != "" }

func isSystemProgram(pid int) bool {
	file, _ := os.Readlink(procPath(pid, "exe"))
	return slices.ContainsFunc([]string{"/bin/", "/sbin/", "/usr/bin/", "/usr/sbin/"}, func(dir string) bool { return strings.HasPrefix(file, dir) })
}

func fileOffset(pid, descriptor int) int64 {
	return numberAfter("pos:", procPath(pid, "fdinfo/"+strconv.Itoa(descriptor)))
}
