package plugin

import (
	"context"
	"io"
	"math"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"
	goplugin "github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"

	"github.com/reaper/reaper/sdk"
)

// cleanupTimeout bounds a plugin's life after its host has gone.
const cleanupTimeout = 500 * time.Millisecond

// Serve runs a plugin, and is all that its main function needs. It ends the process when the host
// closes it or dies. What the backend logs through hclog.FromContext reaches the host's log.
func Serve(open sdk.Opener) {
	logger := hclog.New(&hclog.LoggerOptions{Level: hclog.Debug, Output: os.Stderr, JSONFormat: true})
	hclog.SetDefault(logger)
	// Once the host is dead, a log line would otherwise kill the plugin in mid-cleanup.
	// A TERM to a whole cgroup reaches the host too, which needs the plugin to wind down.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE, syscall.SIGTERM)

	backend := newServer(open)
	started := make(chan *grpc.Server, 1)
	served := make(chan struct{})
	go func() {
		defer close(served)
		goplugin.Serve(&goplugin.ServeConfig{
			HandshakeConfig: handshake(),
			Plugins:         goplugin.PluginSet{serviceName: &adapter{server: backend}},
			Logger:          logger,
			GRPCServer: func(options []grpc.ServerOption) *grpc.Server {
				s := grpc.NewServer(append(options, grpc.MaxRecvMsgSize(math.MaxInt32), grpc.WaitForHandlers(true))...)
				// What the backend starts must not take itself for a plugin.
				_ = os.Unsetenv(handshake().MagicCookieKey)
				started <- s
				return s
			},
		})
	}()
	var rpc *grpc.Server
	select {
	case rpc = <-started:
	case <-served:
		os.Exit(1) // go-plugin has logged why it could not listen.
	}
	hostGone := make(chan struct{})
	go func() {
		defer close(hostGone)
		// Only the host holds the other end of standard input.
		_, _ = io.Copy(io.Discard, os.Stdin)
	}()
	select {
	case <-hostGone:
	case <-served:
	}
	cleanUp(rpc, backend, served)
	os.Exit(0)
}

func cleanUp(rpc *grpc.Server, backend *server, served <-chan struct{}) {
	// A host that died before it connected has left the socket's folder behind.
	defer func() { _ = os.Remove(os.Getenv(goplugin.EnvUnixSocketDir)) }()
	ctx, cancel := context.WithTimeout(context.Background(), cleanupTimeout)
	defer cancel()
	go func() {
		defer cancel()
		backend.abandonCaptures()
		rpc.Stop() // Cancels the calls in progress, and waits for them.
		<-served   // The socket is gone.
		backend.close()
	}()
	<-ctx.Done()
}
