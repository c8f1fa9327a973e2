// Package watchdog is the process that outlives an owner, reaps its runs, and exits.
//
// It is a part of package core, which is the one to import.
package watchdog

import (
	"encoding/json"
	"fmt"
	"os"
	"time"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/sdk"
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
	// Captures, if set, asks the watchdog of one run to capture for it.
	Captures *Captures `json:"captures,omitempty"`
}

// Captures are kept open for as long as a run lasts.
type Captures struct {
	Backends []string   `json:"backends"`
	Kinds    []sdk.Kind `json:"kinds,omitempty"`
}

// heirloomsVariable carries the heirloomPlaces, which on Windows are known only at the last moment.
const heirloomsVariable = "REAPER_WATCHDOG_FILES"

// heirloomPlaces holds the descriptors of the Heirlooms. Like a Config, it only ever gains fields.
type heirloomPlaces struct {
	Will    uintptr            `json:"will,omitempty"`
	Plugins map[string]uintptr `json:"plugins,omitempty"`
}

func (p heirloomPlaces) variable() string {
	encoded, _ := json.Marshal(p) // It has only strings and numbers.
	return heirloomsVariable + "=" + string(encoded)
}

// inherited returns what this process's starter has left it, which is nothing if that is the first release.
func inherited() Heirlooms {
	var places heirloomPlaces
	_, _ = json.Unmarshal([]byte(os.Getenv(heirloomsVariable)), &places), os.Unsetenv(heirloomsVariable)
	heirlooms := Heirlooms{Plugins: map[string]*os.File{}}
	if places.Will != 0 {
		heirlooms.Will = inherit(places.Will)
	}
	for backend, fd := range places.Plugins {
		heirlooms.Plugins[backend] = inherit(fd)
	}
	return heirlooms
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
	environPrefix = "reaper watchdog: environment: "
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

// Publish tells the starter the variables of the captures. It comes before Serve.
func Publish(env map[string]string) {
	encoded, _ := json.Marshal(env) // It has only strings.
	fmt.Printf("\n%s%s\n", environPrefix, encoded)
}

// Fail tells the starter why the watchdog cannot serve.
func Fail(err error) { fmt.Printf("\n%s%q\n", failurePrefix, err) }
