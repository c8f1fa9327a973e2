package remoteapi_test

import (
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/reaper/reaper/internal/test/hosted"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/sdk"
)

func TestRefusedDeleteIsNeverARemoval(t *testing.T) {
	on(t, "e2b daytona custom", func(t *testing.T, server *hosted.Server) {
		box := server.Add(hosted.Box{})
		for status, class := range map[int]sdk.Class{
			404: sdk.Transient, 409: sdk.Transient, 429: sdk.Transient, 500: sdk.Transient, 503: sdk.Transient,
			401: sdk.Permanent, 403: sdk.Permanent,
		} {
			b := open(t, server.Target)
			replace(server, isDelete, status, `{"message":"no"}`)
			wantError(t, b.RemoveByName(t.Context(), refOf(box)), class, http.StatusText(status))
			wantListed(t, b, named(box.Name), box)
		}
	})
}

// Daytona renames a sandbox as soon as it accepts the delete.
func TestAcceptedDeleteThatChangesNothing(t *testing.T) {
	on(t, "e2b daytona", func(t *testing.T, server *hosted.Server) {
		box := server.Add(hosted.Box{Name: "stuck", Stuck: true})
		b := open(t, edited(t, server, "  wait: ", "  wait: 100ms #"))
		wantError(t, b.RemoveByName(t.Context(), refOf(box)), sdk.Transient, "accepted the delete", "still there")
		wantListed(t, b, named(box.Name), box)
		wantError(t, b.RemoveByName(t.Context(), sdk.Ref{Kind: sdk.Sandbox, Name: box.Name}), sdk.Transient, "still there")
	})
}

func TestAsynchronousDeleteIsAwaited(t *testing.T) {
	server := serve(t, "daytona")
	server.SetQuirks(hosted.Quirks{DeleteDelay: 300 * time.Millisecond})
	box, bystander := server.Add(hosted.Box{}), server.Add(hosted.Box{})
	rig.Check(t, open(t, "daytona").RemoveByName(t.Context(), refOf(box)))
	if server.Has(box.ID) || !server.Has(bystander.ID) {
		t.Errorf("left %+v", server.Boxes())
	}
}

// On the custom API the box is then STOPPED, which its profile says is final.
func TestConflictIsReadBack(t *testing.T) {
	on(t, "daytona custom", func(t *testing.T, server *hosted.Server) {
		server.SetQuirks(hosted.Quirks{})
		b, raced, busy := open(t, server.Target), server.Add(hosted.Box{}), server.Add(hosted.Box{Busy: true, State: sdk.Stopped})
		wantError(t, b.RemoveByName(t.Context(), refOf(busy)), sdk.Transient, "409", "still there")
		server.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if !isDelete(r) {
				next.ServeHTTP(w, r)
				return
			}
			next.ServeHTTP(httptest.NewRecorder(), r)
			w.WriteHeader(http.StatusConflict)
		})
		rig.Check(t, b.RemoveByName(t.Context(), refOf(raced)))
		wantListed(t, b, labelled(nil), busy)
	})
}

func TestFailedReadBackConfirmsNothing(t *testing.T) {
	server := serve(t, "daytona")
	b, box := open(t, "daytona"), server.Add(hosted.Box{Busy: true})
	replace(server, func(r *http.Request) bool { return !isDelete(r) && len(server.Calls("DELETE")) > 0 }, http.StatusBadGateway, "")
	wantError(t, b.RemoveByName(t.Context(), refOf(box)), sdk.Transient, "502")
}

func TestGatewayNotFoundProvesNothing(t *testing.T) {
	server := serve(t, "e2b")
	b, box := open(t, "e2b"), server.Add(hosted.Box{})
	replace(server, always, http.StatusNotFound, "<h1>no such site</h1>")
	wantError(t, b.RemoveByName(t.Context(), refOf(box)), sdk.Permanent, "404")
	_, err := b.List(t.Context(), named(box.ID))
	wantError(t, err, sdk.Permanent, "404")
}

// The API answers a route that it does not have as it does a sandbox that it does not have.
func TestMisspeltGetProvesNothing(t *testing.T) {
	server := serve(t, "e2b")
	box := server.Add(hosted.Box{})
	b := open(t, edited(t, server, "GET /sandboxes/{id}", "GET /sandbox/{id}"))
	wantListed(t, b, named(box.ID), box)
	rig.Check(t, b.RemoveByName(t.Context(), refOf(box)))
	server.Expect(t)
}

// E2B drops what follows a hyphen in an id, and Daytona takes a name in an id's place.
func TestNearMissIsNotDeleted(t *testing.T) {
	on(t, "e2b daytona", func(t *testing.T, server *hosted.Server) {
		b, box := open(t, server.Target), server.Add(hosted.Box{Name: "web"})
		for _, ref := range []sdk.Ref{{Name: box.ID + "-x"}, {Name: "x", ID: box.ID + "-x"}, {Name: "web", ID: "web"}, {Name: ".."}, {Name: "a-b-c"}} {
			ref.Kind = sdk.Sandbox
			wantError(t, b.RemoveByName(t.Context(), ref), sdk.Gone)
		}
		wantError(t, b.RemoveByName(t.Context(), sdk.Ref{Kind: sdk.Sandbox}), sdk.Permanent, "empty")
		if calls := server.Calls("DELETE"); len(calls) > 0 {
			t.Errorf("sent %q", calls)
		}
	})
}

func TestSharedNameIsNotGuessed(t *testing.T) {
	server := serve(t, "custom")
	twins := fill(server, 2, hosted.Box{Name: "twin"})
	b := open(t, server.Target)
	wantError(t, b.RemoveByName(t.Context(), sdk.Ref{Kind: sdk.Sandbox, Name: "twin"}), sdk.Permanent, "by its id")
	wantListed(t, b, named("twin"), twins...)
}

func TestRetryAfterHoldsBackItsRouteAlone(t *testing.T) {
	inHalfAnHour := time.Now().Add(30 * time.Minute).UTC().Format(http.TimeFormat)
	for header, value := range map[string]string{"Retry-After-sandbox-lifecycle": "1800", "Retry-After": inHalfAnHour, "Retry-After-Ms": "1800000"} {
		server := serve(t, "daytona")
		b, box := open(t, "daytona"), server.Add(hosted.Box{})
		server.Fail("DELETE", http.StatusTooManyRequests, header, value)
		for range 2 {
			err := b.RemoveByName(t.Context(), refOf(box))
			wantError(t, err, sdk.Transient, "429")
			if wait := b.Classify(err).Wait; (wait - 30*time.Minute).Abs() > 2*time.Minute {
				t.Errorf("%s: %s gave the wait %s", header, value, wait)
			}
		}
		if calls := server.Calls("DELETE"); len(calls) != 1 {
			t.Errorf("sent %q, want no second delete", calls)
		}
		_, err := b.SetDeadline(t.Context(), sdk.DeadlineRequest{Ref: refOf(box), Deadline: time.Now().Add(time.Hour)})
		rig.Check(t, err)
	}
}

func TestProfileWithoutGetConfirmsByListing(t *testing.T) {
	server := serve(t, "e2b")
	b := open(t, edited(t, server, "  request: GET /sandboxes/{id}", "", "wait: 1s", "wait: 0s"))
	doomed, stuck := fill(server, 20, hosted.Box{}), server.Add(hosted.Box{Stuck: true})
	var removals sync.WaitGroup
	for _, box := range doomed {
		removals.Go(func() {
			if err := b.RemoveByName(t.Context(), refOf(box)); err != nil {
				t.Error(err)
			}
		})
	}
	removals.Wait()
	wantError(t, b.RemoveByName(t.Context(), refOf(stuck)), sdk.Transient, "still there")
	wantListed(t, b, labelled(nil), stuck)
}
