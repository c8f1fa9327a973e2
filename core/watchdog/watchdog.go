// Package watchdog is the process that outlives an owner, reaps its runs, and exits.
//
// It is a part of package core. Only core, and the types that core aliases, are the stable API:
// anything else here may change in any release.
package watchdog

import (
	"encoding/json"
	"fmt"
	"os"
	"time"

	"github.com/reaper/reaper/core/ledger"
)

// configVariable carries the Config. A ledger's URL may hold a password, which argv would show.
const configVariable = "REAPER_WATCHDOG"

// Config is what a watchdog is told. An installed reaper may be of another release than the
// program that starts it, so fields are only ever added.
type Config struct {
	// Token selects the runs of the owner at the other end of standard input.
	Token string `json:"token,omitempty"`
	// Run is set in place of Token for one run that outlives its starter.
	Run ledger.RunID `json:"run,omitempty"`
	// InitCall says which of the program's calls of core.Init serves, counting from 0.
	InitCall int `json:"initCall,omitempty"`
	// Sweep asks for one sweep at the start.
	Sweep       bool          `json:"sweep,omitempty"`
	CacheDir    string        `json:"cacheDir"`
	PluginDirs  []string      `json:"pluginDirs"`
	Ledger      string        `json:"ledger,omitempty"`
	CallTimeout time.Duration `json:"callTimeoutNs"`
}

// order is a line from an owner to its watchdog.
type order string

const (
	wake       order = "wake"
	sweepOrder order = "sweep"
	quit       order = "quit"
)

// A watchdog's first words, on standard output.
const (
	readyLine     = "reaper watchdog: ready"
	failurePrefix = "reaper watchdog: failed: "
)

// Summoned returns the configuration if this process was started as a watchdog, and otherwise nil.
func Summoned() (*Config, error) {
	encoded := os.Getenv(configVariable)
	if encoded == "" {
		return nil, nil
	}
	if err := os.Unsetenv(configVariable); err != nil {
		return nil, err
	}
	config := &Config{}
	if err := json.Unmarshal([]byte(encoded), config); err != nil {
		return nil, fmt.Errorf("%s is for reaper's own use; unset it", configVariable)
	}
	return config, nil
}

// Fail tells the starter why the watchdog cannot serve.
func Fail(err error) { fmt.Printf("\n%s%q\n", failurePrefix, err) }
