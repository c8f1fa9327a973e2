package core

import (
	"os"
	"os/user"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/internal/subcommand"
)

// LongestName is the most bytes in a run's name, which every receipt repeats.
const LongestName = 200

// about describes a new run of this process.
func about(name string, command []string) (ledger.About, error) {
	if len(name) > LongestName || !utf8.ValidString(name) || name != strings.TrimSpace(name) || strings.ContainsFunc(name, unicode.IsControl) {
		return ledger.About{}, invalid("a run's name is at most %d bytes of text, with no control characters and no space at either end", LongestName)
	}
	if command == nil {
		command = os.Args
	}
	a := ledger.About{Name: name, Command: subcommand.Of(command)}
	a.Folder, _ = os.Getwd() // A run can do without either.
	if current, err := user.Current(); err == nil {
		a.User = current.Username
	}
	return a, nil
}
