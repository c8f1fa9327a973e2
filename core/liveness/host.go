package liveness

import (
	"crypto/sha256"
	"encoding/hex"
	"os"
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
	name, _ := os.Hostname()
	return labelSafe(name) + "-" + digest(machineID()+"\x00"+name)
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
