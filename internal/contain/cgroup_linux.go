package contain

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/reaper/reaper/sdk"
)

// cgroup is the folder of a cgroup v2.
type cgroup string

func (c cgroup) file(name string) string { return filepath.Join(string(c), name) }

func (c cgroup) write(name, value string) error {
	file, err := os.OpenFile(c.file(name), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteString(value)
	return errors.Join(err, file.Close())
}

// vanished reports an error from a cgroup that has been removed.
func vanished(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENODEV) }

func (c cgroup) exists() bool {
	var stat unix.Statfs_t
	return c != "" && unix.Statfs(string(c), &stat) == nil && stat.Type == unix.CGROUP2_SUPER_MAGIC
}

func (c cgroup) populated() (bool, error) {
	events, err := os.ReadFile(c.file("cgroup.events"))
	if vanished(err) {
		return false, nil
	}
	return !bytes.Contains(events, []byte("populated 0")), err
}

// withNested returns c and the cgroups below it, parents first.
func (c cgroup) withNested() []cgroup {
	all := []cgroup{c}
	entries, _ := os.ReadDir(string(c))
	for _, entry := range entries {
		if entry.IsDir() {
			all = append(all, cgroup(c.file(entry.Name())).withNested()...)
		}
	}
	return all
}

// pids lists a process of another PID namespace as 0.
func (c cgroup) pids() []int {
	list, _ := os.ReadFile(c.file("cgroup.procs"))
	var pids []int
	for field := range strings.FieldsSeq(string(list)) {
		if pid, err := strconv.Atoi(field); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}

// outside returns the nearest cgroup above every tree that holds c, or c if none does.
func (c cgroup) outside() cgroup {
	above, _, _ := strings.Cut(string(c), "/"+cgroupPrefix)
	return cgroup(above)
}

// cgroupTree finds a tree's processes by asking the kernel.
type cgroupTree struct {
	cgroup
	record *record
}

func (c cgroupTree) members() ([]process, bool, error) {
	if populated, err := c.populated(); err != nil || !populated {
		return nil, err == nil, err
	}
	var found []process
	for _, nested := range c.withNested() {
		for _, pid := range nested.pids() {
			p, err := lookUp(pid)
			switch {
			case err != nil || !c.holds(pid):
			case pid == os.Getpid() || isDetached(p, c.record):
				// Its starter had no right to put it outside, or it is this remover.
				_ = c.letGo(p)
			default:
				found = append(found, p)
			}
		}
	}
	return found, false, nil
}

// holds is asked after a process is identified, in case its pid was reused since it was listed.
func (c cgroupTree) holds(pid int) bool {
	membership, _ := os.ReadFile(procPath(pid, "cgroup"))
	return bytes.Contains(membership, []byte("/"+cgroupPrefix+c.record.ID))
}

// letGo moves a process out of the outer trees too.
func (c cgroupTree) letGo(p process) error {
	if err := c.outside().write("cgroup.procs", strconv.Itoa(p.pid)); err != nil && p.runs() {
		return err
	}
	return nil
}

func (c cgroupTree) kill([]process) error {
	unseen := func(nested cgroup) bool { return slices.Contains(nested.pids(), 0) }
	if len(c.record.Spare)+len(c.record.InnerSpare) > 0 && slices.ContainsFunc(c.withNested(), unseen) {
		return errOutOfSight // They may be the ones to spare.
	}
	if err := c.write("cgroup.kill", "1"); !vanished(err) {
		return err
	}
	return nil
}

func (c cgroupTree) dismantle() error {
	if unix.Rmdir(string(c.cgroup)) == nil {
		return nil
	}
	for _, nested := range slices.Backward(c.withNested()) {
		if err := unix.Rmdir(string(nested)); err != nil && !vanished(err) {
			return sdk.Retry(&fs.PathError{Op: "remove", Path: string(nested), Err: err}, 0)
		}
	}
	return nil
}
