package liveness

import (
	"os"

	"github.com/shirou/gopsutil/v3/host"
)

func machineID() string {
	id, _ := host.HostID() // Without it, the host name alone tells machines apart.
	return id
}

func hostName() string {
	name, _ := os.Hostname()
	return name
}
