package plugin

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	goplugin "github.com/hashicorp/go-plugin"
	gorunner "github.com/hashicorp/go-plugin/runner"
	"google.golang.org/grpc"

	"github.com/reaper/reaper/internal/scratch"
	"github.com/reaper/reaper/internal/trust"
	"github.com/reaper/reaper/sdk"
	"github.com/reaper/reaper/sdk/plugin/internal/pb"
)

const (
	startTimeout = 4 * time.Second
	exitTimeout  = time.Second
	drainTimeout = 200 * time.Millisecond
)

// session is one plugin process, and the connection to it.
type session struct {
	runner *runner
	client *goplugin.Client
	rpc    pb.BackendClient
}

func startSession(ctx context.Context, config Config) (*session, error) {
	if err := trust.Program(config.Path); err != nil {
		return nil, err
	}
	sockets, err := scratch.New()
	if err != nil {
		return nil, err
	}
	// The one connection outlives its socket's name. With no name, nobody else can connect, and
	// no crash can leave a socket behind.
	defer sockets.Remove()

	s := &session{runner: &runner{cmd: exec.Command(config.Path, config.Args...), socketDir: sockets.Path}}
	launched := make(chan struct{})
	s.client = goplugin.NewClient(&goplugin.ClientConfig{
		HandshakeConfig:  handshake(),
		Plugins:          goplugin.PluginSet{serviceName: &adapter{}},
		AllowedProtocols: []goplugin.Protocol{goplugin.ProtocolGRPC},
		Logger:           config.Logger,
		StartTimeout:     2 * startTimeout, // Ours comes first, and covers the connection too.
		SkipHostEnv:      true,
		AutoMTLS:         runtime.GOOS == "windows", // There the plugin listens on a port.
		UnixSocketConfig: &goplugin.UnixSocketConfig{TempDir: sockets.Path},
		GRPCDialOptions:  []grpc.DialOption{grpc.WithIdleTimeout(0)},
		SyncStderr:       config.Logger.StandardWriter(&hclog.StandardLoggerOptions{ForceLevel: hclog.Debug}),
		RunnerFunc: func(_ hclog.Logger, spec *exec.Cmd, socketDir string) (gorunner.Runner, error) {
			_ = os.Remove(socketDir) // One folder is enough, and the plugin can remove that one.
			s.runner.cmd.Env = append(append(environment(config), spec.Env...), goplugin.EnvUnixSocketDir+"="+sockets.Path)
			return announcingRunner{s.runner, launched}, nil
		},
	})

	connected := make(chan error, 1)
	go func() { connected <- s.connect() }()
	select {
	case err = <-connected:
		if err == nil {
			return s, nil
		}
		s.stop(0)
		return nil, s.explainStart(err)
	case <-ctx.Done():
		err = ctx.Err()
	case <-time.After(startTimeout):
		err = sdk.Retry(fmt.Errorf("it did not answer the handshake within %s", startTimeout), startTimeout)
	}
	select {
	case <-launched:
	case <-connected:
	}
	s.stop(0)
	return nil, err
}

// announcingRunner tells when it has become safe to stop the runner from another goroutine.
type announcingRunner struct {
	*runner
	launched chan struct{}
}

func (a announcingRunner) Start(ctx context.Context) error {
	defer close(a.launched)
	return a.runner.Start(ctx)
}

// environment drops the handshake that a host which is itself a plugin was given.
func environment(config Config) []string {
	env := slices.Clone(config.Env)
	if env == nil {
		env = os.Environ()
	}
	return slices.DeleteFunc(env, func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return name == "PLUGIN_CLIENT_CERT" || name == "PLUGIN_MULTIPLEX_GRPC" || name == goplugin.EnvUnixSocketGroup
	})
}

func (s *session) connect() error {
	protocol, err := s.client.Client()
	if err != nil {
		return err
	}
	service, err := protocol.Dispense(serviceName)
	if err != nil {
		return err
	}
	s.rpc = service.(pb.BackendClient)
	return nil
}

func (s *session) stop(patience time.Duration) (killed bool) {
	killed = s.runner.stop(patience)
	// The process is gone, so this only frees the connection. It can take seconds to notice.
	go s.client.Kill()
	return killed
}

// explainStart turns go-plugin's account of a failed start into its cause.
func (s *session) explainStart(err error) error {
	message, _, _ := strings.Cut(err.Error(), "\n")
	junk, unrecognised := strings.CutPrefix(message, "Unrecognized remote plugin message: ")
	switch {
	case s.runner.exited == nil:
		return fmt.Errorf("it cannot be executed: %w", err)
	case strings.Contains(strings.ToLower(message), "api version"):
		return fmt.Errorf("it speaks another protocol version than %d (%s); install a matching build", protocolVersion, message)
	case strings.HasPrefix(message, "error parsing core protocol version"):
		return errors.New("it is no reaper plugin: its first line is not the handshake")
	case unrecognised && !strings.Contains(err.Error(), "Failed to read any lines"):
		return fmt.Errorf("it is no reaper plugin: it printed %.80q instead of the handshake", junk)
	case unrecognised || strings.Contains(message, "exited before"):
		return s.explainExit("it exited before the handshake")
	}
	return errors.New(message)
}

func (s *session) explainExit(what string) error {
	if s.runner.hasExited() && s.runner.exitErr != nil {
		what += " (" + s.runner.exitErr.Error() + ")"
	}
	if words := s.runner.lastWords.String(); words != "" {
		what += fmt.Sprintf("; its last output was %q", words)
	}
	return errors.New(what)
}
