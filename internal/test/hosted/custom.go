package hosted

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/sdk"
)

//go:embed custom.yaml
var customProfile []byte

type custom struct{ *Server }

// Custom starts an invented API that shares no habit with the other two, and writes its profile
// to Target. It has no lifetimes, and a deleted box stays readable as STOPPED.
func Custom(t testing.TB) *Server {
	s := custom{&Server{Target: filepath.Join(rig.TempDir(t), "boxes.yaml"), URLVariable: "BOXES_URL", KeyVariable: "BOXES_TOKEN"}}
	rig.Check(t, os.WriteFile(s.Target, customProfile, 0o600))
	s.newBox = func(box *Box) { box.ID = fmt.Sprint(9_007_199_254_740_993 + len(s.boxes)) } // Too large for a float64.
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v1/apps/main/boxes", s.create)
	mux.HandleFunc("GET /v1/apps/main/boxes", s.list)
	mux.HandleFunc("GET /v1/apps/main/boxes/{id}", s.get)
	mux.HandleFunc("POST /v1/apps/main/terminate", s.terminate)
	s.api = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if key := bearer(r); key != s.Key && key != s.OtherKey {
			answer(w, http.StatusUnauthorized, object{"error": "bad token"})
			return
		}
		mux.ServeHTTP(w, r)
	})
	return start(t, s.Server, "")
}

func (s custom) item(box *Box) object {
	status := "ACTIVE"
	if !s.exists(box) {
		status = "STOPPED"
	}
	return object{
		"uid": json.Number(box.ID), "name": box.Name, "status": status,
		"created_ms": box.Created.UnixMilli(), "config": object{"metadata": box.Labels},
	}
}

func (s custom) create(w http.ResponseWriter, r *http.Request) {
	var body struct {
		Name   string
		Config struct{ Metadata sdk.Labels }
	}
	if json.NewDecoder(r.Body).Decode(&body) != nil || s.lookUpName(bearer(r), body.Name) != nil {
		answer(w, http.StatusUnprocessableEntity, object{"error": "invalid box"})
		return
	}
	answer(w, http.StatusOK, object{"box": s.item(s.add(Box{Key: bearer(r), Name: body.Name, Labels: body.Config.Metadata}))})
}

func (s custom) list(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	l := listing{key: bearer(r), cursor: query.Get("after"), labels: sdk.Labels{}}
	l.limit, _ = limitOf(query.Get("per_page"), 20, 50)
	for name := range query {
		if key, ok := strings.CutPrefix(name, "metadata."); ok {
			l.labels[key] = query.Get(name)
		}
	}
	boxes, next, _ := s.page(l)
	var items []object
	for _, box := range boxes {
		items = append(items, s.item(box))
	}
	if next != "" {
		w.Header().Set("Link", fmt.Sprintf(`<%s>; rel="first", <%[1]s?after=%s>; rel="next"`, s.URL+r.URL.Path, url.QueryEscape(next)))
	}
	answer(w, http.StatusOK, object{"data": object{"boxes": items}})
}

func (s custom) get(w http.ResponseWriter, r *http.Request) {
	if box := s.byID[r.PathValue("id")]; box != nil && box.Key == bearer(r) {
		answer(w, http.StatusOK, object{"box": s.item(box)})
		return
	}
	http.NotFound(w, r)
}

func (s custom) terminate(w http.ResponseWriter, r *http.Request) {
	var body struct{ UIDs []string }
	if json.NewDecoder(r.Body).Decode(&body) != nil || len(body.UIDs) != 1 || r.URL.Query().Get("force") != "true" {
		answer(w, http.StatusBadRequest, object{"error": "want one uid, and force"})
		return
	}
	box := s.lookUp(bearer(r), body.UIDs[0])
	if box == nil || box.Busy {
		answer(w, http.StatusConflict, object{"error": "the box cannot be stopped in its state"})
		return
	}
	s.remove(box, s.quirks.DeleteDelay)
	answer(w, http.StatusAccepted, object{"ok": true})
}
