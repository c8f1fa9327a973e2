package plugin

import (
	"context"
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
	captures map[string]openCapture
}

func newServer(open sdk.Opener) *server {
	return &server{open: open, captures: map[string]openCapture{}}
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

func (s *server) Examine(ctx context.Context, req *pb.ExamineRequest) (*pb.ExamineResponse, error) {
	examiner, err := opened[sdk.Examiner](s)
	if err != nil {
		return nil, err
	}
	ties, err := examiner.Examine(ctx, each(req.GetRefs(), decodeRef))
	if err != nil {
		return &pb.ExamineResponse{Failure: s.failure(err)}, nil
	}
	return &pb.ExamineResponse{Ties: each(ties, encodeTies)}, nil
}

func (s *server) Stop(ctx context.Context, req *pb.StopRequest) (*pb.StopResponse, error) {
	examiner, err := opened[sdk.Examiner](s)
	if err != nil {
		return nil, err
	}
	err = examiner.Stop(ctx, sdk.StopRequest{Ref: decodeRef(req.GetRef()), Timeout: decodeDuration(req.GetTimeoutMs())})
	return &pb.StopResponse{Failure: s.failure(err)}, nil
}

func (s *server) Remove(ctx context.Context, req *pb.RemoveRequest) (*pb.RemoveResponse, error) {
	remover, err := opened[sdk.Remover](s)
	if err != nil {
		return nil, err
	}
	removal, err := remover.Remove(ctx, sdk.RemoveRequest{Ref: decodeRef(req.GetRef())})
	return &pb.RemoveResponse{Failure: s.failure(err), Spared: each(removal.Spared, encodeRef), Ended: each(removal.Ended, encodeRef)}, nil
}

func (s *server) Resolve(ctx context.Context, req *pb.ResolveRequest) (*pb.ResolveResponse, error) {
	resolver, err := opened[sdk.Resolver](s)
	if err != nil {
		return nil, err
	}
	refs, err := resolver.Resolve(ctx, req.GetNames())
	return &pb.ResolveResponse{Failure: s.failure(err), Refs: each(refs, encodeRef)}, nil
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

func (s *server) close() {
	if closer, err := opened[io.Closer](s); err == nil {
		_ = closer.Close()
	}
}
