//go:build unix

package main

import "syscall"

const escapeeTricks = "has left its session, cleared its environment and ignores TERM"

func escape() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }
