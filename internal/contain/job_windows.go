package contain

import (
	"errors"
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
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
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

// accounts is JOBOBJECT_BASIC_AND_IO_ACCOUNTING_INFORMATION. Comparing two skips the blank fields.
type accounts struct {
	User, Kernel int64
	_            [2]int64
	_            [2]uint32
	active       uint32
	_            uint32
	IO           windows.IO_COUNTERS
}

func accountsOf(job windows.Handle) (a accounts, err error) {
	err = windows.QueryInformationJobObject(job, windows.JobObjectBasicAndIoAccountingInformation,
		uintptr(unsafe.Pointer(&a)), uint32(unsafe.Sizeof(a)), nil)
	if errors.Is(err, windows.ERROR_INVALID_FUNCTION) { // Wine has only the first part.
		err = windows.QueryInformationJobObject(job, windows.JobObjectBasicAccountingInformation,
			uintptr(unsafe.Pointer(&a)), uint32(unsafe.Offsetof(a.IO)), nil)
	}
	return a, err
}
