package remoteapi_test

import (
	"context"
	"crypto/rand"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/reaper/reaper/internal/test/hosted"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/sdk"
)

func TestListPagesAndRechecksLabels(t *testing.T) {
	on(t, "e2b daytona custom", func(t *testing.T, server *hosted.Server) {
		odd := sdk.Labels{"owner": "a&b=c+d 100%/é"}
		fill(server, 150, hosted.Box{})
		mine := fill(server, 450, hosted.Box{Labels: ours, State: sdk.Paused})
		fill(server, 3, hosted.Box{Labels: sdk.Labels{sdk.LabelRun: "run12"}})
		fill(server, 3, hosted.Box{Labels: ours, Key: server.OtherKey})
		oddOne := server.Add(hosted.Box{Labels: odd})
		b := open(t, server.Target)
		wantListed(t, b, labelled(ours), mine...)
		if last := server.Calls("")[len(server.Calls(""))-1]; !strings.Contains(last, "run1") {
			t.Errorf("%s does not ask the server to filter", last)
		}
		wantListed(t, b, labelled(odd), oddOne)
		server.SetQuirks(hosted.Quirks{IgnoreFilter: true})
		wantListed(t, b, labelled(ours), mine...)
	})
}

func TestBadPageIsAnErrorNeverAShortList(t *testing.T) {
	secondPage := func(r *http.Request) bool { return r.URL.Query().Has("cursor") }
	for name, c := range map[string]struct {
		status     int
		body, says string
		class      sdk.Class
	}{
		"failed":           {500, `{"message":"boom\u001b[2J"}`, `boom\x1b[2J`, sdk.Transient},
		"not found":        {404, `{}`, "404", sdk.Permanent},
		"HTML":             {200, "\n<html>sign in</html>", "HTML page", sdk.Permanent},
		"empty":            {200, "", "did not answer with JSON", sdk.Permanent},
		"cut off":          {200, `{"items":[{"id":"a"}`, "did not answer with JSON", sdk.Permanent},
		"two values":       {200, `{"items":[]}{"items":[]}`, "did not answer with JSON", sdk.Permanent},
		"error as success": {200, `{"error":"quota"}`, "list.items", sdk.Permanent},
		"older shape":      {200, `[]`, "list.items", sdk.Permanent},
		"no id":            {200, `{"items":[{"name":"a"}]}`, "fields.id", sdk.Permanent},
		"odd labels":       {200, `{"items":[{"id":"a","labels":["x"]}]}`, "fields.labels", sdk.Permanent},
		"odd cursor":       {200, `{"items":[],"nextCursor":{}}`, "no cursor", sdk.Permanent},
		"repeating cursor": {200, `{"items":[],"nextCursor":"again"}`, "cursor repeats", sdk.Permanent},
		"endless":          {200, strings.Repeat(" ", 17<<20), "over 16 MiB", sdk.Permanent},
	} {
		t.Run(name, func(t *testing.T) {
			server := serve(t, "daytona")
			fill(server, 201, hosted.Box{Labels: ours})
			b := open(t, "daytona")
			replace(server, secondPage, c.status, c.body)
			listed, err := b.List(t.Context(), labelled(ours))
			wantError(t, err, c.class, c.says)
			if len(listed) > 0 {
				t.Errorf("got %d sandboxes with the error", len(listed))
			}
		})
	}
}

func TestFreshCursorsForEverAreAnError(t *testing.T) {
	server := serve(t, "e2b")
	b := open(t, "e2b")
	server.Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.Header().Set("X-Next-Token", rand.Text())
		_, _ = io.WriteString(w, `[{"sandboxID":"same"}]`)
	})
	_, err := b.List(t.Context(), labelled(nil))
	wantError(t, err, sdk.Permanent, "does not end")
}

func TestListThatJustFillsAPageIsWhole(t *testing.T) {
	server := serve(t, "e2b")
	b := open(t, "e2b")
	wantListed(t, b, labelled(ours), fill(server, 100, hosted.Box{Labels: ours})...)
}

func TestServerThatCutsItsListIsFoundOut(t *testing.T) {
	server := serve(t, "e2b")
	server.SetQuirks(hosted.Quirks{NoCursor: true})
	fill(server, 98, hosted.Box{})
	mine := fill(server, 1, hosted.Box{Labels: ours})
	b := open(t, "e2b")
	wantListed(t, b, labelled(ours), mine...)

	mine = slices.Concat(mine, fill(server, 5, hosted.Box{Labels: ours}))
	_, err := b.List(t.Context(), labelled(ours))
	wantError(t, err, sdk.Permanent, "raise list.page.size")
	wantListed(t, open(t, edited(t, server, "size: 100", "size: 5000")), labelled(ours), mine...)
}

func TestProfileWithoutPagingNoticesALink(t *testing.T) {
	server := serve(t, "custom")
	fill(server, 60, hosted.Box{})
	_, _, err := tryOpen(t, edited(t, server, "  page:", "  #"))
	wantError(t, err, sdk.Permanent, "links to a next page")
}

func TestMisspeltLabelsFieldIsNoEmptyList(t *testing.T) {
	server := serve(t, "custom")
	b := open(t, edited(t, server, "labels: config.metadata", "labels: metadata"))
	server.Add(hosted.Box{Labels: ours})
	_, err := b.List(t.Context(), labelled(ours))
	wantError(t, err, sdk.Permanent, "check fields.labels")
}

func TestNamesAreNotLeftToALaggingList(t *testing.T) {
	server := serve(t, "daytona")
	server.SetQuirks(hosted.Quirks{ListLag: time.Hour})
	young := server.Add(hosted.Box{Name: "young"})
	lingering := server.Add(hosted.Box{Name: "lingering", Created: time.Now().Add(-2 * time.Hour)})
	b := open(t, "daytona")
	rig.Check(t, b.RemoveByName(t.Context(), refOf(lingering)))
	wantListed(t, b, labelled(nil), lingering)
	wantListed(t, b, named("young", young.ID, "lingering"), young)
}

func TestThrottledPageIsWaitedFor(t *testing.T) {
	server := serve(t, "daytona")
	all := fill(server, 201, hosted.Box{})
	b := open(t, "daytona")
	var throttled atomic.Bool
	replace(server, func(r *http.Request) bool { return r.URL.Query().Has("cursor") && !throttled.Swap(true) },
		http.StatusTooManyRequests, "{}", "Retry-After-authenticated", "1")
	began := time.Now()
	wantListed(t, b, labelled(nil), all...)
	if calls := server.Calls(""); time.Since(began) < time.Second || len(calls) != 4 {
		t.Errorf("made %q in %s, want only the second page repeated, after a second", calls, time.Since(began))
	}
}

func TestCallsArePaced(t *testing.T) {
	server := serve(t, "custom")
	b := open(t, edited(t, server, "per_second: 1000, burst: 1000", "per_second: 0.001, burst: 2"))
	wantListed(t, b, labelled(nil))
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	_, err := b.List(ctx, labelled(nil))
	wantError(t, err, sdk.Transient, "was not sent")
	if calls := server.Calls(""); len(calls) != 2 {
		t.Errorf("the server got %q, want the burst alone", calls)
	}
}

// A young sandbox must not look old because this machine's clock is ahead of the provider's.
func TestAgesSurviveClockSkew(t *testing.T) {
	on(t, "e2b custom", func(t *testing.T, server *hosted.Server) {
		server.SetQuirks(hosted.Quirks{ClockSkew: -3 * time.Hour})
		box := server.Add(hosted.Box{})
		if age := time.Since(wantListed(t, open(t, server.Target), labelled(nil), box)[0].Created); age.Abs() > time.Minute {
			t.Errorf("a new sandbox is %s old", age)
		}
	})
}

func TestTimesAsProvidersSpellThem(t *testing.T) {
	server := serve(t, "e2b")
	b, known := open(t, "e2b"), time.Date(2026, 3, 1, 10, 0, 0, 0, time.UTC)
	for spelt, want := range map[string]time.Time{
		`"2026-03-01T12:00:00+02:00"`: known, `"2026-03-01 10:00:00z"`: known, `1772359200`: known, `"1772359200000"`: known,
		`1772359200000000000`: known, `"2026-03-01T10:00:00"`: {}, `"0001-01-01T00:00:00Z"`: {}, `0`: {}, `86400`: {}, `null`: {}, `"NaN"`: {},
	} {
		replace(server, always, http.StatusOK, `[{"sandboxID":"a","startedAt":`+spelt+`}]`)
		if got := wantListed(t, b, labelled(nil), hosted.Box{ID: "a"})[0].Created; !got.Equal(want) {
			t.Errorf("read %s as %s, want %s", spelt, got, want)
		}
	}
}

func TestRepeatedFilter(t *testing.T) {
	server := serve(t, "custom")
	box := server.Add(hosted.Box{Labels: sdk.Labels{"a": "1", "b": "2"}})
	fill(server, 2, hosted.Box{})
	wantListed(t, open(t, edited(t, server, "style: prefixed, param: metadata", "style: repeated, param: tags")), labelled(box.Labels), box)
	if last := server.Calls("")[1]; !strings.Contains(last, "tags=a%3A1&tags=b%3A2") {
		t.Errorf("asked %s", last)
	}
}
