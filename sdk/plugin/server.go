package plugin

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/reaper/reaper/sdk"
	"github.com/reaper/reaper/sdk/plugin/internal/pb"
)

const execChunkSize = 256 << 10

// server answers the Backend service from an sdk.Backend.
type server struct {
	pb.UnimplementedBackendServer
	open sdk.Opener

	mu       sync.Mutex
	backend  sdk.Backend
	captures map[string]sdk.Capture
}

func newServer(open sdk.Opener) *server {
	return &server{open: open, captures: map[string]sdk.Capture{}}
}

// opened returns the backend as the interface that a call needs.
func opened[T any](s *server) (T, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	backend, ok := s.backend.(T)
	switch {
	case s.backend == nil:
		return backend, status.Error(codes.FailedPrecondition, "call Open first")
	case !ok:
		return backend, status.Error(codes.Unimplemented, "the backend does not implement this capability")
	}
	return backend, nil
}

func (s *server) failure(err error) *pb.Failure {
	s.mu.Lock()
	backend := s.backend
	s.mu.Unlock()
	if backend == nil {
		return encodeFailure(err, sdk.Classify)
	}
	return encodeFailure(err, backend.Classify)
}

func (s *server) Open(ctx context.Context, req *pb.OpenRequest) (*pb.OpenResponse, error) {
	backend, description, err := s.open(ctx, sdk.OpenRequest{
		Target: req.GetTarget(), Program: req.GetProgram(), CacheDir: req.GetCacheDir(),
	})
	if err != nil {
		return &pb.OpenResponse{Failure: s.failure(err)}, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.backend = backend
	return &pb.OpenResponse{Description: encodeDescription(description)}, nil
}

func (s *server) RemoveByName(ctx context.Context, req *pb.RemoveByNameRequest) (*pb.RemoveByNameResponse, error) {
	backend, err := opened[sdk.Backend](s)
	if err != nil {
		return nil, err
	}
	return &pb.RemoveByNameResponse{Failure: s.failure(backend.RemoveByName(ctx, decodeRef(req.GetRef())))}, nil
}

func (s *server) List(ctx context.Context, req *pb.ListRequest) (*pb.ListResponse, error) {
	backend, err := opened[sdk.Backend](s)
	if err != nil {
		return nil, err
	}
	found, err := backend.List(ctx, sdk.Filter{Kind: sdk.Kind(req.GetKind()), Names: req.GetNames(), Labels: req.GetLabels()})
	if err != nil {
		return &pb.ListResponse{Failure: s.failure(err)}, nil
	}
	return &pb.ListResponse{Resources: each(found, encodeResource)}, nil
}

func (s *server) Create(ctx context.Context, req *pb.CreateRequest) (*pb.CreateResponse, error) {
	creator, err := opened[sdk.Creator](s)
	if err != nil {
		return nil, err
	}
	created, err := creator.Create(ctx, sdk.CreateRequest{
		Kind:     sdk.Kind(req.GetKind()),
		Name:     req.GetName(),
		Labels:   req.GetLabels(),
		Image:    req.GetImage(),
		Command:  req.GetCommand(),
		State:    sdk.State(req.GetState()),
		Deadline: decodeTime(req.GetDeadlineMs()),
	})
	return &pb.CreateResponse{Failure: s.failure(err), Resource: encodeResource(created)}, nil
}

func (s *server) SetDeadline(ctx context.Context, req *pb.SetDeadlineRequest) (*pb.SetDeadlineResponse, error) {
	setter, err := opened[sdk.DeadlineSetter](s)
	if err != nil {
		return nil, err
	}
	got, err := setter.SetDeadline(ctx, sdk.DeadlineRequest{Ref: decodeRef(req.GetRef()), Deadline: decodeTime(req.GetDeadlineMs())})
	return &pb.SetDeadlineResponse{Failure: s.failure(err), DeadlineMs: encodeTime(got)}, nil
}

func (s *server) Exec(req *pb.ExecRequest, stream grpc.ServerStreamingServer[pb.ExecResponse]) error {
	execer, err := opened[sdk.Execer](s)
	if err != nil {
		return err
	}
	var sending sync.Mutex
	send := func(event *pb.ExecResponse) error {
		sending.Lock()
		defer sending.Unlock()
		return stream.Send(event)
	}
	code, err := execer.Exec(stream.Context(), sdk.ExecRequest{
		Sandbox: decodeRef(req.GetSandbox()),
		Command: retype[string](req.GetCommand()),
		Stdout: chunkWriter(func(p []byte) error {
			return send(&pb.ExecResponse{Event: &pb.ExecResponse_Stdout{Stdout: p}})
		}),
		Stderr: chunkWriter(func(p []byte) error {
			return send(&pb.ExecResponse{Event: &pb.ExecResponse_Stderr{Stderr: p}})
		}),
	})
	if err != nil {
		return send(&pb.ExecResponse{Event: &pb.ExecResponse_Failure{Failure: s.failure(err)}})
	}
	return send(&pb.ExecResponse{Event: &pb.ExecResponse_ExitCode{ExitCode: int64(code)}})
}

type chunkWriter func([]byte) error

func (send chunkWriter) Write(p []byte) (written int, err error) {
	for chunk := range slices.Chunk(p, execChunkSize) {
		if err := send(chunk); err != nil {
			return written, err
		}
		written += len(chunk)
	}
	return written, nil
}

func (s *server) StartCapture(ctx context.Context, req *pb.StartCaptureRequest) (*pb.StartCaptureResponse, error) {
	capturer, err := opened[sdk.Capturer](s)
	if err != nil {
		return nil, err
	}
	capture, err := capturer.Capture(ctx, sdk.CaptureRequest{
		Labels:   req.GetLabels(),
		Kinds:    retype[sdk.Kind](req.GetKinds()),
		Deadline: decodeTime(req.GetDeadlineMs()),
		Lease:    decodeDuration(req.GetLeaseMs()),
		Joined:   req.GetJoined(),
	})
	if err != nil {
		return &pb.StartCaptureResponse{Failure: s.failure(err)}, nil
	}
	id := rand.Text()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.captures[id] = capture
	return &pb.StartCaptureResponse{Id: id, Env: capture.Env}, nil
}

func (s *server) StopCapture(ctx context.Context, req *pb.StopCaptureRequest) (*pb.StopCaptureResponse, error) {
	s.mu.Lock()
	capture, ok := s.captures[req.GetId()]
	delete(s.captures, req.GetId())
	s.mu.Unlock()
	if !ok {
		lost := errors.New("the capture endpoint was lost when its plugin restarted")
		return &pb.StopCaptureResponse{Failure: encodeFailure(lost, sdk.Classify)}, nil
	}
	if err := capture.Stop(ctx); err != nil {
		return &pb.StopCaptureResponse{Failure: s.failure(fmt.Errorf("stop capturing: %w", err))}, nil
	}
	return &pb.StopCaptureResponse{}, nil
}

// abandonCaptures removes every endpoint without waiting for creates: the settle time covers those.
func (s *server) abandonCaptures() {
	expired, cancel := context.WithCancel(context.Background())
	cancel()
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, capture := range s.captures {
		_ = capture.Stop(expired)
		delete(s.captures, id)
	}
}

func (s *server) close() {
	if closer, err := opened[io.Closer](s); err == nil {
		_ = closer.Close()
	}
}
