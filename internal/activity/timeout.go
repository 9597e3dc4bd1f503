package activity

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/attribute"
	"github.com/millrace/millrace/internal/model"
)

const (
	defaultTimeout = 600_000
	// maxTimeout keeps any number within an int64.
	maxTimeout = 1 << 53
)

// tenant is shared by the records of its devices.
type tenant struct {
	id uuid.UUID
	// timeouts belongs to Run, and is nil until that has come to the tenant.
	timeouts *attribute.Column
}

func (r *record) timeout() int64 {
	if datum, set := r.tenant.timeouts.Get(r.id); set {
		if number, _ := datum.Value.Number(); number >= 1 {
			return int64(min(number, maxTimeout))
		}
	}
	return defaultTimeout
}

// tenants are those that have had a device.
type tenants struct {
	mu    sync.Mutex
	known map[uuid.UUID]*tenant
}

func (t *tenants) of(id uuid.UUID) *tenant {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.known == nil {
		t.known = map[uuid.UUID]*tenant{}
	}
	if t.known[id] == nil {
		t.known[id] = &tenant{id: id}
	}
	return t.known[id]
}

func (t *tenants) remove(id uuid.UUID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.known, id)
}

func (t *tenants) loadTimeouts(ctx context.Context, attributes *attribute.Service) (err error) {
	t.mu.Lock()
	all := slices.Collect(maps.Values(t.known))
	t.mu.Unlock()
	for _, one := range all {
		if one.timeouts == nil && err == nil {
			one.timeouts, err = attributes.Column(ctx, one.id, model.ServerScope, keyTimeout)
		}
	}
	return err
}
