package project

import (
	"io/fs"

	"golang.org/x/sys/windows"
)

// isOurs also takes the files of a group that this user is in, since an administrator's are the group's.
func isOurs(path string, _ fs.FileInfo) bool {
	security, err := windows.GetNamedSecurityInfo(path, windows.SE_FILE_OBJECT, windows.OWNER_SECURITY_INFORMATION)
	if err != nil {
		return false
	}
	owner, _, err := security.Owner()
	if err != nil {
		return false
	}
	isMember, err := windows.Token(0).IsMember(owner)
	return err == nil && isMember
}
