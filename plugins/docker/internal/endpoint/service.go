package endpoint

import (
	"os"

	"github.com/reaper/reaper/internal/durable"
	"github.com/reaper/reaper/internal/trust"
)

// A standing socket has a file beside it that names the engine behind it. So a run goes to that engine,
// and is reaped there, whether or not the service is up.
const engineFileExt = ".engine"

// NoteService records that a socket stands in front of an engine.
func NoteService(socket string, engine Endpoint) error {
	return durable.WriteFile(socket+engineFileExt, []byte(engine.String()), 0o600)
}

// BehindService returns the engine behind an endpoint, if that is a standing socket of reaper's.
func BehindService(e Endpoint) (engine Endpoint, isService bool) {
	if e.Scheme != Unix || trust.Path(e.Path+engineFileExt) != nil {
		return engine, false
	}
	address, _ := os.ReadFile(e.Path + engineFileExt)
	engine, err := Parse(string(address))
	return engine, err == nil
}

// IsService is BehindService for an address.
func IsService(address string) bool {
	e, err := Parse(address)
	_, isService := BehindService(e)
	return err == nil && isService
}
