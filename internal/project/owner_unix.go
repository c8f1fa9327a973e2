//go:build unix

package project

import (
	"io/fs"
	"os"
	"syscall"
)

func isOurs(_ string, info fs.FileInfo) bool {
	return int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid()
}
