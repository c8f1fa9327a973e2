package remoteapi

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/reaper/reaper/plugins/remote-api/internal/profile"
)

var (
	nextLink = regexp.MustCompile(`<([^>]*)>[^<]*\brel="?next\b`)
	// These are how APIs commonly say that a list goes on.
	moreKey   = regexp.MustCompile(`(?i)^(has_?(more|next)\w*|more|(is_?)?truncated)$`)
	cursorKey = regexp.MustCompile(`(?i)^next_?(page)?_?(cursor|token|url|offset)?$`)
)

// nextCursor returns "" after a list's last page.
func nextCursor(paging profile.Page, reply *reply, root any, items []any) (string, error) {
	more, _ := paging.MoreField.Get(root)
	if _, isFlag := more.(bool); paging.MoreField != "" && !isFlag {
		return "", fmt.Errorf("%q is neither true nor false", paging.MoreField)
	}
	if more == false {
		return "", nil
	}
	if paging.NextItem != "" && len(items) > 0 {
		if next := paging.NextItem.Text(items[len(items)-1]); next != "" {
			return next, nil
		}
		return "", fmt.Errorf("the last item has no %q", paging.NextItem)
	}
	next, err := namedCursor(paging, reply, root)
	switch {
	case next != "" || err != nil:
		return next, err
	case more == true:
		return "", fmt.Errorf("%q says that there is more, but there is no cursor", paging.MoreField)
	}
	if sign := signOfMore(root); sign != "" && len(items) > 0 {
		return "", fmt.Errorf("%q says that there is more, but the profile finds no cursor", sign)
	}
	return "", nil
}

func namedCursor(paging profile.Page, reply *reply, root any) (string, error) {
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

// signOfMore returns the key, in a reply or in an object directly within it, that says that the list
// goes on. A flag outweighs a cursor, which some APIs give on the last page too.
func signOfMore(root any) (key string) {
	top, _ := root.(map[string]any)
	objects := []map[string]any{top}
	for _, name := range slices.Sorted(maps.Keys(top)) {
		if inner, ok := top[name].(map[string]any); ok {
			objects = append(objects, inner)
		}
	}
	denied := false
	for _, object := range objects {
		for name, value := range object {
			switch cursor, _ := profile.Scalar(value); {
			case moreKey.MatchString(name) && value == true:
				return name
			case moreKey.MatchString(name) && value == false:
				denied = true
			case cursorKey.MatchString(name) && !slices.Contains([]string{"", "0", "-1", "false"}, cursor):
				key = name
			}
		}
	}
	if denied {
		return ""
	}
	return key
}
