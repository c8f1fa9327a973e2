package main

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"
)

// The demo plays the processes of the tree itself. Each ends unaided, should the demo be stopped.
const (
	agentRole   = "agent"
	leakerRole  = "test"
	escapeeRole = "escapee"
	lifetime    = 4 * patience
)

func playAgent(stay time.Duration) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.Command(self, escapeeRole)
	cmd.Env, cmd.Stdout, cmd.SysProcAttr = []string{}, os.Stdout, escape()
	if err := cmd.Start(); err != nil {
		return err
	}
	time.Sleep(stay)
	return nil
}

func playEscapee() {
	signal.Ignore(syscall.SIGTERM, syscall.SIGHUP, syscall.SIGINT)
	fmt.Println(os.Getpid())
	time.Sleep(lifetime)
}
