package ryuk

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"net/netip"
	"strconv"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/network"

	"github.com/reaper/reaper/sdk"
)

var (
	loopback  = netip.MustParseAddr("127.0.0.1")
	usualPort = network.MustParsePort("8080/tcp")
	// imageID is that of an image which no engine has.
	imageID = "sha256:" + hash("reaper's stand-in for Ryuk")
)

func hash(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

// standIn is what a client takes for its Ryuk container. It runs from the start.
type standIn struct {
	Name     string       `json:"name"`
	Image    string       `json:"image"`
	Labels   sdk.Labels   `json:"labels"`
	Port     network.Port `json:"port"`
	HostPort int          `json:"hostPort"`
	Created  time.Time    `json:"created"`
}

func newStandIn(name string, config container.Config) *standIn {
	c := &standIn{Name: name, Image: config.Image, Labels: maps.Clone(config.Labels), Port: usualPort, Created: time.Now().UTC()}
	c.Labels[labelRyuk] = "true" // The real one has it from its image.
	for port := range config.ExposedPorts {
		c.Port = port
	}
	return c
}

func (c *standIn) id() string { return hash(c.Name + c.Created.Format(time.RFC3339Nano)) }

// execID is that of every exec in it.
func (c *standIn) execID() string { return hash(c.id()) }

// removeContainer leaves the session as it is. The caller holds mu.
func (s *session) removeContainer() {
	if s.Container != nil {
		_ = s.listener.Close()
		s.Container = nil
	}
}

func (c *standIn) summary() container.Summary {
	return container.Summary{
		ID: c.id(), Names: []string{"/" + c.Name}, Image: c.Image, ImageID: imageID, Created: c.Created.Unix(), Labels: c.Labels,
		State: container.StateRunning, Status: "Up",
		Ports: []container.PortSummary{{IP: loopback, PrivatePort: c.Port.Num(), PublicPort: uint16(c.HostPort), Type: string(network.TCP)}},
	}
}

func (c *standIn) inspection() container.InspectResponse {
	created := c.Created.Format(time.RFC3339Nano)
	ports := network.PortMap{c.Port: {{HostIP: loopback, HostPort: strconv.Itoa(c.HostPort)}}}
	return container.InspectResponse{
		ID: c.id(), Name: "/" + c.Name, Created: created, Image: imageID, Platform: "linux", Mounts: []container.MountPoint{},
		State:      &container.State{Status: container.StateRunning, Running: true, StartedAt: created, FinishedAt: time.Time{}.Format(time.RFC3339)},
		Config:     &container.Config{Image: c.Image, Labels: c.Labels, ExposedPorts: network.PortSet{c.Port: {}}},
		HostConfig: &container.HostConfig{NetworkMode: network.NetworkBridge, PortBindings: ports, AutoRemove: true},
		NetworkSettings: &container.NetworkSettings{
			Ports: ports, Networks: map[string]*network.EndpointSettings{network.NetworkBridge: {Gateway: loopback, IPAddress: loopback}},
		},
	}
}
