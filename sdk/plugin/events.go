package plugin

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/reaper/reaper/sdk"
	"github.com/reaper/reaper/sdk/plugin/internal/pb"
)

// The two ends of the stream that carries a capture's events. The host opens it, since a plugin
// has no way to call its host.

// hostCapture answers a capture's events until ctx ends or stop is called, which waits for the
// answers under way.
func hostCapture(ctx context.Context, rpc pb.BackendClient, id string, host sdk.CaptureHost) (stop func(context.Context), err error) {
	ctx, cancel := context.WithCancel(ctx)
	stream, err := rpc.HostCapture(ctx)
	if err == nil {
		err = stream.Send(&pb.HostCaptureRequest{Message: &pb.HostCaptureRequest_CaptureId{CaptureId: id}})
	}
	if err != nil {
		cancel()
		return nil, err
	}
	var sending sync.Mutex
	answer := func(event *pb.CaptureEvent) {
		err := host.Tell(ctx, decodeEvent(event))
		// Once the stream ends, the plugin refuses the request by itself. A cancelled one can still send for a moment.
		if ctx.Err() != nil {
			return
		}
		sending.Lock()
		defer sending.Unlock()
		_ = stream.Send(&pb.HostCaptureRequest{Message: &pb.HostCaptureRequest_Answer{
			Answer: &pb.CaptureAnswer{Serial: event.GetSerial(), Failure: encodeFailure(err, sdk.Classify)},
		}})
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		var answering sync.WaitGroup
		for event, err := stream.Recv(); err == nil; event, err = stream.Recv() {
			answering.Go(func() { answer(event) })
		}
		cancel()
		answering.Wait()
	}()
	return func(ctx context.Context) {
		cancel()
		select {
		case <-done:
		case <-ctx.Done():
		}
	}, nil
}

var errHostGone = errors.New("the run no longer answers")

// remoteHost is the [sdk.CaptureHost] that a plugin's backend is given.
type remoteHost struct {
	events chan *pb.CaptureEvent
	serial atomic.Uint64
	// waiting maps an open event's serial to the chan error for its answer.
	waiting sync.Map
	served  atomic.Bool
	gone    chan struct{}
}

func newRemoteHost() *remoteHost {
	return &remoteHost{events: make(chan *pb.CaptureEvent), gone: make(chan struct{})}
}

func (h *remoteHost) Tell(ctx context.Context, event sdk.CaptureEvent) error {
	message := encodeEvent(event)
	message.Serial = h.serial.Add(1)
	// One event that cannot be sent would end the stream for all.
	if _, err := proto.Marshal(message); err != nil {
		return err
	}
	answer := make(chan error, 1)
	h.waiting.Store(message.GetSerial(), answer)
	defer h.waiting.Delete(message.GetSerial())
	for events := h.events; ; events = nil {
		select {
		case events <- message:
		case err := <-answer:
			return err
		case <-h.gone:
			return errHostGone
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// serve sends events and hands out their answers, until the stream ends.
func (h *remoteHost) serve(stream grpc.BidiStreamingServer[pb.HostCaptureRequest, pb.CaptureEvent]) error {
	if h.served.Swap(true) {
		return status.Error(codes.AlreadyExists, "the capture has a host")
	}
	go func() {
		defer close(h.gone)
		for message, err := stream.Recv(); err == nil; message, err = stream.Recv() {
			if answer, open := h.waiting.LoadAndDelete(message.GetAnswer().GetSerial()); open {
				answer.(chan error) <- decodeFailure(message.GetAnswer().GetFailure())
			}
		}
	}()
	for {
		select {
		case event := <-h.events:
			if err := stream.Send(event); err != nil {
				return err
			}
		case <-h.gone:
			return nil
		}
	}
}
