package serve

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/internal/text"
)

// drainPatience is how long creates in flight get when the service stops.
const drainPatience = 10 * time.Second

// Standing is a socket on which to serve a backend's clients.
type Standing struct {
	Backend core.Target
	Socket  *Socket
	Runs    core.BeginOptions
}

// Socket is a listening Unix socket. It stays open while plugins come and go, so clients wait for the next.
type Socket struct {
	file *os.File
	// Path is its address.
	Path string
	// made means that nobody else will remove it.
	made bool
}

// Close stops listening.
func (s *Socket) Close() {
	if s.made {
		_ = os.Remove(s.Path)
	}
	_ = s.file.Close()
}

func (s *server) stand(ctx context.Context) error {
	socket := s.Standing.Socket
	for failing := false; ctx.Err() == nil; {
		capture, err := s.engine.Stand(ctx, s.Standing.Backend, socket.file, s.Standing.Runs)
		if isWrongCall(err) || errors.Is(err, errors.ErrUnsupported) || errors.Is(err, core.ErrNoPlugin) {
			return err
		}
		if err != nil {
			if !failing && ctx.Err() == nil {
				s.Logger.Error("cannot serve the socket, and will try again for each client", "error", text.Printable(err.Error()))
			}
			// A client that is refused at once goes on to its next choice.
			failing = true
			socket.turnAway()
			socket.awaitClient(ctx)
			continue
		}
		failing = false
		s.Logger.Info("standing in for Ryuk", "socket", socket.Path)
		select {
		case <-ctx.Done():
		case <-capture.Lost:
			s.Logger.Warn("the socket's plugin has died, and will be replaced for the next client")
		}
		stopping, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainPatience)
		_ = capture.Stop(stopping) // What may still land has a run.
		cancel()
		socket.awaitClient(ctx)
	}
	return nil
}
