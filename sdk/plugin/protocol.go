// Package plugin carries the [sdk] contract between processes, with hashicorp/go-plugin over gRPC.
// A plugin's main calls [Serve]; a host calls [Launch]. backend.proto defines the wire format.
package plugin

import (
	"context"

	goplugin "github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"

	"github.com/reaper/reaper/sdk/plugin/internal/pb"
)

const (
	protocolVersion = 1
	serviceName     = "backend"
)

func handshake() goplugin.HandshakeConfig {
	return goplugin.HandshakeConfig{
		ProtocolVersion:  protocolVersion,
		MagicCookieKey:   "REAPER_PLUGIN",
		MagicCookieValue: "backend",
	}
}

// adapter joins the Backend service to go-plugin. A host leaves server nil.
type adapter struct {
	goplugin.NetRPCUnsupportedPlugin
	server pb.BackendServer
}

func (a *adapter) GRPCServer(_ *goplugin.GRPCBroker, s *grpc.Server) error {
	pb.RegisterBackendServer(s, a.server)
	return nil
}

func (*adapter) GRPCClient(_ context.Context, _ *goplugin.GRPCBroker, conn *grpc.ClientConn) (any, error) {
	return pb.NewBackendClient(conn), nil
}
