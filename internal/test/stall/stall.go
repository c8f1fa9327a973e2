// Package stall stages a backend that does not answer, for the conformance suite.
package stall

import (
	"io"
	"net/http"
	"sync/atomic"

	"github.com/reaper/reaper/sdk/conformance"
)

// Requests holds each request to a test's server until its sender gives up. intercept is that server's.
func Requests[I ~func(http.ResponseWriter, *http.Request, http.Handler)](intercept func(I)) conformance.Stall {
	var waiting atomic.Int64
	intercept(func(_ http.ResponseWriter, r *http.Request, _ http.Handler) {
		waiting.Add(1)
		defer waiting.Add(-1)
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	})
	return conformance.Stall{
		Waiting: func() (int, error) { return int(waiting.Load()), nil },
		Resume:  func() error { intercept(nil); return nil },
	}
}
