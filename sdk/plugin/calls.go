package plugin

import (
	"cmp"
	"context"
	"errors"
	"io"
	"time"

	"github.com/reaper/reaper/sdk"
	"github.com/reaper/reaper/sdk/plugin/internal/pb"
)

var _ interface {
	sdk.Backend
	sdk.Creator
	sdk.DeadlineSetter
	sdk.Execer
	sdk.Capturer
} = (*Client)(nil)

// RemoveByName implements [sdk.Backend].
func (c *Client) RemoveByName(ctx context.Context, ref sdk.Ref) error {
	_, err := call(ctx, c, func(ctx context.Context, rpc pb.BackendClient) (*pb.RemoveByNameResponse, error) {
		return rpc.RemoveByName(ctx, &pb.RemoveByNameRequest{Ref: encodeRef(ref)})
	})
	return err
}

// List implements [sdk.Backend].
func (c *Client) List(ctx context.Context, filter sdk.Filter) ([]sdk.Resource, error) {
	answer, err := call(ctx, c, func(ctx context.Context, rpc pb.BackendClient) (*pb.ListResponse, error) {
		return rpc.List(ctx, &pb.ListRequest{Kind: string(filter.Kind), Names: filter.Names, Labels: filter.Labels})
	})
	if err != nil {
		return nil, err
	}
	return each(answer.GetResources(), decodeResource), nil
}

// Classify implements [sdk.Backend]. It returns the verdict that the plugin sent with err.
func (*Client) Classify(err error) sdk.Verdict { return sdk.Classify(err) }

// Create implements [sdk.Creator].
func (c *Client) Create(ctx context.Context, req sdk.CreateRequest) (sdk.Resource, error) {
	answer, err := call(ctx, c, func(ctx context.Context, rpc pb.BackendClient) (*pb.CreateResponse, error) {
		return rpc.Create(ctx, &pb.CreateRequest{
			Kind:       string(req.Kind),
			Name:       req.Name,
			Labels:     req.Labels,
			Image:      req.Image,
			Command:    req.Command,
			State:      string(req.State),
			DeadlineMs: encodeTime(req.Deadline),
		})
	})
	return decodeResource(answer.GetResource()), err
}

// SetDeadline implements [sdk.DeadlineSetter].
func (c *Client) SetDeadline(ctx context.Context, req sdk.DeadlineRequest) (time.Time, error) {
	answer, err := call(ctx, c, func(ctx context.Context, rpc pb.BackendClient) (*pb.SetDeadlineResponse, error) {
		return rpc.SetDeadline(ctx, &pb.SetDeadlineRequest{Ref: encodeRef(req.Ref), DeadlineMs: encodeTime(req.Deadline)})
	})
	return decodeTime(answer.GetDeadlineMs()), err
}

// Exec implements [sdk.Execer]. Output for a nil writer is discarded.
func (c *Client) Exec(ctx context.Context, req sdk.ExecRequest) (int, error) {
	stdout, stderr := cmp.Or(req.Stdout, io.Discard), cmp.Or(req.Stderr, io.Discard)
	last, err := call(ctx, c, func(ctx context.Context, rpc pb.BackendClient) (*pb.ExecResponse, error) {
		stream, err := rpc.Exec(ctx, &pb.ExecRequest{Sandbox: encodeRef(req.Sandbox), Command: retype[[]byte](req.Command)})
		for err == nil {
			var message *pb.ExecResponse
			message, err = stream.Recv()
			switch event := message.GetEvent().(type) {
			case *pb.ExecResponse_Stdout:
				_, err = stdout.Write(event.Stdout)
			case *pb.ExecResponse_Stderr:
				_, err = stderr.Write(event.Stderr)
			case *pb.ExecResponse_ExitCode, *pb.ExecResponse_Failure:
				return message, nil
			}
		}
		if errors.Is(err, io.EOF) {
			err = errors.New("the plugin ended the command's output with no exit code")
		}
		return nil, err
	})
	return int(last.GetExitCode()), err
}

// Capture implements [sdk.Capturer].
func (c *Client) Capture(ctx context.Context, req sdk.CaptureRequest) (sdk.Capture, error) {
	started, err := call(ctx, c, func(ctx context.Context, rpc pb.BackendClient) (*pb.StartCaptureResponse, error) {
		return rpc.StartCapture(ctx, &pb.StartCaptureRequest{
			Labels:     req.Labels,
			Kinds:      retype[string](req.Kinds),
			DeadlineMs: encodeTime(req.Deadline),
			LeaseMs:    req.Lease.Milliseconds(),
			Joined:     req.Joined,
		})
	})
	if err != nil {
		return sdk.Capture{}, err
	}
	stop := func(ctx context.Context) error {
		_, err := call(ctx, c, func(ctx context.Context, rpc pb.BackendClient) (*pb.StopCaptureResponse, error) {
			return rpc.StopCapture(ctx, &pb.StopCaptureRequest{Id: started.GetId()})
		})
		return err
	}
	return sdk.Capture{Env: started.GetEnv(), Stop: stop}, nil
}
