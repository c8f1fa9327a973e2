package hosted

import (
	"cmp"
	"encoding/base64"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/reaper/reaper/sdk"
)

// Box is a sandbox as the provider holds it.
type Box struct {
	// ID is the server's choice. Name is the id unless the provider has names and one is given.
	ID, Name string
	// Key is the account's. It is the server's Key by default.
	Key    string
	Labels sdk.Labels
	// State is Running by default, and Created is now.
	State   sdk.State
	Created time.Time
	// Deadline is when the box is deleted or, with AutoPause, paused. Zero is never.
	Deadline  time.Time
	AutoPause bool
	// Stuck makes the provider accept deletes, and do nothing. Busy makes it refuse them.
	Stuck, Busy bool

	serial   int
	deleting bool
	goneAt   time.Time
}

// Add puts a box in the account, as another client would.
func (s *Server) Add(box Box) Box {
	s.mu.Lock()
	defer s.mu.Unlock()
	return *s.add(box)
}

func (s *Server) add(box Box) *Box {
	s.newBox(&box)
	box.Name, box.Key, box.State = cmp.Or(box.Name, box.ID), cmp.Or(box.Key, s.Key), cmp.Or(box.State, sdk.Running)
	box.Labels, box.serial = maps.Clone(box.Labels), len(s.boxes)
	if box.Created.IsZero() {
		box.Created = s.now()
	}
	s.boxes = append(s.boxes, &box)
	s.byID[box.ID] = &box
	return &box
}

// Change edits a box behind the clients' backs.
func (s *Server) Change(id string, change func(*Box)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(s.byID[id])
}

// Boxes returns those that exist, in any account.
func (s *Server) Boxes() []Box {
	s.mu.Lock()
	defer s.mu.Unlock()
	var boxes []Box
	for _, box := range s.boxes {
		if s.exists(box) {
			boxes = append(boxes, *box)
		}
	}
	return boxes
}

// Get returns the box with this id or name, if it exists.
func (s *Server) Get(name string) (Box, bool) {
	for _, box := range s.Boxes() {
		if box.ID == name || box.Name == name {
			return box, true
		}
	}
	return Box{}, false
}

// Has reports whether the box with this id or name exists.
func (s *Server) Has(name string) bool {
	_, ok := s.Get(name)
	return ok
}

// exists also runs the box's timer.
func (s *Server) exists(box *Box) bool {
	now := s.now()
	if !s.quirks.HoldTimers && box.goneAt.IsZero() && !box.Deadline.IsZero() && !now.Before(box.Deadline) {
		if box.AutoPause {
			box.State, box.Deadline = sdk.Paused, time.Time{}
		} else {
			box.goneAt = box.Deadline
		}
	}
	return box.goneAt.IsZero() || now.Before(box.goneAt)
}

func (s *Server) lookUp(key, id string) *Box {
	if box := s.byID[id]; box != nil && box.Key == key && s.exists(box) {
		return box
	}
	return nil
}

func (s *Server) lookUpName(key, name string) *Box {
	for _, box := range s.boxes {
		if box.Name == name && box.Key == key && !box.deleting && s.exists(box) {
			return box
		}
	}
	return nil
}

func (s *Server) remove(box *Box, delay time.Duration) {
	if !box.Stuck {
		box.goneAt = s.now().Add(delay)
	}
}

// setLifetime clamps silently.
func (s *Server) setLifetime(box *Box, lifetime time.Duration) {
	box.Deadline = s.now().Add(lifetime)
	if most := box.Created.Add(s.quirks.MaxLifetime); s.quirks.MaxLifetime > 0 && box.Deadline.After(most) {
		box.Deadline = most
	}
}

type listing struct {
	key     string
	labels  sdk.Labels
	states  []sdk.State
	cursor  string
	limit   int
	reverse bool
}

// The cursor's base64 has +, / and =, which a client must escape.
const cursorPrefix = "\xfb\xff\xbf#"

// page returns ok false for a cursor that it did not issue.
func (s *Server) page(l listing) (boxes []*Box, next string, ok bool) {
	at, step := 0, 1
	if l.reverse {
		at, step = len(s.boxes)-1, -1
	}
	if l.cursor != "" && !s.quirks.NoCursor {
		decoded, _ := base64.StdEncoding.DecodeString(l.cursor)
		serial, ours := strings.CutPrefix(string(decoded), cursorPrefix)
		last, err := strconv.Atoi(serial)
		if !ours || err != nil {
			return nil, "", false
		}
		at = last + step
	}
	seen := s.now().Add(-s.quirks.ListLag)
	for looked := 0; at >= 0 && at < len(s.boxes); at += step {
		box := s.boxes[at]
		shown := s.exists(box) || seen.Before(box.goneAt)
		if !shown || box.Key != l.key || s.quirks.ListLag > 0 && box.Created.After(seen) {
			continue
		}
		if looked++; s.quirks.NoCursor && looked > l.limit {
			break
		}
		if len(l.states) > 0 && !slices.Contains(l.states, box.State) || !s.quirks.IgnoreFilter && !box.Labels.Contain(l.labels) {
			continue
		}
		if len(boxes) == l.limit {
			return boxes, base64.StdEncoding.EncodeToString([]byte(cursorPrefix + strconv.Itoa(boxes[l.limit-1].serial))), true
		}
		boxes = append(boxes, box)
	}
	return boxes, "", true
}

func limitOf(spelt string, fallback, most int) (int, bool) {
	limit, err := strconv.Atoi(cmp.Or(spelt, strconv.Itoa(fallback)))
	return limit, err == nil && limit >= 1 && limit <= most
}
