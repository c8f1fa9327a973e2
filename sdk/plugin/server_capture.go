package plugin

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/reaper/reaper/sdk"
	"github.com/reaper/reaper/sdk/plugin/internal/pb"
)

type openCapture struct {
	sdk.Capture
	// host is nil if the host answers no events.
	host *remoteHost
}

var errCaptureLost = errors.New("the capture endpoint was lost when its plugin restarted")

func (s *server) StartCapture(ctx context.Context, req *pb.StartCaptureRequest) (*pb.StartCaptureResponse, error) {
	capturer, err := opened[sdk.Capturer](s)
	if err != nil {
		return nil, err
	}
	request := sdk.CaptureRequest{
		Labels:      req.GetLabels(),
		Kinds:       retype[sdk.Kind](req.GetKinds()),
		Deadline:    decodeTime(req.GetDeadlineMs()),
		Lease:       decodeDuration(req.GetLeaseMs()),
		Joined:      req.GetJoined(),
		OwnReusable: req.GetOwnReusable(),
	}
	if from := req.GetSocketFrom(); from != "" {
		if request.Socket, err = receiveFile(from); err != nil {
			return &pb.StartCaptureResponse{Failure: s.failure(err)}, nil
		}
		defer request.Socket.Close()
	}
	var capture openCapture
	if req.GetHosted() {
		capture.host = newRemoteHost()
		request.Host = capture.host
	}
	if capture.Capture, err = capturer.Capture(ctx, request); err != nil {
		return &pb.StartCaptureResponse{Failure: s.failure(err)}, nil
	}
	id := rand.Text()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.captures[id] = capture
	return &pb.StartCaptureResponse{Id: id, Env: capture.Env, Tells: capture.host != nil, MovesDeadline: capture.MoveDeadline != nil}, nil
}

func (s *server) MoveCaptureDeadline(ctx context.Context, req *pb.MoveCaptureDeadlineRequest) (*pb.MoveCaptureDeadlineResponse, error) {
	s.mu.Lock()
	move := s.captures[req.GetId()].MoveDeadline
	s.mu.Unlock()
	if move == nil {
		return &pb.MoveCaptureDeadlineResponse{Failure: encodeFailure(errCaptureLost, sdk.Classify)}, nil
	}
	return &pb.MoveCaptureDeadlineResponse{Failure: s.failure(move(ctx, decodeTime(req.GetDeadlineMs())))}, nil
}

func (s *server) HostCapture(stream grpc.BidiStreamingServer[pb.HostCaptureRequest, pb.CaptureEvent]) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	s.mu.Lock()
	host := s.captures[first.GetCaptureId()].host
	s.mu.Unlock()
	if host == nil {
		return status.Error(codes.NotFound, "no such capture has events")
	}
	return host.serve(stream)
}

func (s *server) StopCapture(ctx context.Context, req *pb.StopCaptureRequest) (*pb.StopCaptureResponse, error) {
	s.mu.Lock()
	capture, ok := s.captures[req.GetId()]
	delete(s.captures, req.GetId())
	s.mu.Unlock()
	if !ok {
		return &pb.StopCaptureResponse{Failure: encodeFailure(errCaptureLost, sdk.Classify)}, nil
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
