package contain

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// cgroupSwitch, set to "off", makes new trees do without cgroups.
const cgroupSwitch = "REAPER_CGROUPS"

// ownCgroup returns this process's cgroup, or "" if it has none that it can see.
func ownCgroup() cgroup {
	membership, _ := os.ReadFile("/proc/self/cgroup")
	mounts, _ := os.ReadFile("/proc/self/mountinfo")
	return locateCgroup(string(membership), string(mounts))
}

func locateCgroup(membership, mounts string) cgroup {
	_, own, _ := strings.Cut("\n"+membership, "\n0::")
	own, _, _ = strings.Cut(own, "\n")
	// A cgroup outside this cgroup namespace is shown with "..".
	if !filepath.IsAbs(own) || filepath.Clean(own) != own {
		return ""
	}
	// A later mount may hide an earlier one.
	for _, line := range slices.Backward(strings.Split(mounts, "\n")) {
		mount, _, isCgroup := strings.Cut(line, " - cgroup2 ")
		fields := strings.Fields(mount)
		if !isCgroup || len(fields) < 5 || !filepath.IsAbs(fields[4]) {
			continue
		}
		if below, err := filepath.Rel(fields[3], own); err == nil && filepath.IsLocal(below) {
			return cgroup(filepath.Join(fields[4], below))
		}
	}
	return ""
}

// cgroupForTrees returns the cgroup below which this process can put trees, or why there is none.
func cgroupForTrees() (cgroup, error) {
	if strings.EqualFold(os.Getenv(cgroupSwitch), "off") {
		return "", errors.New(cgroupSwitch + " is off")
	}
	own := ownCgroup()
	if !own.exists() {
		return "", errors.New("no cgroup v2 is mounted")
	}
	return own, own.checkUsable()
}

func (c cgroup) checkUsable() error {
	for _, path := range []string{string(c), c.file("cgroup.procs")} {
		if unix.Access(path, unix.W_OK) != nil {
			return fmt.Errorf("this user may not write %s", path)
		}
	}
	// Where clone3 exists and is allowed, it finds fault with these arguments.
	if _, _, errno := unix.RawSyscall(unix.SYS_CLONE3, 0, 0, 0); errno != unix.EINVAL {
		return errors.New("clone3 is not available")
	}
	var system unix.Utsname
	var major, minor int
	_ = unix.Uname(&system)
	_, _ = fmt.Sscanf(unix.ByteSliceToString(system.Release[:]), "%d.%d", &major, &minor)
	if major < 5 || major == 5 && minor < 14 {
		return errors.New("cgroup.kill needs Linux 5.14")
	}
	return nil
}
