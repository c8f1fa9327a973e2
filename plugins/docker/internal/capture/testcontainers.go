package capture

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/reaper/reaper/plugins/docker/internal/endpoint"
	"github.com/reaper/reaper/plugins/docker/internal/peer"
	"github.com/reaper/reaper/plugins/docker/internal/ryuk"
	"github.com/reaper/reaper/sdk"
)

const (
	ryukDisabled = "TESTCONTAINERS_RYUK_DISABLED"
	// Testcontainers hashes the path that it mounts into what decides reuse. See [proxy.chooseSocket].
	mountedSocket = "TESTCONTAINERS_DOCKER_SOCKET_OVERRIDE"
)

// disablesRyuk is false where Testcontainers does not come here, or its user has asked for Ryuk.
func (p *proxy) disablesRyuk() bool {
	return !p.isStanding() && p.engine.Testcontainers && !strings.EqualFold(os.Getenv(ryukDisabled), "false")
}

func (p *proxy) testcontainersEnv() map[string]string {
	env := map[string]string{}
	// Given a socket, it would look for published ports on this machine.
	if host := p.engine.Endpoint.Hostname(); host != "" && os.Getenv(ryuk.HostOverride) == "" {
		env[ryuk.HostOverride] = host
	}
	if p.disablesRyuk() {
		env[ryukDisabled] = "true"
	}
	if p.engine.Testcontainers && p.address.Scheme == endpoint.Unix && os.Getenv(mountedSocket) == "" {
		env[mountedSocket] = p.realSocket()
	}
	return env
}

func (p *proxy) ryukConfig() ryuk.Config {
	config := ryuk.Config{Host: p.request.Host, Disabled: p.disablesRyuk(), Reachable: !ryuk.InContainer() || p.engine.SameMachine}
	if p.isStanding() && p.engine.CacheDir != "" {
		config.File = filepath.Join(p.engine.CacheDir, "reaper", "testcontainers", fmt.Sprintf("%.8x.json", sha256.Sum256([]byte(p.address.Path))))
	}
	return config
}

// clientKey marks the process at the other end of a request's connection.
type clientKey struct{}

func withClient(ctx context.Context, conn net.Conn) context.Context {
	client, _ := peer.OfUnix(conn) // One that is unknown gets no stand-in.
	return context.WithValue(ctx, clientKey{}, client)
}

func clientOf(r *http.Request) peer.Process {
	client, _ := r.Context().Value(clientKey{}).(peer.Process)
	return client
}

// joinSession is for the labels of a create. Malformed ones are for the stamper or the engine to refuse.
func (p *proxy) joinSession(r *http.Request, labels sdk.Labels) error {
	if err := p.ryuk.WillCreate(clientOf(r), labels); err != nil {
		return holdError{err}
	}
	return nil
}

func buildLabels(r *http.Request) (labels sdk.Labels) {
	_ = json.Unmarshal([]byte(r.URL.Query().Get("labels")), &labels)
	return labels
}
