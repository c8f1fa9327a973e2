package remoteapi

import (
	"context"
	"encoding/json"
	"errors"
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
)

var (
	plainLabel = regexp.MustCompile(`^[A-Za-z0-9._-]+$`)
	nextLink   = regexp.MustCompile(`<([^>]*)>[^<]*\brel="?next\b`)
)

type page struct {
	boxes []sdk.Resource
	// length also counts the sandboxes in a final state.
	length int
	next   string
}

// listAll returns every sandbox that carries the labels.
func (b *backend) listAll(ctx context.Context, labels sdk.Labels) ([]sdk.Resource, error) {
	asked, size := labels, b.profile.List.Page.Size
	if size > 0 && !b.pages.Load() {
		// A server that does not page may filter after it has cut its list, which hides the cut.
		asked = nil
	}
	var boxes []sdk.Resource
	ids, cursors, stale := map[string]bool{}, map[string]bool{}, 0
	// Of other people's sandboxes, a checksum is enough to tell that the list moves on.
	others := map[uint32]struct{}{}
	for cursor := ""; ; {
		page, err := b.page(ctx, asked, cursor, size)
		if err != nil {
			return nil, err
		}
		met := len(ids) + len(others)
		for _, box := range page.boxes {
			if !box.Labels.Contain(labels) {
				others[crc32.ChecksumIEEE([]byte(box.ID))] = struct{}{}
			} else if !ids[box.ID] {
				ids[box.ID], boxes = true, append(boxes, box)
			}
		}
		if stale++; len(ids)+len(others) > met {
			stale = 0
		}
		switch {
		case page.next == "":
			if err := b.checkLast(ctx, page); err != nil {
				return nil, err
			}
			return boxes, nil
		case cursors[page.next] || stale > maxStalePages:
			return nil, fmt.Errorf("%s does not end: its cursor repeats or leads nowhere; check list.page", b.profile.List.Request)
		case len(ids)+len(others) > maxItems:
			return nil, fmt.Errorf("%s has more than %d sandboxes; use more labels", b.profile.List.Request, maxItems)
		}
		cursor, cursors[page.next] = page.next, true
	}
}

// checkLast tells a list that just fills its only page from one that the server cut off there.
func (b *backend) checkLast(ctx context.Context, last page) error {
	size := b.profile.List.Page.Size
	if size == 0 || last.length != size || b.pages.Load() {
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
	p.length = len(items)
	for _, item := range items {
		box, present, err := b.readItem(item, reply)
		if err != nil {
			return p, err
		}
		if present {
			p.boxes = append(p.boxes, box)
		}
	}
	if p.next, err = nextCursor(b.profile.List.Page, reply, root); err != nil {
		return p, fmt.Errorf("%s: %w; check list.page", reply.request, err)
	}
	if p.next != "" {
		b.pages.Store(true)
	}
	return p, nil
}

func nextCursor(paging profile.Page, reply *reply, root any) (string, error) {
	var link string
	if match := nextLink.FindStringSubmatch(strings.Join(reply.header.Values("Link"), ",")); match != nil {
		link = match[1]
	}
	next := reply.header.Get(paging.NextHeader)
	value, _ := paging.NextField.Get(root)
	switch {
	case paging.CursorParam == "" && link != "":
		return "", errors.New("the reply links to a next page, but the profile has no paging")
	case strings.EqualFold(paging.NextHeader, "Link"):
		next = link
	case value != nil && value != false:
		var ok bool
		if next, ok = profile.Scalar(value); !ok {
			return "", fmt.Errorf("%q is no cursor", paging.NextField)
		}
	}
	// Of a URL, only the cursor is taken: the server does not choose where the key goes next.
	if address, err := url.Parse(next); err == nil && address.Query().Has(paging.CursorParam) {
		return address.Query().Get(paging.CursorParam), nil
	}
	return next, nil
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
