package contain

import (
	"os"
	"runtime"
	"sync/atomic"
	"time"
)

// A helper is told from the program itself by its first argument.
const (
	keeperName = "reaper-keeper"
	idlerName  = "reaper-idler"
)

// servesHelpers says that starting this executable as a helper will not run the program again.
var servesHelpers atomic.Bool

// RunHelper returns at once, unless this process was started as one of this package's helpers.
// Call it first in main.
func RunHelper() {
	servesHelpers.Store(true)
	switch {
	case len(os.Args) == 2 && os.Args[0] == keeperName:
		keep()
		os.Exit(0)
	case len(os.Args) == 1 && os.Args[0] == idlerName:
		time.Sleep(time.Hour)
		os.Exit(0)
	}
}

func ownHelper() string {
	if !servesHelpers.Load() {
		return ""
	}
	if runtime.GOOS == "linux" {
		return "/proc/self/exe" // It works after the file has been replaced or deleted.
	}
	path, _ := os.Executable()
	return path
}
