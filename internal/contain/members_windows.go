package contain

import (
	"errors"
	"path/filepath"
	"unsafe"

	"golang.org/x/sys/windows"

	"github.com/reaper/reaper/internal/text"
)

func livingMembers(r *record) ([]namedProcess, error) {
	job, err := openJob(r.ID)
	if errors.Is(err, windows.ERROR_FILE_NOT_FOUND) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer func() { _ = windows.CloseHandle(job) }()
	return membersOf(job)
}

func membersOf(job windows.Handle) (all []namedProcess, err error) {
	// It is JOBOBJECT_BASIC_PROCESS_ID_LIST.
	var list struct {
		_, listed uint32
		pids      [4096]uintptr
	}
	err = windows.QueryInformationJobObject(job, windows.JobObjectBasicProcessIdList, uintptr(unsafe.Pointer(&list)), uint32(unsafe.Sizeof(list)), nil)
	if err != nil && !errors.Is(err, windows.ERROR_MORE_DATA) {
		return nil, err
	}
	for _, pid := range list.pids[:list.listed] {
		all = append(all, namedProcess{PID: int(pid), Name: text.Printable(programName(uint32(pid)))})
	}
	return all, nil
}

func programName(pid uint32) string {
	process, err := windows.OpenProcess(windows.PROCESS_QUERY_LIMITED_INFORMATION, false, pid)
	if err != nil {
		return "unknown"
	}
	defer func() { _ = windows.CloseHandle(process) }()
	path := make([]uint16, windows.MAX_LONG_PATH)
	size := uint32(len(path))
	if windows.QueryFullProcessImageName(process, 0, &path[0], &size) != nil {
		return "unknown"
	}
	return filepath.Base(windows.UTF16ToString(path[:size]))
}
