package hosted

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"math"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/reaper/reaper/sdk"
)

var e2bID = regexp.MustCompile(`^([a-z0-9]+)(-[^-]*)?$`) // What follows one hyphen is dropped.

type e2b struct{ *Server }

// E2B starts a double of E2B's control plane.
func E2B(t testing.TB) *Server {
	s := e2b{&Server{Target: "e2b", URLVariable: "E2B_API_URL", KeyVariable: "E2B_API_KEY"}}
	s.newBox = func(box *Box) { box.ID, box.Name = "i"+strings.ToLower(rand.Text()[:20]), "" }
	mux := http.NewServeMux()
	mux.HandleFunc("POST /sandboxes", s.create(15))
	mux.HandleFunc("POST /v2/sandboxes", s.create(300))
	mux.HandleFunc("GET /v2/sandboxes", s.list)
	mux.HandleFunc("GET /sandboxes/{id}", s.withBox(s.get))
	mux.HandleFunc("DELETE /sandboxes/{id}", s.withBox(s.kill))
	mux.HandleFunc("POST /sandboxes/{id}/timeout", s.withBox(s.setTimeout))
	mux.HandleFunc("POST /sandboxes/{id}/pause", s.withBox(s.pause))
	mux.HandleFunc("POST /sandboxes/{id}/fork", s.withBox(s.fork))
	mux.HandleFunc("POST /v2/sandboxes/{id}/connect", s.withBox(s.connect))
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		s.fail(w, http.StatusNotFound, "no matching operation was found")
	})
	s.api = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if key := s.key(r); key != s.Key && key != s.OtherKey {
			s.fail(w, http.StatusUnauthorized, "invalid API key "+key)
			return
		}
		mux.ServeHTTP(w, r)
	})
	return start(t, s.Server, "")
}

func (e2b) key(r *http.Request) string { return r.Header.Get("X-API-Key") }

func (e2b) fail(w http.ResponseWriter, status int, message string) {
	answer(w, status, object{"code": status, "message": message})
}

func (s e2b) withBox(handle func(http.ResponseWriter, *http.Request, *Box)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		id := e2bID.FindStringSubmatch(r.PathValue("id"))
		if id == nil {
			s.fail(w, http.StatusBadRequest, "Invalid sandbox ID")
		} else if box := s.lookUp(s.key(r), id[1]); box == nil {
			s.fail(w, http.StatusNotFound, "sandbox doesn't exist or you don't have access to it")
		} else {
			handle(w, r, box)
		}
	}
}

func (s e2b) create(defaultTimeout int) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		// Like the real server, this reads keys in any letter case.
		body := struct {
			TemplateID string
			Timeout    int
			AutoPause  bool
			AutoResume struct{ Enabled bool }
			Metadata   sdk.Labels
		}{Timeout: defaultTimeout}
		err := json.NewDecoder(r.Body).Decode(&body)
		lifetime := time.Duration(body.Timeout) * time.Second
		switch {
		case err != nil || body.TemplateID == "" || body.AutoResume.Enabled && !body.AutoPause:
			s.fail(w, http.StatusBadRequest, "Error when parsing request")
		case lifetime <= 0 || lifetime > cmp.Or(s.quirks.MaxLifetime, 24*time.Hour):
			s.fail(w, http.StatusBadRequest, "Timeout is out of range")
		default:
			box := s.add(Box{Key: s.key(r), Labels: body.Metadata, AutoPause: body.AutoPause})
			if !s.quirks.IgnoreLifetime {
				s.setLifetime(box, lifetime)
			}
			answer(w, http.StatusCreated, s.brief(box))
		}
	}
}

func (e2b) brief(box *Box) object {
	return object{"sandboxID": box.ID, "templateID": "base", "clientID": "0a1b2c3d", "envdVersion": "0.5.0", "envdAccessToken": "envd-secret"}
}

func (s e2b) item(box *Box) object {
	item := s.brief(box)
	delete(item, "envdAccessToken")
	item["cpuCount"], item["memoryMB"], item["diskSizeMB"] = 2, 512, 1024
	item["state"], item["startedAt"] = box.State, box.Created
	switch {
	case box.State == sdk.Paused:
		item["endAt"] = box.Created // When it was paused, which is no deadline.
	case !box.Deadline.IsZero():
		item["endAt"] = box.Deadline
	}
	if len(box.Labels) > 0 {
		item["metadata"] = box.Labels
	}
	return item
}

func (s e2b) list(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	l := listing{key: s.key(r), cursor: query.Get("nextToken"), reverse: query.Get("order") != "asc"}
	for state := range strings.FieldsFuncSeq(query.Get("state"), func(r rune) bool { return r == ',' }) {
		l.states = append(l.states, sdk.State(state))
	}
	most, goodLimit, goodFilter := 100, false, true
	if s.quirks.NoCursor {
		most = math.MaxInt32
	}
	l.limit, goodLimit = limitOf(query.Get("limit"), 100, most)
	if query.Has("metadata") {
		l.labels, goodFilter = unpack(query.Get("metadata"))
	}
	boxes, next, goodCursor := s.page(l)
	if !goodLimit || !goodFilter || !goodCursor {
		s.fail(w, http.StatusBadRequest, "Error parsing the query")
		return
	}
	items := []object{}
	for _, box := range boxes {
		items = append(items, s.item(box))
	}
	if next != "" {
		w.Header().Set("X-Next-Token", next)
	}
	answer(w, http.StatusOK, items)
}

// unpack decodes the whole value, and then each key and value again.
func unpack(packed string) (sdk.Labels, bool) {
	packed, _ = url.QueryUnescape(packed)
	labels := sdk.Labels{}
	for pair := range strings.SplitSeq(packed, "&") {
		parts := strings.Split(pair, "=")
		if len(parts) != 2 {
			return nil, false
		}
		key, badKey := url.QueryUnescape(parts[0])
		value, badValue := url.QueryUnescape(parts[1])
		if badKey != nil || badValue != nil {
			return nil, false
		}
		labels[key] = value
	}
	return labels, true
}

func (s e2b) get(w http.ResponseWriter, _ *http.Request, box *Box) {
	item, onTimeout := s.item(box), "kill"
	if box.AutoPause {
		onTimeout = "pause"
	}
	item["lifecycle"], item["envdAccessToken"] = object{"onTimeout": onTimeout, "autoResume": false}, "envd-secret"
	answer(w, http.StatusOK, item)
}

func (s e2b) kill(w http.ResponseWriter, _ *http.Request, box *Box) {
	if box.Busy {
		w.Header().Set("Retry-After", "1")
		s.fail(w, http.StatusServiceUnavailable, "another operation holds the sandbox")
		return
	}
	s.remove(box, 0)
	w.WriteHeader(http.StatusNoContent)
}

func (s e2b) setTimeout(w http.ResponseWriter, r *http.Request, box *Box) {
	var body struct{ Timeout int }
	switch most := s.quirks.MaxLifetime; {
	case box.State == sdk.Paused:
		s.fail(w, http.StatusNotFound, "sandbox not found")
	case json.NewDecoder(r.Body).Decode(&body) != nil, most > 0 && s.now().Sub(box.Created) > most:
		s.fail(w, http.StatusBadRequest, "cannot set the timeout")
	default:
		if !s.quirks.IgnoreLifetime {
			s.setLifetime(box, time.Duration(body.Timeout)*time.Second)
		}
		w.WriteHeader(http.StatusNoContent)
	}
}

func (e2b) pause(w http.ResponseWriter, _ *http.Request, box *Box) {
	box.State, box.Deadline = sdk.Paused, time.Time{}
	w.WriteHeader(http.StatusNoContent)
}

func (s e2b) connect(w http.ResponseWriter, r *http.Request, box *Box) {
	body := struct{ Timeout int }{300}
	_ = json.NewDecoder(r.Body).Decode(&body)
	if box.State == sdk.Paused {
		box.State, box.Created = sdk.Running, s.now()
	}
	s.setLifetime(box, max(time.Duration(body.Timeout)*time.Second, box.Deadline.Sub(s.now())))
	answer(w, http.StatusOK, s.brief(box))
}

func (s e2b) fork(w http.ResponseWriter, _ *http.Request, parent *Box) {
	child := s.add(Box{Key: parent.Key, Labels: parent.Labels, Deadline: s.now().Add(15 * time.Second)})
	answer(w, http.StatusCreated, []object{{"sandbox": s.brief(child)}})
}
