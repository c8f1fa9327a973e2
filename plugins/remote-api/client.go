package remoteapi

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/reaper/reaper/internal/text"
	"github.com/reaper/reaper/plugins/remote-api/internal/profile"
	"github.com/reaper/reaper/sdk"
)

const (
	maxReply    = 16 << 20
	callTimeout = 75 * time.Second
	// maxThrottled is how often in a row a read is repeated after a 429.
	maxThrottled = 5
)

// client sends a profile's requests, with the account's key, to the account's URL alone.
type client struct {
	account   account
	transport *http.Transport
	pacer     *pacer
}

type call struct {
	route  profile.Route
	values profile.Values
	query  url.Values
	// body is sent as it is, unless it is nil.
	body profile.Object
}

func newClient(p *profile.Profile, a account) *client {
	return &client{account: a, pacer: newPacer(p.Rate), transport: &http.Transport{
		Proxy:                  http.ProxyFromEnvironment,
		DialContext:            (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
		TLSHandshakeTimeout:    10 * time.Second,
		ForceAttemptHTTP2:      true,
		MaxIdleConnsPerHost:    p.Concurrency,
		IdleConnTimeout:        30 * time.Second,
		MaxResponseHeaderBytes: 1 << 20,
	}}
}

// withHeaders returns a client that sends another's headers in place of the account's. It has a pacer
// of its own, so that it cannot use up the account's calls.
func (c *client) withHeaders(headers http.Header, p *profile.Profile) *client {
	theirs := &client{account: c.account, transport: c.transport, pacer: newPacer(p.Rate)}
	theirs.account.headers = headers.Clone()
	for _, name := range []string{"Accept-Encoding", "Connection", "Content-Length", "Content-Type", "Expect"} {
		theirs.account.headers.Del(name)
	}
	return theirs
}

// newCall fills a route and its body with the account's vars and with values.
func (c *client) newCall(route profile.Route, body profile.Object, values profile.Values) call {
	all := profile.Values{}
	for name, value := range c.account.vars {
		all[name] = value
	}
	maps.Copy(all, values)
	if body != nil {
		body = body.Fill(all)
	}
	return call{route: route, values: all, body: body}
}

// read is send for a call that changes nothing. It sits out a 429, because the host could only
// start a long listing again from its first page, and be throttled at the same place.
func (c *client) read(ctx context.Context, call call) (*reply, error) {
	for try := 1; ; try++ {
		reply, err := c.send(ctx, call)
		if statusOf(err) != http.StatusTooManyRequests || try == maxThrottled {
			return reply, err
		}
	}
}

// send makes one call. Any status but 2xx is a *statusError. Errors are marked for sdk.Classify.
func (c *client) send(ctx context.Context, call call) (*reply, error) {
	if err := c.pacer.admit(ctx, call.route); err != nil {
		return nil, err
	}
	reply, err := c.exchange(ctx, call)
	if err != nil {
		return nil, c.explain(call.route, err)
	}
	hclog.FromContext(ctx).Trace("called the provider", "request", reply.request, "status", reply.status)
	if reply.header.Get(captureHeader) != "" {
		return nil, fmt.Errorf("%s is a capture endpoint, which dies with its run; pass the %s and %s variables on to reaper", c.account.url, proxyPrefix+"*", realPrefix+"*")
	}
	if reply.status/100 == 2 {
		return reply, nil
	}
	failure := reply.failure(c.account)
	if !failure.transient() {
		return nil, failure
	}
	wait := reply.retryAfter()
	if failure.status == http.StatusTooManyRequests {
		wait = max(wait, time.Second)
		c.pacer.hold(call.route, wait)
	}
	return nil, sdk.Retry(failure, wait)
}

func (c *client) exchange(ctx context.Context, call call) (*reply, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	request, err := c.newRequest(ctx, call)
	if err != nil {
		return nil, err
	}
	// A transport, unlike an http.Client, follows no redirect.
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	reply := newReply(call.route.Method+" "+c.account.url.Scheme+"://"+request.URL.Host+request.URL.EscapedPath(), response)
	if reply.body, err = io.ReadAll(io.LimitReader(response.Body, maxReply+1)); len(reply.body) > maxReply {
		return nil, errTooLarge
	}
	return reply, err
}

func (c *client) newRequest(ctx context.Context, call call) (*http.Request, error) {
	var body []byte
	header := http.Header{"Accept": {"application/json"}, "User-Agent": {"reaper"}}
	if call.body != nil {
		var err error
		if body, err = json.Marshal(call.body); err != nil {
			return nil, err
		}
		header.Set("Content-Type", "application/json")
	}
	maps.Copy(header, c.account.headers)
	address := call.route.URL(c.account.url.String(), call.values, call.query)
	request, err := http.NewRequestWithContext(ctx, call.route.Method, address, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = header
	return request, nil
}

var errTooLarge = fmt.Errorf("the reply is over %d MiB; lower list.page.size", maxReply>>20)

// networkError is a call that got no whole reply.
type networkError struct {
	message string
	cause   error
}

func (e *networkError) Error() string { return e.message }
func (e *networkError) Unwrap() error { return e.cause }

func (c *client) explain(route profile.Route, cause error) error {
	err := &networkError{fmt.Sprintf("%s at %s: %s", route, c.account.url, text.Printable(c.account.redact(cause.Error()))), cause}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](cause); untrusted || errors.Is(cause, errTooLarge) {
		return err
	}
	return sdk.Retry(err, 0)
}

// neverSent reports whether a request is known not to have reached the server.
func neverSent(err error) bool {
	network, ok := errors.AsType[*net.OpError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return untrusted || ok && network.Op == "dial"
}
