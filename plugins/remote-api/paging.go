package remoteapi

import (
	"context"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/reaper/reaper/plugins/remote-api/internal/profile"
	"github.com/reaper/reaper/sdk"
)

const (
	maxItems = 1_000_000
	// maxStalePages ends a server that hands out fresh cursors for ever, and no sandbox with them.
	maxStalePages = 1000
	maxPasses     = 6
)

var plainLabel = regexp.MustCompile(`^[A-Za-z0-9._-]+$`)

type page struct {
	boxes []sdk.Resource
	// places has a checksum of each item's id, also of those in a final state.
	places []uint32
	next   string
}

// pass is one reading of a list, from its first page to its last.
type pass struct {
	boxes []sdk.Resource
	// places has a checksum of every item's id. It is true for those that were before the last page.
	places map[uint32]bool
	paged  bool
}

// listAll returns every sandbox that carries the labels.
//
// Where a cursor counts items or pages, a delete from a page that was read moves an item of the next
// one past the reader. So a pass is whole only if the following pass finds all of those pages' items.
func (b *backend) listAll(ctx context.Context, labels sdk.Labels) ([]sdk.Resource, error) {
	paging, asked := b.profile.List.Page, labels
	if paging.Size > 0 && !b.pages.Load() {
		// A server that does not page may filter after it has cut its list, which hides the cut.
		asked = nil
	}
	var earlier pass
	for range maxPasses {
		latest, err := b.pass(ctx, asked, labels)
		switch {
		case err != nil || !latest.paged || paging.Stable || paging.NextItem != "":
			return latest.boxes, err
		case earlier.paged && latest.confirms(earlier):
			return earlier.boxes, nil
		}
		earlier = latest
	}
	return nil, sdk.Retry(fmt.Errorf("%s lost sandboxes during each of %d readings, so its pages may have skipped some; "+
		"add list.filter, raise list.page.size, or set list.page.stable if its cursor is no count", b.profile.List.Request, maxPasses), 0)
}

func (p pass) confirms(earlier pass) bool {
	for place, beforeLast := range earlier.places {
		if _, there := p.places[place]; beforeLast && !there {
			return false
		}
	}
	return true
}

func (b *backend) pass(ctx context.Context, asked, labels sdk.Labels) (pass, error) {
	p := pass{places: map[uint32]bool{}}
	ids, cursors, stale := map[string]bool{}, map[string]bool{}, 0
	for cursor := ""; ; p.paged = true {
		page, err := b.page(ctx, asked, cursor, b.profile.List.Page.Size)
		if err != nil {
			return pass{}, err
		}
		met := len(p.places)
		for _, place := range page.places {
			p.places[place] = p.places[place] || page.next != ""
		}
		for _, box := range page.boxes {
			if box.Labels.Contain(labels) && !ids[box.ID] {
				ids[box.ID], p.boxes = true, append(p.boxes, box)
			}
		}
		if stale++; len(p.places) > met {
			stale = 0
		}
		switch {
		case page.next == "":
			if err := b.checkLast(ctx, page); err != nil {
				return pass{}, err
			}
			return p, nil
		case cursors[page.next] || stale > maxStalePages:
			return pass{}, fmt.Errorf("%s does not end: its cursor repeats or leads nowhere; check list.page", b.profile.List.Request)
		case len(p.places) > maxItems:
			return pass{}, fmt.Errorf("%s has more than %d sandboxes; use more labels", b.profile.List.Request, maxItems)
		}
		cursor, cursors[page.next] = page.next, true
	}
}

// checkLast tells a list that just fills its only page from one that the server cut off there.
func (b *backend) checkLast(ctx context.Context, last page) error {
	size := b.profile.List.Page.Size
	if size == 0 || len(last.places) != size || b.pages.Load() || b.profile.List.Page.MoreField != "" {
		return nil
	}
	shorter, err := b.page(ctx, nil, "", size/2)
	if err != nil || shorter.next != "" {
		return err
	}
	return fmt.Errorf("%s stops at %d sandboxes and gives no cursor, so more may be hidden; raise list.page.size in a copy of the profile", b.profile.List.Request, size)
}

func (b *backend) page(ctx context.Context, labels sdk.Labels, cursor string, size int) (page, error) {
	list := b.profile.List
	call := b.api.newCall(list.Request, nil, nil)
	call.query = filterQuery(list.Filter, labels)
	if list.Page.SizeParam != "" {
		call.query.Set(list.Page.SizeParam, strconv.Itoa(size))
	}
	if cursor != "" {
		call.query.Set(list.Page.CursorParam, cursor)
	}
	reply, err := b.api.read(ctx, call)
	if err != nil {
		return page{}, err
	}
	return b.readPage(reply)
}

func (b *backend) readPage(reply *reply) (p page, err error) {
	root, err := reply.json()
	if err != nil {
		return p, err
	}
	value, found := b.profile.List.Items.Within(root)
	items, isArray := value.([]any)
	if !found || !isArray && value != nil { // Servers written in Go send null for none.
		return p, fmt.Errorf("%s answered with no array of sandboxes at %q; check the URL, and list.items", reply.request, "."+b.profile.List.Items)
	}
	for _, item := range items {
		box, present, err := b.readItem(item, reply)
		if err != nil {
			return p, err
		}
		if p.places = append(p.places, crc32.ChecksumIEEE([]byte(box.ID))); present {
			p.boxes = append(p.boxes, box)
		}
	}
	if p.next, err = nextCursor(b.profile.List.Page, reply, root, items); err != nil {
		return p, fmt.Errorf("%s: %w; check list.page", reply.request, err)
	}
	if p.next != "" {
		b.pages.Store(true)
	}
	return p, nil
}

// filterQuery only saves traffic, since labels are checked again. So it leaves out those that
// need escaping, on which servers of one API differ.
func filterQuery(filter profile.Filter, labels sdk.Labels) url.Values {
	query, plain := url.Values{}, sdk.Labels{}
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		value := labels[key]
		if !plainLabel.MatchString(key) || !plainLabel.MatchString(value) {
			continue
		}
		switch filter.Style {
		case profile.Packed:
			pairs = append(pairs, key+"="+value)
			query.Set(filter.Param, strings.Join(pairs, "&"))
		case profile.JSON:
			plain[key] = value
			encoded, _ := json.Marshal(plain) // Strings always encode.
			query.Set(filter.Param, string(encoded))
		case profile.Prefixed:
			query.Set(filter.Param+"."+key, value)
		case profile.Repeated:
			query.Add(filter.Param, key+":"+value)
		}
	}
	return query
}
