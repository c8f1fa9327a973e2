package liveness

import (
	"bytes"
	"os"
)

func hostName() string {
	name, _ := os.Hostname()
	return name
}

// machineID avoids gopsutil, whose answer on Linux depends on whether root asks.
func machineID() string {
	for _, path := range []string{"/etc/machine-id", "/var/lib/dbus/machine-id"} {
		if id, _ := os.ReadFile(path); len(id) > 0 {
			return string(bytes.TrimSpace(id))
		}
	}
	return ""
}
