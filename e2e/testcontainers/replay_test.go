//go:build linux

package testcontainers

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"

	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/network"
)

// Doubles of the clients that do not run here. Each makes the calls that its sources make, in their order, and
// checks what they check. They take steps as the real suites do.

const (
	replayVariable = "REPLAYED_CLIENT"
	// portVariable names the port of a Ryuk that runs already.
	portVariable = "REPLAYED_RYUK_PORT"
	noSession    = "00000000-0000-0000-0000-000000000000"
)

func replayed(language string) program {
	return func(user) []string {
		self, _ := os.Executable()
		return []string{"env", replayVariable + "=" + language, self}
	}
}

type replayer struct {
	language, id, ryukID string
	// always is on all that it makes, and cleaned on what is to be cleaned up.
	always, cleaned map[string]string
	port            string
	conn            net.Conn
	answers         *bufio.Reader
}

func replay(language string, steps []string) {
	r := &replayer{language: language, id: os.Getenv("TESTCONTAINERS_SESSION_ID"), port: os.Getenv(portVariable)}
	r.always = map[string]string{"org.testcontainers": "true", "org.testcontainers.lang": language, "org.testcontainers.version": "1"}
	switch language {
	case "java":
		r.cleaned = map[string]string{"org.testcontainers.sessionId": r.id}
	case "python":
		r.cleaned = map[string]string{"org.testcontainers.session-id": r.id}
	case "dotnet":
		r.always["org.testcontainers.session-id"], r.always["org.testcontainers.resource-reaper-session"] = r.id, noSession
		r.cleaned = map[string]string{"org.testcontainers.resource-reaper-session": r.id}
	}
	if r.port == "" {
		r.startRyuk()
	}
	r.connect()
	for _, step := range steps {
		r.take(step)
	}
	fmt.Println("port", r.port)
	fmt.Println("ready")
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		r.take(lines.Text())
		fmt.Println("did", lines.Text())
	}
	if language == "python" && r.ryukID != "" {
		r.call(http.MethodDelete, "/containers/"+r.ryukID+"?v=True&force=True", "", http.StatusNoContent)
	}
}

func (r *replayer) startRyuk() {
	image := map[string]string{
		"java": "mirror.example/testcontainers/ryuk:0.14.0", "python": "testcontainers/ryuk:0.8.1",
		"dotnet": "testcontainers/ryuk:0.14.0@sha256:" + strings.Repeat("7", 64),
	}[r.language]
	if r.language == "java" {
		r.call(http.MethodGet, "/images/json", "", http.StatusOK)
	}
	r.call(http.MethodGet, "/images/"+image+"/json", "", http.StatusOK)
	create := container.CreateRequest{
		Config: &container.Config{Image: image, Labels: r.always, ExposedPorts: network.PortSet{network.MustParsePort("8080/tcp"): {}}},
		HostConfig: &container.HostConfig{
			AutoRemove: true, Privileged: true, Binds: []string{strings.TrimPrefix(os.Getenv("DOCKER_HOST"), "unix://") + ":/var/run/docker.sock"},
		},
	}
	r.ryukID = decode[container.CreateResponse](r.call(http.MethodPost, "/containers/create?name=testcontainers-ryuk-"+r.id, encode(create), http.StatusCreated)).ID
	if r.language != "java" {
		r.inspectRyuk()
	}
	r.call(http.MethodPost, "/containers/"+r.ryukID+"/start", "", http.StatusNoContent)
	found := r.inspectRyuk()
	r.port = found.NetworkSettings.Ports[network.MustParsePort("8080/tcp")][0].HostPort
	if r.language == "java" { // It looks for emulation.
		r.call(http.MethodGet, "/images/"+found.Image+"/json", "", http.StatusOK)
	}
	var output bytes.Buffer
	_, err := stdcopy.StdCopy(&output, &output, bytes.NewReader(r.call(http.MethodGet, "/containers/"+r.ryukID+"/logs?stdout=1&stderr=1&since=0", "", http.StatusOK)))
	if err != nil || !found.State.Running || !regexp.MustCompile(`.* Started!`).Match(output.Bytes()) {
		log.Fatalf("Ryuk has not started: %q, %+v, %v", &output, found.State, err)
	}
}

func (r *replayer) inspectRyuk() container.InspectResponse {
	return decode[container.InspectResponse](r.call(http.MethodGet, "/containers/"+r.ryukID+"/json", "", http.StatusOK))
}

func (r *replayer) connect() {
	conn, err := net.Dial("tcp", "localhost:"+r.port)
	if err != nil {
		log.Fatal(err)
	}
	r.conn, r.answers = conn, bufio.NewReader(conn)
	switch r.language {
	case "java":
		query := url.Values{}
		for key, value := range r.labels(true) {
			query.Add("label", key+"="+value)
		}
		r.send(query.Encode() + "\n")
	case "python":
		r.send("label=org.testcontainers.session-id=" + r.id + "\r\n")
	case "dotnet":
		r.send("label=org.testcontainers.resource-reaper-session=" + r.id + "\n")
	}
}

func (r *replayer) send(line string) {
	fmt.Fprint(r.conn, line)
	if answer, err := r.answers.ReadString('\n'); answer != "ACK\n" {
		log.Fatalf("%.80q got %q: %v", line, answer, err)
	}
}

func (r *replayer) labels(cleaned bool) map[string]string {
	labels := maps.Clone(r.always)
	if cleaned {
		maps.Copy(labels, r.cleaned)
	}
	return labels
}

func (r *replayer) take(step string) {
	verb, word, _ := strings.Cut(step, ":")
	name := os.Getenv("NAME") + "-" + word
	switch verb {
	case "container", "opted-out":
		create := container.Config{Image: os.Getenv("IMAGE"), Labels: r.labels(verb == "container")}
		r.call(http.MethodPost, "/containers/create?name="+name, encode(create), http.StatusCreated)
	case "network":
		r.call(http.MethodPost, "/networks/create", encode(network.CreateRequest{Name: name, Internal: true, Labels: r.labels(true)}), http.StatusCreated)
	case "volume":
		r.call(http.MethodPost, "/volumes/create", fmt.Sprintf(`{"Name":%q,"Labels":%s}`, name, encode(r.labels(true))), http.StatusCreated)
	case "project":
		r.send(url.Values{"label": {"com.docker.compose.project=" + name}}.Encode() + "\n")
	case "send":
		r.send(word + "\n")
	case "hang-up":
		_ = r.conn.Close()
	case "reconnect":
		r.connect()
	default:
		log.Fatalf("no step %q", step)
	}
}

func (r *replayer) call(method, path, body string, want int) []byte {
	dial := func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("unix", strings.TrimPrefix(os.Getenv("DOCKER_HOST"), "unix://"))
	}
	req, _ := http.NewRequest(method, "http://docker/v1.41"+path, strings.NewReader(body))
	req.Header = http.Header{"User-Agent": {"tc-" + r.language + "/1"}, "X-Tc-Sid": {r.id}, "Content-Type": {"application/json"}}
	resp, err := (&http.Transport{DialContext: dial, DisableKeepAlives: true}).RoundTrip(req)
	if err != nil {
		log.Fatal(err)
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	// The engine fails a listing if another test deletes an image meanwhile. The test's wait bounds this.
	if path == "/images/json" && resp.StatusCode == http.StatusNotFound {
		return r.call(method, path, body, want)
	}
	if err != nil || resp.StatusCode != want {
		log.Fatalf("%s %s: %s %s %v", method, path, resp.Status, answer, err)
	}
	return answer
}

func encode[T any](value T) string {
	data, err := json.Marshal(value)
	if err != nil {
		log.Fatal(err)
	}
	return string(data)
}

func decode[T any](data []byte) (value T) {
	if err := json.Unmarshal(data, &value); err != nil {
		log.Fatal(err)
	}
	return value
}
