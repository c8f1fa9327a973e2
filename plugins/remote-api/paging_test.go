package remoteapi_test

import (
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/reaper/reaper/internal/test/hosted"
	"github.com/reaper/reaper/sdk"
)

const linkPaging = "page: {size: 50, size_param: per_page, cursor_param: after, next_header: Link}"

// shelf stands in for the custom provider's list. It has two boxes to a page, and ignores filters.
type shelf struct {
	mu  sync.Mutex
	ids []string
	// afterFirstPage is what strangers do meanwhile.
	afterFirstPage func()
}

// serve puts the run's box, "mine", on the second of several pages.
func (s *shelf) serve(server *hosted.Server, start func(after string) int, paging func(more bool, end int) map[string]any) {
	s.ids = []string{"a", "b", "mine", "c", "d", "e", "f", "g", "h", "i"}
	server.Intercept(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		s.mu.Lock()
		defer s.mu.Unlock()
		from := start(r.URL.Query().Get("after"))
		end, boxes := min(from+2, len(s.ids)), []any{}
		for _, id := range s.ids[from:end] {
			boxes = append(boxes, map[string]any{"uid": id, "config": map[string]any{"metadata": map[string]sdk.Labels{"mine": ours}[id]}})
		}
		reply := paging(end < len(s.ids), end)
		reply["data"] = map[string]any{"boxes": boxes}
		_ = json.NewEncoder(w).Encode(reply)
		if from == 0 && s.afterFirstPage != nil {
			s.afterFirstPage()
		}
	})
}

func TestADeleteBetweenTwoPagesHidesNothing(t *testing.T) {
	server, s := serve(t, "custom"), &shelf{}
	s.serve(server, func(after string) int { offset, _ := strconv.Atoi(after); return offset }, func(more bool, end int) map[string]any {
		return map[bool]map[string]any{true: {"next": end}, false: {}}[more]
	})
	b := open(t, edited(t, server, linkPaging, "page: {cursor_param: after, next_field: next}"))
	s.afterFirstPage = sync.OnceFunc(func() { s.ids = s.ids[1:] })
	wantListed(t, b, labelled(ours), hosted.Box{ID: "mine"})

	s.afterFirstPage = func() { s.ids = s.ids[1:] }
	_, err := b.List(t.Context(), labelled(ours))
	wantError(t, err, sdk.Transient, "may have skipped")
}

func TestTheLastIDAsTheCursor(t *testing.T) {
	server, s := serve(t, "custom"), &shelf{}
	s.serve(server, func(after string) int { return slices.Index(s.ids, after) + 1 }, func(more bool, _ int) map[string]any {
		return map[string]any{"has_more": more}
	})
	for _, paging := range []string{"next_item: uid, more_field: has_more", "next_item: uid"} {
		wantListed(t, open(t, edited(t, server, linkPaging, "page: {cursor_param: after, "+paging+"}")), labelled(ours), hosted.Box{ID: "mine"})
	}
	for paging, says := range map[string]string{
		"": `"has_more" says that there is more`,
		"page: {cursor_param: after, next_field: next}":                       `"has_more" says that there is more`,
		"page: {cursor_param: after, next_field: next, more_field: has_more}": "there is no cursor",
		"page: {cursor_param: after, next_item: uid, more_field: hasMore}":    "neither true nor false",
		"page: {cursor_param: after, next_item: id}":                          `has no "id"`,
	} {
		_, _, err := tryOpen(t, edited(t, server, linkPaging, paging))
		wantError(t, err, sdk.Permanent, says)
	}
}

func TestAProfileWithoutPagingNoticesACursor(t *testing.T) {
	server := serve(t, "custom")
	unpaged := edited(t, server, linkPaging, "")
	for rest, goesOn := range map[string]bool{
		`"nextPageToken":"x"`: true, `"meta":{"next_cursor":"x"}`: true, `"pageInfo":{"hasNextPage":true}`: true,
		`"next":null`: false, `"next_page":0`: false, `"next_cursor":"x","has_more":false`: false,
	} {
		replace(server, always, http.StatusOK, `{"data":{"boxes":[{"uid":1}]},`+rest+`}`)
		if _, _, err := tryOpen(t, unpaged); (err != nil) != goesOn {
			t.Errorf("%s gave %v", rest, err)
		}
	}
}
