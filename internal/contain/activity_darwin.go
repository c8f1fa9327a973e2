package contain

import (
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// These are from sys/proc_info.h.
const (
	callPIDInfo, flavorTask = 2, 4
	callFDInfo, flavorPipe  = 3, 6
	flavorVnode             = 1
)

// taskInfo is struct proc_taskinfo.
type taskInfo struct {
	_            [2]uint64
	user, system uint64
	_            [2]uint64
	_            [10]int32
	running      int32
	_            int32
}

// pipeInfo is struct pipe_fdinfo. Each end of a pipe has a handle, and the reading end's names it.
type pipeInfo struct {
	_            [24 + 88]byte
	size         int64
	_            [40]byte
	handle, peer pipeID
	_            [2]int32
}

// vnodeInfo is struct vnode_fdinfo.
type vnodeInfo struct {
	_      [2]uint32
	offset int64
	_      [8 + 152]byte
}

func fileOffset(pid, descriptor int) int64 {
	return procInfo[vnodeInfo](callFDInfo, pid, flavorVnode, uintptr(descriptor)).offset
}

func procInfo[T taskInfo | pipeInfo | vnodeInfo](call, pid, flavor int, argument uintptr) (info T) {
	//nolint:staticcheck // Its wrapper in libproc needs cgo.
	_, _, _ = unix.Syscall6(unix.SYS_PROC_INFO, uintptr(call), uintptr(pid), uintptr(flavor), argument,
		uintptr(unsafe.Pointer(&info)), unsafe.Sizeof(info))
	return info
}

// observe sees only nameless pipes, and only on the three standard streams.
func observe(pid int) activity {
	task, input := procInfo[taskInfo](callPIDInfo, pid, flavorTask, 0), procInfo[pipeInfo](callFDInfo, pid, flavorPipe, 0)
	a := activity{input: input.handle, unread: int(input.size), runnable: task.running > 0}
	// On Apple silicon the unit is longer than a nanosecond, so this is the least that it has used.
	a.cpu = time.Duration(task.user + task.system).Truncate(time.Millisecond)
	if info, err := unix.SysctlKinfoProc("kern.proc.pid", pid); err == nil {
		const hasExeced = 0x4000 // P_EXEC in sys/proc.h
		a.subshell = info.Proc.P_flag&hasExeced == 0
	}
	for _, fd := range []uintptr{1, 2} {
		if output := procInfo[pipeInfo](callFDInfo, pid, flavorPipe, fd); output.peer != 0 {
			a.outputs = append(a.outputs, outputPipe{id: output.peer, standard: true})
		}
	}
	return a
}

// pipeAt identifies what this process has open, as observe would in another.
func pipeAt(fd uintptr) pipeID {
	return procInfo[pipeInfo](callFDInfo, os.Getpid(), flavorPipe, fd).handle
}
