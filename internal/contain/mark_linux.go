package contain

import (
	"bytes"
	"os"
	"os/exec"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
)

// No process can leave its subreaper, so a detached one carries a mark that removers respect. The
// mark is a huge soft RLIMIT_LOCKS, a limit that Linux has not enforced since 2.4. Unlike the
// environment, it is passed on through `env -i`, and can be read in the middle of an exec.
//
// Its bits are a fixed prefix, a depth, and the session in which it was set. A process's depth is
// the number of detachments among its ancestors.
const (
	markPrefix  = 0x5eaf
	prefixShift = 48
	sessionBits = 22 // PID_MAX_LIMIT is 1<<22.
)

// marking is locked while this process wears a mark that is meant for a child.
var marking sync.RWMutex

// depth reads the mark of a process. The last detachment does not count in the session that made
// it: the starter wears the mark for a moment, and so does whatever else it starts just then.
func depth(limit uint64, session int) uint64 {
	if limit>>prefixShift != markPrefix {
		return 0
	}
	detachments := limit % (1 << prefixShift) >> sessionBits
	if detachments > 0 && limit%(1<<sessionBits) == uint64(session) {
		detachments--
	}
	return detachments
}

func ownLimit() (limit unix.Rlimit, session int) {
	_ = unix.Getrlimit(unix.RLIMIT_LOCKS, &limit)
	session, _ = unix.Getsid(0)
	return limit, session
}

func ownDepth() uint64 {
	limit, session := ownLimit()
	return depth(limit.Cur, session)
}

func startMarked(cmd *exec.Cmd) error {
	marking.Lock()
	defer marking.Unlock()
	limit, session := ownLimit()
	mark := markPrefix<<prefixShift | (depth(limit.Cur, session)+1)<<sessionBits | uint64(session)
	if unix.Setrlimit(unix.RLIMIT_LOCKS, &unix.Rlimit{Cur: mark, Max: limit.Max}) == nil {
		defer func() { _ = unix.Setrlimit(unix.RLIMIT_LOCKS, &limit) }()
	}
	return cmd.Start()
}

// markSpared keeps outer trees off a spared process, and off all that it will start. One that is in
// an inner tree is that tree's to mark.
func markSpared(p process, r *record) {
	if innermost := innermostTree(p.pid); asMacOS() || innermost != "" && innermost != r.ID {
		return
	}
	var limit unix.Rlimit
	if unix.Prlimit(p.pid, unix.RLIMIT_LOCKS, nil, &limit) == nil && p.runs() {
		// Two deeper, since one would not count in the session that the mark names.
		limit.Cur = markPrefix<<prefixShift | (r.Depth+2)<<sessionBits
		_ = unix.Prlimit(p.pid, unix.RLIMIT_LOCKS, &limit, nil) // Outer trees also go by its name.
	}
}

// isDetached reports whether p was detached from within the tree, not before it began.
func isDetached(p process, r *record) bool {
	if asMacOS() {
		return isDetachedLoose(p, r)
	}
	limits, _ := os.ReadFile(procPath(p.pid, "limits"))
	_, rest, _ := bytes.Cut(limits, []byte("Max file locks"))
	soft, _, _ := bytes.Cut(bytes.TrimSpace(rest), []byte(" "))
	limit, _ := strconv.ParseUint(string(soft), 10, 64)
	session, err := unix.Getsid(p.pid) // It may have left the starter's since it was listed.
	return err == nil && depth(limit, session) > r.Depth
}
