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
	sdk.Examiner
	sdk.Remover
	sdk.Resolver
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

// Examine implements [sdk.Examiner].
func (c *Client) Examine(ctx context.Context, refs []sdk.Ref) ([]sdk.Ties, error) {
	answer, err := call(ctx, c, func(ctx context.Context, rpc pb.BackendClient) (*pb.ExamineResponse, error) {
		return rpc.Examine(ctx, &pb.ExamineRequest{Refs: each(refs, encodeRef)})
	})
	if err != nil {
		return nil, err
	}
	return each(answer.GetTies(), decodeTies), nil
}

// Stop implements [sdk.Examiner]. The call timeout begins only when the stop's own has passed.
func (c *Client) Stop(ctx context.Context, req sdk.StopRequest) error {
	if _, bounded := ctx.Deadline(); !bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, time.Now().Add(req.Timeout).Add(c.config.CallTimeout))
		defer cancel()
	}
	_, err := call(ctx, c, func(ctx context.Context, rpc pb.BackendClient) (*pb.StopResponse, error) {
		return rpc.Stop(ctx, &pb.StopRequest{Ref: encodeRef(req.Ref), TimeoutMs: req.Timeout.Milliseconds()})
	})
	return err
}

// Remove implements [sdk.Remover].
func (c *Client) Remove(ctx context.Context, req sdk.RemoveRequest) (sdk.Removal, error) {
	answer, err := call(ctx, c, func(ctx context.Context, rpc pb.BackendClient) (*pb.RemoveResponse, error) {
		return rpc.Remove(ctx, &pb.RemoveRequest{Ref: encodeRef(req.Ref)})
	})
	return sdk.Removal{Spared: each(answer.GetSpared(), decodeRef), Ended: each(answer.GetEnded(), decodeRef)}, err
}

// Resolve implements [sdk.Resolver].
func (c *Client) Resolve(ctx context.Context, names []string) ([]sdk.Ref, error) {
	answer, err := call(ctx, c, func(ctx context.Context, rpc pb.BackendClient) (*pb.ResolveResponse, error) {
		return rpc.Resolve(ctx, &pb.ResolveRequest{Names: names})
	})
	return each(answer.GetRefs(), decodeRef), err
}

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
	stopHosting := func(context.Context) {}
	var lost <-chan struct{}
	var socketFrom string
	if req.Socket != nil {
		path, withdraw, err := offerFile(req.Socket)
		if err != nil {
			return sdk.Capture{}, err
		}
		defer withdraw()
		socketFrom = path
	}
	started, err := call(ctx, c, func(ctx context.Context, rpc pb.BackendClient) (*pb.StartCaptureResponse, error) {
		started, err := rpc.StartCapture(ctx, &pb.StartCaptureRequest{
			Labels:      req.Labels,
			Kinds:       retype[string](req.Kinds),
			DeadlineMs:  encodeTime(req.Deadline),
			LeaseMs:     req.Lease.Milliseconds(),
			Joined:      req.Joined,
			OwnReusable: req.OwnReusable,
			Hosted:      req.Host != nil,
			SocketFrom:  socketFrom,
		})
		lost = c.exitOf(rpc)
		if started.GetTells() && req.Host != nil {
			stopHosting, err = hostCapture(c.lifetime, rpc, started.GetId(), req.Host)
		}
		return started, err
	})
	if err != nil {
		return sdk.Capture{}, err
	}
	stop := func(ctx context.Context) error {
		ctx, cancel := c.bounded(ctx)
		defer cancel()
		defer stopHosting(ctx) // The creates that the plugin waits for may need answers.
		_, err := call(ctx, c, func(ctx context.Context, rpc pb.BackendClient) (*pb.StopCaptureResponse, error) {
			return rpc.StopCapture(ctx, &pb.StopCaptureRequest{Id: started.GetId()})
		})
		return err
	}
	capture := sdk.Capture{Env: started.GetEnv(), Stop: stop, Lost: lost}
	if started.GetMovesDeadline() {
		capture.MoveDeadline = func(ctx context.Context, deadline time.Time) error {
			_, err := call(ctx, c, func(ctx context.Context, rpc pb.BackendClient) (*pb.MoveCaptureDeadlineResponse, error) {
				return rpc.MoveCaptureDeadline(ctx, &pb.MoveCaptureDeadlineRequest{Id: started.GetId(), DeadlineMs: encodeTime(deadline)})
			})
			return err
		}
	}
	return capture, nil
}
