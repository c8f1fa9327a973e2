package ryuk

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/moby/moby/api/types/common"
	"github.com/moby/moby/api/types/container"

	"github.com/reaper/reaper/plugins/docker/internal/peer"
	"github.com/reaper/reaper/sdk"
)

// The calls of the engine's API by which a client starts its Ryuk, finds it and waits for it.

var (
	// A prefix or a mirror renames the image, and leaves its last word.
	ryukImage     = regexp.MustCompile(`(^|[/_-])ryuk(:[\w.-]+)?(@sha256:[0-9a-f]+)?$`)
	imageCall     = regexp.MustCompile(`^/images/(.+)/json$`)
	containerCall = regexp.MustCompile(`^/(containers|exec)/([^/]+)(?:/(\w+))?$`)
)

// greeting fits every client's pattern.
const greeting = "reaper Started!\n"

// isPersons is true of the docker CLI and Compose, which see the engine as it is.
func isPersons(req *http.Request) bool {
	return strings.HasPrefix(req.UserAgent(), "Docker-Client") || strings.Contains(req.UserAgent(), "compose")
}

// Answer reports whether it has answered a request, which was then about Ryuk. call is its path, less the
// API version.
func (r *Ryuk) Answer(w http.ResponseWriter, req *http.Request, call string, client peer.Process) bool {
	if isPersons(req) {
		return false
	}
	if match := containerCall.FindStringSubmatch(call); match != nil {
		s, c := r.find(match[2])
		if c != nil {
			r.answerFor(w, req, s, c, match[1]+" "+match[3])
		}
		return c != nil
	}
	if match := imageCall.FindStringSubmatch(call); match != nil && (match[1] == imageID || ryukImage.MatchString(match[1])) && r.serves(client) {
		reply(w, http.StatusOK, imageInspection{ID: imageID, RepoTags: []string{}, Created: time.Now().UTC(), Os: "linux", Architecture: runtime.GOARCH})
		return true
	}
	if pulled := req.URL.Query().Get("fromImage"); call == "/images/create" && ryukImage.MatchString(pulled) && r.serves(client) {
		reply(w, http.StatusOK, map[string]string{"status": "Status: Image is up to date for " + pulled})
		return true
	}
	return false
}

type imageInspection struct {
	ID               string `json:"Id"`
	RepoTags         []string
	Created          time.Time
	Os, Architecture string
	Config           struct{}
}

// find returns the container that a word stands for: its id or name, or the id of an exec in it.
func (r *Ryuk) find(word string) (*session, *standIn) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range r.sessions {
		if c := s.Container; c != nil && (word == c.Name || word == c.id() || word == c.execID()) {
			return s, c
		}
	}
	return nil, nil
}

func (r *Ryuk) answerFor(w http.ResponseWriter, req *http.Request, s *session, c *standIn, action string) {
	switch action {
	case "containers json":
		reply(w, http.StatusOK, c.inspection())
	case "containers start":
		w.WriteHeader(http.StatusNoContent)
	case "containers logs":
		const stdout = 1
		w.Header().Set("Content-Type", "application/vnd.docker.multiplexed-stream")
		_, _ = w.Write(append(binary.BigEndian.AppendUint32([]byte{stdout, 0, 0, 0}, uint32(len(greeting))), greeting...))
		if follow, _ := strconv.ParseBool(req.URL.Query().Get("follow")); follow && http.NewResponseController(w).Flush() == nil {
			<-req.Context().Done()
		}
	case "containers exec": // Go asks from within whether the port is open.
		reply(w, http.StatusCreated, container.ExecCreateResponse{ID: c.execID()})
	case "exec start":
		_, _ = io.Copy(io.Discard, req.Body)
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			_, _ = io.WriteString(conn, "HTTP/1.1 101 UPGRADED\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n\r\n")
			_ = conn.Close()
		}
	case "exec json":
		reply(w, http.StatusOK, container.ExecInspectResponse{ID: c.execID(), ContainerID: c.id(), ExitCode: new(0)})
	case "containers ", "containers stop", "containers kill":
		r.mu.Lock()
		s.removeContainer()
		r.save()
		r.mu.Unlock()
		w.WriteHeader(http.StatusNoContent)
	default:
		refuse(w, http.StatusNotImplemented, c.Name+" is reaper's stand-in for Ryuk, and no real container")
	}
}

// Create reports whether a container's create was that of a Ryuk, which it has then answered.
func (r *Ryuk) Create(w http.ResponseWriter, req *http.Request, body []byte, client peer.Process) bool {
	name := strings.TrimPrefix(req.URL.Query().Get("name"), "/")
	var config container.Config
	if !strings.HasPrefix(name, "reaper_") && !strings.HasPrefix(name, "testcontainers-ryuk-") || json.Unmarshal(body, &config) != nil {
		return false
	}
	id, filter := sessionAskedFor(name, config.Labels)
	if id == "" || isPersons(req) || !r.serves(client) {
		return false
	}
	c, status := newStandIn(name, config), http.StatusServiceUnavailable
	err := r.join(id, client, filter)
	if err == nil {
		status, err = r.start(id, c)
	}
	if err != nil {
		refuse(w, status, err.Error())
	} else {
		reply(w, status, container.CreateResponse{ID: c.id(), Warnings: []string{}})
	}
	return true
}

// sessionAskedFor is sessionOf for the create of a Ryuk. It returns no id for any other.
func sessionAskedFor(name string, labels sdk.Labels) (id string, filter sdk.Labels) {
	if id = labels[idOfJavaAndGo]; name == "reaper_"+id && labels[labelRyuk] == "true" {
		return id, sdk.Labels{idOfJavaAndGo: id, labelReap: "true"}
	}
	id, isRyuk := strings.CutPrefix(name, "testcontainers-ryuk-")
	switch {
	case !isRyuk || labels[labelLibrary] != "true" || id == noSession:
		return "", nil
	case labels[labelLanguage] == "java":
		return id, sdk.Labels{idOfJavaAndGo: id}
	case labels[idOfDotNet] != "":
		return id, sdk.Labels{idOfDotNet: id}
	}
	return id, sdk.Labels{idOfTheRest: id}
}

func (r *Ryuk) start(id string, c *standIn) (status int, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := r.session(id)
	if s.Container != nil { // Go knows the engine's words.
		return http.StatusConflict, fmt.Errorf("%s. The container name %q is already in use by container %q", "Conflict", "/"+c.Name, s.Container.id())
	}
	s.Container = c
	if err := r.listen(s); err != nil {
		s.Container = nil
		return http.StatusInternalServerError, err
	}
	r.save()
	return http.StatusCreated, nil
}

// Relister returns what adds the stand-ins to the engine's listing of containers, if the request is
// one by which a client looks for a running Ryuk. Otherwise it returns nil.
func (r *Ryuk) Relister(req *http.Request, call string, client peer.Process) func(*http.Response) error {
	if call != "/containers/json" || isPersons(req) {
		return nil
	}
	filters := req.URL.Query().Get("filters")
	isNodes := strings.HasPrefix(req.UserAgent(), "tc-node/") && filters == ""
	if !isNodes && !strings.Contains(filters, labelRyuk+"=true") || !r.serves(client) {
		return nil
	}
	return func(resp *http.Response) error {
		var items []json.RawMessage
		if resp.StatusCode != http.StatusOK {
			return nil
		}
		if err := json.NewDecoder(resp.Body).Decode(&items); err != nil {
			return err
		}
		_ = resp.Body.Close()
		// To join a real Ryuk is to share a session with processes that reaper cannot see.
		items = slices.DeleteFunc(items, func(item json.RawMessage) bool {
			var c struct{ Labels sdk.Labels }
			return isNodes && json.Unmarshal(item, &c) == nil && c.Labels[labelRyuk] == "true"
		})
		body, err := json.Marshal(append(items, r.summaries(func(s *session) bool {
			return isNodes && len(s.Clients) > 0 && s.Container.Labels[labelLanguage] == "node" || strings.Contains(filters, strconv.Quote(s.Container.Name))
		})...))
		resp.Body, resp.ContentLength, resp.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
		resp.Header.Set("Content-Length", strconv.Itoa(len(body)))
		return err
	}
}

func (r *Ryuk) summaries(wanted func(*session) bool) (items []json.RawMessage) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range r.sessions {
		if s.Container != nil && wanted(s) {
			item, _ := json.Marshal(s.Container.summary()) // It has nothing that cannot be encoded.
			items = append(items, item)
		}
	}
	return items
}

func reply[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}

func refuse(w http.ResponseWriter, status int, message string) {
	reply(w, status, common.ErrorResponse{Message: "reaper: " + message})
}
