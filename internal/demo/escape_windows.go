package main

import "syscall"

const escapeeTricks = "has left its process group and cleared its environment"

func escape() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP}
}
