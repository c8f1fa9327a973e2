package liveness

import (
	"fmt"
	"os"
	"path/filepath"
	"unsafe"

	"golang.org/x/sys/unix"
)

// machineID is the IOPlatformUUID that ioreg prints. gopsutil would run that, which cron's PATH lacks.
func machineID() string {
	var id [16]byte
	patience := unix.Timespec{Sec: 5}
	//nolint:staticcheck // Its wrapper in libc needs cgo.
	if _, _, errno := unix.Syscall(unix.SYS_GETHOSTUUID, uintptr(unsafe.Pointer(&id)), uintptr(unsafe.Pointer(&patience)), 0); errno != 0 {
		return ""
	}
	return fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:])
}

// hostName does not follow the system's, which a Mac takes from each network that it joins.
func hostName() string {
	name, _ := os.Hostname()
	settings, err := os.UserConfigDir()
	if err != nil {
		return name
	}
	return firstName(filepath.Join(settings, "reaper"), name)
}
