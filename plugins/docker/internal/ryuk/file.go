package ryuk

import (
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"

	"github.com/reaper/reaper/internal/durable"
	"github.com/reaper/reaper/internal/proc"
)

// The ledger has what is to go. The file only lets a live client go on where it was: at its port, and
// with its session known.

// save is called with mu held.
func (r *Ryuk) save() {
	if r.config.File == "" {
		return
	}
	if len(r.sessions) == 0 {
		_ = os.Remove(r.config.File)
		return
	}
	data, err := json.Marshal(slices.Collect(maps.Values(r.sessions)))
	if err == nil {
		err = durable.WriteFile(r.config.File, data, 0o600)
	}
	if err != nil {
		r.log.Warn("after a restart, running tests could add no Compose project", "error", err)
	}
}

func (r *Ryuk) restore() {
	if r.config.File == "" {
		return
	}
	var stored []session
	data, err := os.ReadFile(r.config.File)
	if err == nil {
		err = json.Unmarshal(data, &stored)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		r.log.Warn("cannot take up the sessions from before a restart; what they had will still be removed", "error", err)
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range stored {
		s.Clients = slices.DeleteFunc(s.Clients, func(process proc.Identity) bool { return process.Check() != nil })
		r.admit(&s)
		for _, process := range s.Clients {
			go r.awaitLeaving(&s, process)
		}
		if s.Container != nil && r.listen(&s) != nil { // Its port has been taken. Go will make another.
			s.Container = nil
		}
	}
}
