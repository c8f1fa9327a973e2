// Package ryuk plays the container that Testcontainers starts to clean up after itself. It removes
// nothing: it tells a capture's host what each session wants removed, and which processes are in it.
package ryuk

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/reaper/reaper/internal/proc"
	"github.com/reaper/reaper/plugins/docker/internal/peer"
	"github.com/reaper/reaper/sdk"
)

const (
	// afterlife is how long a session that has no process can still be joined, as under Ryuk.
	afterlife = 10 * time.Second
	// HostOverride names the host at which a client dials published ports.
	HostOverride = "TESTCONTAINERS_HOST_OVERRIDE"
)

// Config says where a Ryuk works.
type Config struct {
	Host sdk.CaptureHost
	// Disabled means that clients are told to do without Ryuk, so that their labels are all there is to go by.
	Disabled bool
	// Reachable means that clients dial published ports on this machine.
	Reachable bool
	// File, if it is set, lets the sessions outlast the process.
	File string
}

// Ryuk holds the sessions of one endpoint.
type Ryuk struct {
	config Config
	alive  context.Context
	log    hclog.Logger

	mu       sync.Mutex
	sessions map[string]*session
}

// session is what is stored of one, and what goes with the process.
type session struct {
	ID        string          `json:"id"`
	Filters   []sdk.Labels    `json:"filters"`
	Clients   []proc.Identity `json:"clients"`
	Container *standIn        `json:"container,omitempty"`

	listener    net.Listener
	connections int
	expiry      *time.Timer
}

// New returns a Ryuk that serves until ctx is done.
func New(ctx context.Context, config Config) *Ryuk {
	r := &Ryuk{config: config, alive: ctx, log: hclog.FromContext(ctx), sessions: map[string]*session{}}
	r.restore()
	return r
}

// InContainer reports whether Testcontainers takes this machine for a container, and so dials a gateway.
func InContainer() bool {
	_, err := os.Stat("/.dockerenv")
	return err == nil
}

// serves reports whether a client would find the stand-in's port. Any other needs the real Ryuk.
func (r *Ryuk) serves(client peer.Process) bool {
	if r.config.Host == nil || !r.config.Reachable || !client.SharesLoopback() {
		return false
	}
	return slices.Contains([]string{"", "localhost", "127.0.0.1"}, proc.ProfileOf(client.PID).Getenv(HostOverride))
}

// WillCreate sees to it that what a client is about to make goes with its session, if it has one.
func (r *Ryuk) WillCreate(client peer.Process, labels sdk.Labels) error {
	id, filter := sessionOf(labels, r.config.Disabled)
	if project := labels[composeProject]; id == "" && project != "" {
		filter = sdk.Labels{composeProject: project}
		if id = r.sessionWith(filter); id == "" && r.config.Disabled && nodeProject.MatchString(project) {
			id = project
		}
	}
	// A client that has not asked for Ryuk has turned it off. Only Go creates first, and says that it will ask.
	if id == "" || r.config.Host == nil || !r.config.Disabled && !r.has(id) && (filter[labelReap] == "" || !r.serves(client)) {
		return nil
	}
	return r.join(id, client, filter)
}

func (r *Ryuk) has(id string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.sessions[id] != nil
}

// sessionWith returns the id of a session that has a filter and a live process, if any has.
func (r *Ryuk) sessionWith(filter sdk.Labels) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	for id, s := range r.sessions {
		if len(s.Clients) > 0 && slices.ContainsFunc(s.Filters, filter.Contain) {
			return id
		}
	}
	return ""
}

// join adds a process and a filter to a session. It returns once the host has them.
func (r *Ryuk) join(id string, client peer.Process, filter sdk.Labels) error {
	joining := membersOf(client, filter)
	r.mu.Lock()
	s := r.session(id)
	isNew := len(filter) > 0 && !slices.ContainsFunc(s.Filters, filter.Contain)
	if isNew {
		s.Filters = append(s.Filters, filter)
	}
	isChanged := isNew
	for _, process := range joining {
		if !slices.Contains(s.Clients, process) {
			s.Clients, isChanged = append(s.Clients, process), true
			go r.awaitLeaving(s, process)
		}
	}
	if isChanged {
		r.save()
	}
	if isNew { // A filter is all its processes', so that what it selects goes with the last.
		joining = s.Clients
	}
	event := s.event(joining)
	r.mu.Unlock()
	return r.config.Host.Tell(r.alive, event)
}

// membersOf returns a client, and the `go` that has started it: the packages of one `go test` follow each
// other in one session. Any other parent, such as an IDE, may live for days.
func membersOf(client peer.Process, filter sdk.Labels) (members []proc.Identity) {
	pids := []int{client.PID}
	if filter[labelReap] != "" {
		parent := proc.ProfileOf(client.PID).Parent
		if args := proc.ProfileOf(parent).Args; len(args) > 0 && filepath.Base(args[0]) == "go" {
			pids = []int{parent, client.PID}
		}
	}
	for _, pid := range pids {
		if process, err := proc.Identify(pid); err == nil {
			members = append(members, process)
		}
	}
	return members
}

func (s *session) event(clients []proc.Identity) sdk.CaptureEvent {
	event := sdk.CaptureEvent{Step: sdk.WillOwn, Session: runName(s.ID), Clients: pidsOf(clients)}
	for _, filter := range s.Filters {
		for _, kind := range []sdk.Kind{sdk.Sandbox, sdk.Network, sdk.Volume, sdk.Image} {
			event.Resources = append(event.Resources, sdk.Resource{Ref: sdk.Ref{Kind: kind}, Labels: filter})
		}
	}
	return event
}

func pidsOf(processes []proc.Identity) (pids []int) {
	for _, process := range processes {
		pids = append(pids, process.PID)
	}
	return pids
}

// session returns the one with an id, which it makes if need be. The caller holds mu.
func (r *Ryuk) session(id string) *session {
	if r.sessions[id] == nil {
		r.admit(&session{ID: id})
	}
	return r.sessions[id]
}

func (r *Ryuk) admit(s *session) {
	r.sessions[s.ID] = s
	s.expiry = time.AfterFunc(afterlife, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if len(s.Clients) == 0 && s.connections == 0 && r.sessions[s.ID] == s && r.alive.Err() == nil {
			s.removeContainer()
			delete(r.sessions, s.ID)
			r.save()
		}
	})
}

func (r *Ryuk) awaitLeaving(s *session, process proc.Identity) {
	if process.AwaitGone(r.alive) != nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	s.Clients = slices.DeleteFunc(s.Clients, func(other proc.Identity) bool { return other == process })
	s.expiry.Reset(afterlife)
}
