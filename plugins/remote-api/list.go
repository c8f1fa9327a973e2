package remoteapi

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/reaper/reaper/plugins/remote-api/internal/profile"
	"github.com/reaper/reaper/sdk"
)

// errUnsettled means that a get could not tell whether a sandbox exists, and a listing must.
var errUnsettled = errors.New("the provider's get does not settle it")

func (b *backend) List(ctx context.Context, filter sdk.Filter) ([]sdk.Resource, error) {
	if filter.Kind != sdk.Sandbox {
		return nil, nil
	}
	if len(filter.Labels) > 0 && b.profile.Fields.Labels == "" {
		return nil, errors.New("the profile has no fields.labels, so it cannot select by label")
	}
	if len(filter.Names) == 0 {
		return b.listAll(ctx, filter.Labels)
	}
	boxes, err := b.lookUp(ctx, filter.Names)
	return filter.Select(boxes), err
}

// lookUp asks for each name by itself where it can: lists lag, and a name missing from the answer
// is forgotten.
func (b *backend) lookUp(ctx context.Context, names []string) ([]sdk.Resource, error) {
	var (
		mu        sync.Mutex
		boxes     []sdk.Resource
		unsettled []string
	)
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(b.profile.Concurrency)
	for _, name := range names {
		group.Go(func() error {
			box, err := b.get(groupCtx, name)
			mu.Lock()
			defer mu.Unlock()
			switch {
			case err == nil:
				boxes = append(boxes, box)
			case errors.Is(err, errUnsettled), errors.Is(err, sdk.ErrGone) && !b.getFindsEveryName():
				unsettled = append(unsettled, name)
			case !errors.Is(err, sdk.ErrGone):
				return err
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	if len(unsettled) > 0 {
		all, err := b.everything(ctx)
		if err != nil {
			return nil, err
		}
		// What a get found gone by its id only lingers in the list.
		gotten := !b.profile.Get.Request.IsZero()
		for _, box := range (sdk.Filter{Kind: sdk.Sandbox, Names: unsettled}).Select(all) {
			if gotten {
				if _, err := b.get(ctx, box.ID); errors.Is(err, sdk.ErrGone) {
					continue
				}
			}
			boxes = append(boxes, box)
		}
	}
	slices.SortStableFunc(boxes, func(a, b sdk.Resource) int { return strings.Compare(a.ID, b.ID) })
	return slices.CompactFunc(boxes, func(a, b sdk.Resource) bool { return a.ID == b.ID }), nil
}

// getFindsEveryName is false too where a sandbox loses its name before it is gone.
func (b *backend) getFindsEveryName() bool {
	return b.profile.Fields.Name == "" || b.profile.Get.ByName && b.profile.Delete.RenamesTo.IsZero()
}

// get returns the sandbox with exactly this name or id, sdk.ErrGone or errUnsettled.
func (b *backend) get(ctx context.Context, name string) (sdk.Resource, error) {
	if b.profile.Get.Request.IsZero() || !fitsInPath(name) {
		return sdk.Resource{}, errUnsettled
	}
	reply, err := b.api.read(ctx, b.api.newCall(b.profile.Get.Request, nil, profile.Values{"id": name}))
	switch status := statusOf(err); {
	case provesAbsence(err) && b.gets.Load():
		return sdk.Resource{}, sdk.ErrGone
	case status/100 == 4 && status != http.StatusUnauthorized && sdk.Classify(err).Class == sdk.Permanent:
		return sdk.Resource{}, errUnsettled // A malformed id, or a name that is another route's.
	case err != nil:
		return sdk.Resource{}, err
	}
	box, present, err := b.readOne(reply, b.profile.Get.Item)
	if err != nil || !box.Is(name) { // Some servers answer to a part of an id.
		return sdk.Resource{}, errUnsettled
	}
	b.gets.Store(true)
	if !present {
		return sdk.Resource{}, sdk.ErrGone
	}
	return box, nil
}

func (b *backend) readOne(reply *reply, at profile.Path) (box sdk.Resource, present bool, err error) {
	root, err := reply.json()
	if err != nil {
		return box, false, err
	}
	item, _ := at.Within(root)
	return b.readItem(item, reply)
}

// fitsInPath refuses what a server might decode into another path, however it is escaped.
func fitsInPath(name string) bool {
	return strings.Trim(name, ".") != "" && len(name) <= 256 &&
		!strings.ContainsFunc(name, func(r rune) bool { return r < ' ' || strings.ContainsRune(`/\%`, r) })
}

// find returns the one sandbox that ref means, or sdk.ErrGone.
func (b *backend) find(ctx context.Context, ref sdk.Ref) (sdk.Resource, error) {
	if ref.ID != "" {
		return b.findID(ctx, ref.ID)
	}
	if ref.Name == "" {
		return sdk.Resource{}, errors.New("a sandbox's name cannot be empty")
	}
	boxes, err := b.lookUp(ctx, []string{ref.Name})
	switch {
	case err != nil:
		return sdk.Resource{}, err
	case len(boxes) == 0:
		return sdk.Resource{}, sdk.ErrGone
	case len(boxes) > 1:
		return sdk.Resource{}, errors.New("several sandboxes have this name; name one by its id")
	}
	return boxes[0], nil
}

func (b *backend) findID(ctx context.Context, id string) (sdk.Resource, error) {
	box, err := b.get(ctx, id)
	if err == nil && box.ID == id || err != nil && !errors.Is(err, errUnsettled) {
		return box, err
	}
	all, err := b.everything(ctx)
	if err != nil {
		return sdk.Resource{}, err
	}
	if i := slices.IndexFunc(all, func(box sdk.Resource) bool { return box.ID == id }); i >= 0 {
		return all[i], nil
	}
	return sdk.Resource{}, sdk.ErrGone
}
