package contain

import (
	"os"
	"os/exec"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

var (
	openJobObject   = windows.NewLazySystemDLL("kernel32.dll").NewProc("OpenJobObjectW")
	ntResumeProcess = windows.NewLazySystemDLL("ntdll.dll").NewProc("NtResumeProcess")
)

// jobName is global, so that a sweep in another logon session finds the job.
func jobName(id string) *uint16 { return windows.StringToUTF16Ptr(`Global\reaper-tree-` + id) }

func createJob(id string) (windows.Handle, error) {
	job, err := windows.CreateJobObject(nil, jobName(id))
	if err != nil {
		return 0, err
	}
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	// Breaking away is how the watchdog of a nested run gets out.
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | windows.JOB_OBJECT_LIMIT_BREAKAWAY_OK
	if _, err := windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits))); err != nil {
		_ = windows.CloseHandle(job)
		return 0, err
	}
	return job, nil
}

func openJob(id string) (windows.Handle, error) {
	const query, terminate = 0x4, 0x8
	job, _, err := openJobObject.Call(query|terminate, 0, uintptr(unsafe.Pointer(jobName(id))))
	if job == 0 {
		return 0, err
	}
	return windows.Handle(job), nil
}

// admit puts a suspended child in the job and lets it run. A child that holds the job itself keeps
// it alive after the starter has gone.
func admit(job windows.Handle, pid int, holdsJob bool) error {
	const rights = windows.PROCESS_SET_QUOTA | windows.PROCESS_TERMINATE | windows.PROCESS_SUSPEND_RESUME | windows.PROCESS_DUP_HANDLE
	child, err := windows.OpenProcess(rights, false, uint32(pid))
	if err != nil {
		return err
	}
	defer func() { _ = windows.CloseHandle(child) }()
	if err := windows.AssignProcessToJobObject(job, child); err != nil {
		return err
	}
	if holdsJob {
		var theirs windows.Handle
		if err := windows.DuplicateHandle(windows.CurrentProcess(), job, child, &theirs, 0, false, windows.DUPLICATE_SAME_ACCESS); err != nil {
			return err
		}
	}
	if status, _, _ := ntResumeProcess.Call(uintptr(child)); status != 0 {
		return windows.NTStatus(status)
	}
	return nil
}

func activeProcesses(job windows.Handle) (uint32, error) {
	// JOBOBJECT_BASIC_ACCOUNTING_INFORMATION
	var accounts struct {
		_      [4]int64
		_      [2]uint32
		active uint32
		_      uint32
	}
	err := windows.QueryInformationJobObject(job, windows.JobObjectBasicAccountingInformation,
		uintptr(unsafe.Pointer(&accounts)), uint32(unsafe.Sizeof(accounts)), nil)
	return accounts.active, err
}

// mayBreakAway reports whether this process is in a job that lets its children leave. In one that
// does not, asking to leave would fail the start.
func mayBreakAway() bool {
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	err := windows.QueryInformationJobObject(0, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)), nil)
	if err == nil && limits.BasicLimitInformation.LimitFlags&windows.JOB_OBJECT_LIMIT_BREAKAWAY_OK != 0 {
		return true
	}
	self, err := os.Executable()
	if err != nil || os.Getenv(markerVariable) == "" {
		return false
	}
	// A tree's job allows it, but Wine does not say so. Try with a process that never runs.
	trial := exec.Command(self)
	trial.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_SUSPENDED | windows.CREATE_BREAKAWAY_FROM_JOB}
	if trial.Start() != nil {
		return false
	}
	_, _ = trial.Process.Kill(), trial.Wait()
	return true
}
