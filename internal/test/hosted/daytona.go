package hosted

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/reaper/reaper/sdk"
)

type daytona struct{ *Server }

// Daytona starts a double of Daytona's API.
func Daytona(t testing.TB) *Server {
	s := daytona{&Server{Target: "daytona", URLVariable: "DAYTONA_API_URL", KeyVariable: "DAYTONA_API_KEY"}}
	s.quirks.DeleteDelay = 20 * time.Millisecond
	s.newBox = func(box *Box) {
		var id [16]byte
		_, _ = rand.Read(id[:])
		box.ID = fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:])
	}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /api/sandbox", s.create)
	mux.HandleFunc("GET /api/sandbox", s.list)
	mux.HandleFunc("GET /api/sandbox/{id}", s.withBox(func(*http.Request, *Box) int { return http.StatusOK }))
	mux.HandleFunc("DELETE /api/sandbox/{id}", s.withBox(s.destroy))
	mux.HandleFunc("POST /api/sandbox/{id}/ttl/{minutes}", s.withBox(s.setTTL))
	mux.HandleFunc("POST /api/sandbox/{id}/stop", s.withBox(s.stop))
	mux.HandleFunc("PUT /api/sandbox/{id}/labels", s.withBox(s.replaceLabels))
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) { s.fail(w, r, http.StatusNotFound) })
	s.api = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch key := bearer(r); {
		case !strings.HasPrefix(r.URL.Path, "/api/"):
			w.Header().Set("Content-Type", "text/html")
			_, _ = io.WriteString(w, "<!doctype html><title>Dashboard</title>")
		case key != s.Key && key != s.OtherKey:
			s.fail(w, r, http.StatusUnauthorized)
		default:
			mux.ServeHTTP(w, r)
		}
	})
	return start(t, s.Server, "/api")
}

func bearer(r *http.Request) string {
	return strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
}

func (s daytona) fail(w http.ResponseWriter, r *http.Request, status int) {
	message := http.StatusText(status)
	if status == http.StatusConflict && r.Method == http.MethodDelete {
		message = "Sandbox state change in progress"
	}
	answer(w, status, object{"statusCode": status, "error": http.StatusText(status), "message": message, "path": r.URL.Path, "timestamp": s.now()})
}

func (s daytona) withBox(handle func(*http.Request, *Box) (status int)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		box, status := s.lookUp(bearer(r), r.PathValue("id")), http.StatusNotFound
		if box == nil {
			box = s.lookUpName(bearer(r), r.PathValue("id"))
		}
		if box != nil {
			status = handle(r, box)
		}
		if status != http.StatusOK {
			s.fail(w, r, status)
			return
		}
		answer(w, status, s.whole(box))
	}
}

func (s daytona) item(box *Box) object {
	state := strings.Replace(string(box.State), string(sdk.Running), "started", 1)
	item := object{
		"id": box.ID, "name": box.Name, "organizationId": "org-1", "target": "us", "user": "daytona",
		"public": false, "networkBlockAll": false, "cpu": 1, "gpu": 0, "memory": 1, "disk": 3,
		"labels": box.Labels, "state": state, "desiredState": state, "createdAt": box.Created,
		"autoStopInterval": 15, "autoDeleteInterval": -1, "toolboxProxyUrl": s.listener.URL + "/toolbox",
	}
	if box.Labels == nil {
		item["labels"] = object{}
	}
	if !box.Deadline.IsZero() {
		item["autoDestroyAt"] = box.Deadline
	}
	if box.deleting {
		item["name"], item["desiredState"] = fmt.Sprintf("DESTROYED_%s_%d", box.Name, box.Created.UnixMilli()), "destroyed"
	}
	return item
}

func (s daytona) whole(box *Box) object {
	item := s.item(box)
	item["env"] = object{"PASSWORD": "env-secret"}
	return item
}

func (s daytona) create(w http.ResponseWriter, r *http.Request) {
	var body struct {
		Name       string
		Labels     sdk.Labels
		TTLMinutes int
	}
	switch {
	case json.NewDecoder(r.Body).Decode(&body) != nil:
		s.fail(w, r, http.StatusBadRequest)
	case body.Name != "" && s.lookUpName(bearer(r), body.Name) != nil:
		s.fail(w, r, http.StatusConflict)
	default:
		box := s.add(Box{Key: bearer(r), Name: body.Name, Labels: body.Labels})
		if body.TTLMinutes > 0 && !s.quirks.IgnoreLifetime {
			s.setLifetime(box, time.Duration(body.TTLMinutes)*time.Minute)
		}
		answer(w, http.StatusOK, s.whole(box))
	}
}

func (s daytona) list(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	l := listing{key: bearer(r), cursor: query.Get("cursor"), reverse: query.Get("order") != "asc"}
	for _, state := range query["states"] {
		l.states = append(l.states, sdk.State(strings.Replace(state, "started", string(sdk.Running), 1)))
	}
	var goodLimit bool
	l.limit, goodLimit = limitOf(query.Get("limit"), 100, 200)
	goodFilter := !query.Has("labels") || json.Unmarshal([]byte(query.Get("labels")), &l.labels) == nil
	boxes, next, goodCursor := s.page(l)
	if !goodLimit || !goodFilter || !goodCursor {
		s.fail(w, r, http.StatusBadRequest)
		return
	}
	items := []object{}
	for _, box := range boxes {
		items = append(items, s.item(box))
	}
	reply := object{"items": items, "nextCursor": nil}
	if next != "" {
		reply["nextCursor"] = next
	}
	answer(w, http.StatusOK, reply)
}

func (s daytona) destroy(_ *http.Request, box *Box) int {
	if box.Busy || box.deleting {
		return http.StatusConflict
	}
	box.deleting = true
	s.remove(box, s.quirks.DeleteDelay)
	return http.StatusOK
}

func (s daytona) setTTL(r *http.Request, box *Box) int {
	switch minutes, err := strconv.Atoi(r.PathValue("minutes")); {
	case s.quirks.IgnoreLifetime:
		return http.StatusNotFound // The server has no such route.
	case err != nil || minutes < 0:
		return http.StatusBadRequest
	case minutes == 0:
		box.Deadline = time.Time{}
	default:
		s.setLifetime(box, time.Duration(minutes)*time.Minute)
	}
	return http.StatusOK
}

func (daytona) stop(_ *http.Request, box *Box) int {
	box.State = sdk.Stopped
	return http.StatusOK
}

func (daytona) replaceLabels(r *http.Request, box *Box) int {
	var body struct{ Labels sdk.Labels }
	if json.NewDecoder(r.Body).Decode(&body) != nil {
		return http.StatusBadRequest
	}
	box.Labels = body.Labels
	return http.StatusOK
}
