// Package cluster reads and writes objects of any type, knowing only their metadata.
package cluster

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"

	"github.com/reaper/reaper/sdk"
)

const (
	// requestsAtOnce bounds the load on a shared API server.
	requestsAtOnce = 32
	// clockNoise is how wrong a Date header can seem between two clocks that agree.
	clockNoise = 3 * time.Second
	// JSON is the media type of all that the client itself sends and reads.
	JSON = "application/json"
)

// Client talks to one API server.
type Client struct {
	// Server is its address, and Transport adds the user's credentials.
	Server    *url.URL
	Transport http.RoundTripper
	// Namespace is where to look if the user may not look everywhere.
	Namespace string

	turns chan struct{}
	// lead is the time by which the server's clock is ahead.
	lead    atomic.Int64
	catalog atomic.Pointer[Catalog]
}

// New returns a client, and sends nothing.
func New(config *rest.Config, namespace string) (*Client, error) {
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	transport, err := rest.TransportFor(config)
	return &Client{Server: server, Transport: transport, Namespace: namespace, turns: make(chan struct{}, requestsAtOnce)}, err
}

// Lead is the time by which the cluster's clock is ahead of this machine's.
func (c *Client) Lead() time.Duration { return time.Duration(c.lead.Load()) }

// call is one request.
type call struct {
	method string
	// path is escaped.
	path   string
	query  url.Values
	header http.Header
	body   any
}

// do decodes a success into answer, unless that is nil, and returns its header.
func (c *Client) do(ctx context.Context, call call, answer any) (http.Header, error) {
	select {
	case c.turns <- struct{}{}:
		defer func() { <-c.turns }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	request, err := c.request(ctx, call)
	if err != nil {
		return nil, err
	}
	response, err := c.Transport.RoundTrip(request)
	if err != nil {
		return nil, sdk.Retry(fmt.Errorf("cannot reach %s: %w", c.Server.Host, err), 0)
	}
	defer response.Body.Close()
	c.readClock(response.Header)
	body, err := io.ReadAll(response.Body)
	switch {
	case err != nil:
		return nil, sdk.Retry(fmt.Errorf("the answer of %s broke off: %w", c.Server.Host, err), 0)
	case response.StatusCode/100 != 2:
		return nil, refusalOf(response, body)
	case answer != nil:
		if err := json.Unmarshal(body, answer); err != nil {
			return nil, fmt.Errorf("%s does not answer as an API server does: %w", c.Server.Host, err)
		}
	}
	return response.Header, nil
}

func (c *Client) request(ctx context.Context, call call) (*http.Request, error) {
	var body io.Reader
	if call.body != nil {
		encoded, err := json.Marshal(call.body)
		if err != nil {
			return nil, err
		}
		body = bytes.NewReader(encoded)
	}
	address := c.Server.JoinPath(call.path)
	address.RawQuery = call.query.Encode()
	request, err := http.NewRequestWithContext(ctx, call.method, address.String(), body)
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{"Accept": {JSON}, "Content-Type": {JSON}}
	for name, values := range call.header {
		request.Header[name] = values
	}
	return request, nil
}

func (c *Client) readClock(header http.Header) {
	if date, err := http.ParseTime(header.Get("Date")); err == nil {
		lead := time.Until(date)
		if lead.Abs() < clockNoise {
			lead = 0
		}
		c.lead.Store(int64(lead))
	}
}
