package liveness

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"os"
	"path/filepath"
	"strings"
)

// hostID names this machine in a form that fits any backend's labels.
func hostID() string {
	if name := os.Getenv("REAPER_HOST"); name != "" {
		if name == labelSafe(name) {
			return name
		}
		return labelSafe(name) + "-" + digest(name)
	}
	name := hostName()
	return labelSafe(name) + "-" + digest(machineID()+"\x00"+name)
}

const nameFile = "host-name"

// firstName returns the name that is noted in a folder, and notes the current one if there is none.
// A link holds it, since that is made whole and only once.
func firstName(dir, current string) string {
	path := filepath.Join(dir, nameFile)
	if _, err := os.Lstat(path); err != nil && os.MkdirAll(dir, 0o700) == nil {
		_ = os.Symlink(current, path) // A racing process may be first.
	}
	noted, _ := os.Readlink(path)
	return cmp.Or(noted, current)
}

func digest(s string) string {
	sum := sha256.Sum256([]byte(s))
	return hex.EncodeToString(sum[:4])
}

func labelSafe(s string) string {
	safe := strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '.' || r == '_' {
			return r
		}
		return '-'
	}, s)
	return safe[:min(len(safe), 48)]
}
