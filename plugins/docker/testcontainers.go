package docker

import (
	"cmp"
	"net"
	"os"
	"slices"
	"strings"

	"github.com/reaper/reaper/internal/tcprops"
	"github.com/reaper/reaper/plugins/docker/internal/endpoint"
)

// testcontainers holds the settings by which its clients find an engine.
type testcontainers struct{ host, variable, dockerHost string }

func readTestcontainers() testcontainers {
	settings := tcprops.Read()
	return testcontainers{host: settings[tcprops.HostKey], variable: os.Getenv("DOCKER_HOST"), dockerHost: settings[tcprops.DockerKey]}
}

// escapes is true if clients go neither to a capture nor to reaper's service.
func (t testcontainers) escapes() bool { return t.host != "" && !endpoint.IsService(t.host) }

// choices returns the address that each client tries first, or "" for the default socket.
func (t testcontainers) choices() map[string]string {
	byNode, byDotNet := cmp.Or(t.host, t.variable, t.dockerHost), cmp.Or(t.host, t.variable, t.dockerHost)
	if strings.HasPrefix(t.host, "unix:") {
		byNode, byDotNet = t.variable, cmp.Or(t.variable, t.dockerHost)
	}
	return map[string]string{
		"Java": cmp.Or(t.host, t.variable, t.dockerHost), "Go": cmp.Or(t.host, t.variable), "Python": cmp.Or(t.host, t.variable),
		"Node": byNode, ".NET": byDotNet,
	}
}

func (t testcontainers) notes() (notes []string) {
	if t.escapes() {
		notes = append(notes, "tc.host is set in "+tcprops.Path()+", so Testcontainers escapes capture; remove that line")
	}
	named := []string{t.host, t.variable, t.dockerHost}
	i := slices.IndexFunc(named, endpoint.IsService)
	if i < 0 {
		return append(notes, "Testcontainers uses its own Ryuk outside `reaper run`; `reaper service install` replaces that")
	}
	var finders, missers []string
	for _, client := range []string{"Java", "Go", "Node", "Python", ".NET"} {
		if endpoint.IsService(t.choices()[client]) {
			finders = append(finders, client)
		} else {
			missers = append(missers, client)
		}
	}
	if len(finders) > 0 {
		notes = append(notes, "Testcontainers for "+strings.Join(finders, ", ")+" will find reaper's service at "+named[i])
	}
	if len(missers) > 0 {
		notes = append(notes, "Testcontainers for "+strings.Join(missers, ", ")+" will not find reaper's service, and will use the real Ryuk; set DOCKER_HOST="+named[i]+" there")
	}
	if at, _ := endpoint.Parse(named[i]); !answers(at.Path) {
		notes = append(notes, "reaper's service does not answer; see `reaper service status`")
	}
	return notes
}

func answers(socket string) bool {
	conn, err := net.Dial("unix", socket)
	return err == nil && conn.Close() == nil
}
