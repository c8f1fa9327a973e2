package remoteapi

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/reaper/reaper/internal/text"
	"github.com/reaper/reaper/plugins/remote-api/internal/profile"
)

const (
	// A Date header has whole seconds and takes time to arrive, so a smaller skew is noise.
	minSkew       = 10 * time.Second
	maxRetryAfter = time.Hour
)

// reply is never logged or quoted whole: it may hold access tokens and a sandbox's environment.
type reply struct {
	request string
	status  int
	header  http.Header
	body    []byte
	// skew is how far the server's clock is ahead of ours.
	skew time.Duration
}

func newReply(request string, response *http.Response) *reply {
	r := &reply{request: request, status: response.StatusCode, header: response.Header}
	if date, err := http.ParseTime(r.header.Get("Date")); err == nil && time.Until(date).Abs() > minSkew {
		r.skew = time.Until(date) + time.Second/2
	}
	return r
}

func (r *reply) json() (any, error) {
	value, err := profile.DecodeJSON(r.body)
	switch {
	case err == nil:
		return value, nil
	case bytes.HasPrefix(bytes.TrimSpace(r.body), []byte("<")):
		return nil, fmt.Errorf("%s answered with an HTML page, not JSON; check the URL, and its path (such as /api)", r.request)
	}
	return nil, fmt.Errorf("%s did not answer with JSON: %w", r.request, err)
}

// retryAfter also reads headers such as Retry-After-sandbox-lifecycle.
func (r *reply) retryAfter() (wait time.Duration) {
	for name, values := range r.header {
		if !strings.HasPrefix(name, "Retry-After") {
			continue
		}
		if seconds, err := strconv.ParseFloat(values[0], 64); err == nil && seconds > 0 {
			if name == "Retry-After-Ms" {
				seconds /= 1000
			}
			wait = max(wait, time.Duration(min(seconds, maxRetryAfter.Seconds())*float64(time.Second)))
		} else if date, err := http.ParseTime(values[0]); err == nil {
			wait = max(wait, time.Until(date.Add(-r.skew)))
		}
	}
	return min(wait, maxRetryAfter)
}

// statusError is a reply other than 2xx.
type statusError struct {
	status  int
	message string
	// fromAPI is false for the pages of gateways and routers, which know nothing of sandboxes.
	fromAPI bool
}

func (e *statusError) Error() string { return e.message }

func (e *statusError) transient() bool {
	return e.status >= 500 && e.status != http.StatusNotImplemented || slices.Contains([]int{
		http.StatusRequestTimeout, http.StatusConflict, http.StatusLocked, http.StatusTooEarly, http.StatusTooManyRequests,
	}, e.status)
}

func (r *reply) failure(a account) *statusError {
	body, err := r.json()
	message := fmt.Sprintf("%s: %d %s", r.request, r.status, http.StatusText(r.status))
	if said := cmp.Or(profile.Path("message").Text(body), profile.Path("error.message").Text(body), profile.Path("error").Text(body)); said != "" {
		message += fmt.Sprintf(": %.300s", a.redact(said))
	}
	switch location, badLocation := url.Parse(r.header.Get("Location")); {
	case r.status == http.StatusUnauthorized || r.status == http.StatusForbidden:
		message += "; check " + a.keyName()
	case r.status/100 == 3 && badLocation == nil:
		message += a.redact(fmt.Sprintf(" to %q; a key follows no redirect, so give the final URL", location.Host))
	}
	return &statusError{status: r.status, message: text.Printable(message), fromAPI: err == nil || len(r.body) == 0}
}

// statusOf returns the HTTP status behind an error, or 0.
func statusOf(err error) int {
	if failure, ok := errors.AsType[*statusError](err); ok {
		return failure.status
	}
	return 0
}

func notFound(err error) bool {
	return statusOf(err) == http.StatusNotFound || statusOf(err) == http.StatusGone
}

func provesAbsence(err error) bool {
	failure, ok := errors.AsType[*statusError](err)
	return ok && failure.fromAPI && notFound(err)
}
