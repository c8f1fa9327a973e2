package docker

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/client"

	"github.com/reaper/reaper/plugins/docker/internal/endpoint"
	"github.com/reaper/reaper/sdk"
)

const (
	busyWait = 100 * time.Millisecond
	downWait = 250 * time.Millisecond
)

func (*backend) Classify(err error) sdk.Verdict { return sdk.Classify(err) }

// explain gives an error from the Docker client its verdict and, if the engine was not reached,
// the fix.
func (b *backend) explain(err error) error {
	_, cut := errors.AsType[*net.OpError](err)
	_, unanswered := errors.AsType[*url.Error](err)
	switch {
	case err == nil || errors.Is(err, context.Canceled) || sdk.Classify(err).Class != sdk.Permanent:
		return err
	case errors.Is(err, context.DeadlineExceeded):
		return sdk.Retry(fmt.Errorf("the Docker engine at %s did not answer in time: %w", b.endpoint, context.DeadlineExceeded), downWait)
	case unanswered || client.IsErrConnectionFailed(err):
		return b.unreachable(err)
	case cut || errors.Is(err, io.ErrUnexpectedEOF) || errdefs.IsInternal(err) || errdefs.IsUnavailable(err):
		return sdk.Retry(err, downWait)
	}
	return err
}

func (b *backend) unreachable(err error) error {
	cause := err
	if request, ok := errors.AsType[*url.Error](err); ok {
		cause = request.Err // The client's own words name a placeholder for the host.
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](cause)
	_, notTLS := errors.AsType[tls.RecordHeaderError](cause)
	failed := func(cause any, fix string) error {
		return fmt.Errorf("cannot reach the Docker engine at %s: %v; %s", b.endpoint, cause, fix)
	}
	switch message := cause.Error(); {
	case b.endpoint.Scheme == endpoint.SSH:
		return sdk.Retry(failed(strings.TrimSpace(message), "check that ssh logs in with no prompt, and that `docker info` works there"), downWait)
	case untrusted || notTLS || strings.Contains(message, "remote error: tls"):
		return failed(cause, "check DOCKER_TLS_VERIFY and the files in DOCKER_CERT_PATH")
	case errors.Is(cause, os.ErrPermission) || strings.HasPrefix(message, "permission denied"):
		return failed(os.ErrPermission, "join the group that owns the socket, or set DOCKER_HOST to a rootless engine")
	case strings.HasPrefix(message, "Cannot connect"):
		cause = errors.New("nothing answers")
	case errors.Is(cause, os.ErrNotExist):
		cause = errors.New("there is no such socket")
	}
	return sdk.Retry(failed(cause, "start the engine, or choose another with DOCKER_HOST"), downWait)
}
