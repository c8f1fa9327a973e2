package conformance

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/reaper/reaper/sdk"
)

// Memory is a backend whose resources are only entries in this process. It has sandboxes, networks
// and volumes, with labels, Create and SetDeadline. The zero value is empty and ready.
type Memory struct {
	mu        sync.Mutex
	resources []sdk.Resource
}

var _ interface {
	sdk.Backend
	sdk.Creator
	sdk.DeadlineSetter
} = (*Memory)(nil)

func memoryKinds() []sdk.Kind { return []sdk.Kind{sdk.Sandbox, sdk.Network, sdk.Volume} }

// Open is an [sdk.Opener]. Every target is m.
func (m *Memory) Open(context.Context, sdk.OpenRequest) (sdk.Backend, sdk.Description, error) {
	return m, sdk.Description{
		Endpoint: "memory",
		Local:    true,
		Kinds:    memoryKinds(),
		Capabilities: sdk.Capabilities{
			Labels:       true,
			Create:       true,
			CreateStates: []sdk.State{sdk.Stopped, sdk.Paused},
			SetDeadline:  true,
			DeadlineStep: time.Millisecond,
		},
	}, nil
}

// List implements [sdk.Backend].
func (m *Memory) List(_ context.Context, filter sdk.Filter) ([]sdk.Resource, error) {
	defer m.lock()()
	found := filter.Select(m.resources)
	for i := range found {
		found[i].Labels = maps.Clone(found[i].Labels)
	}
	return found, checkMemoryKind(filter.Kind)
}

// RemoveByName implements [sdk.Backend].
func (m *Memory) RemoveByName(_ context.Context, ref sdk.Ref) error {
	defer m.lock()()
	i, err := m.find(ref)
	if err == nil {
		m.resources = slices.Delete(m.resources, i, i+1)
	}
	return err
}

// Classify implements [sdk.Backend].
func (*Memory) Classify(err error) sdk.Verdict { return sdk.Classify(err) }

// Create implements [sdk.Creator].
func (m *Memory) Create(_ context.Context, req sdk.CreateRequest) (sdk.Resource, error) {
	defer m.lock()()
	id := strings.ToLower(rand.Text())
	ref := sdk.Ref{Kind: cmp.Or(req.Kind, sdk.Sandbox), Name: cmp.Or(req.Name, id)}
	if _, err := m.find(ref); !isGone(err) {
		return sdk.Resource{}, cmp.Or(err, fmt.Errorf("the name %q is taken", ref.Name))
	}
	ref.ID = id
	made := sdk.Resource{Ref: ref, State: cmp.Or(req.State, sdk.Running), Labels: maps.Clone(req.Labels), Created: time.Now(), Deadline: req.Deadline}
	m.resources = append(m.resources, made)
	made.Labels = req.Labels
	return made, nil
}

// SetDeadline implements [sdk.DeadlineSetter].
func (m *Memory) SetDeadline(_ context.Context, req sdk.DeadlineRequest) (time.Time, error) {
	defer m.lock()()
	i, err := m.find(req.Ref)
	if err != nil {
		return time.Time{}, err
	}
	m.resources[i].Deadline = req.Deadline
	return req.Deadline, nil
}

// lock also deletes what is past its deadline, so that no timer is needed.
func (m *Memory) lock() (unlock func()) {
	m.mu.Lock()
	now := time.Now()
	m.resources = slices.DeleteFunc(m.resources, func(r sdk.Resource) bool { return !r.Deadline.IsZero() && r.Deadline.Before(now) })
	return m.mu.Unlock
}

func (m *Memory) find(ref sdk.Ref) (int, error) {
	i := slices.IndexFunc(m.resources, func(r sdk.Resource) bool { return r.Kind == ref.Kind && r.Is(cmp.Or(ref.ID, ref.Name)) })
	if i < 0 {
		return i, cmp.Or(checkMemoryKind(ref.Kind), fmt.Errorf("%s %q: %w", ref.Kind, ref.Name, sdk.ErrGone))
	}
	return i, nil
}

func checkMemoryKind(kind sdk.Kind) error {
	if !slices.Contains(memoryKinds(), kind) {
		return fmt.Errorf("the memory backend has no kind %q", kind)
	}
	return nil
}
