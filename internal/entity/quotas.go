package entity

import (
	"errors"
	"sync"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/ratelimit"
)

// ErrTooManyRequests comes as a model.CallerError.
var ErrTooManyRequests = errors.New("too many requests")

var noLimits = &TenantLimits{}

// quotas keeps in memory each tenant's limits and how near it is to them.
type quotas struct {
	mu       sync.RWMutex
	profiles map[uuid.UUID]*TenantLimits
	tenants  map[uuid.UUID]tenantState
}

// tenantState is replaced whole when the tenant's limits change.
type tenantState struct {
	profile uuid.UUID
	limits  *TenantLimits
	known   bool
	closed  bool
	// full spares the database a count for each report of a device that cannot be registered.
	full bool
	// limiters has a *ratelimit.Limiter under the id of the tenant, and of each customer that has called.
	limiters *sync.Map
}

func newQuotas() *quotas {
	return &quotas{profiles: map[uuid.UUID]*TenantLimits{}, tenants: map[uuid.UUID]tenantState{}}
}

func (q *quotas) of(tenant uuid.UUID) tenantState {
	q.mu.RLock()
	defer q.mu.RUnlock()
	if state := q.tenants[tenant]; state.known {
		return state
	}
	return tenantState{limits: noLimits}
}

func (q *quotas) restart(tenant, profile uuid.UUID, closed bool) {
	q.tenants[tenant] = tenantState{profile: profile, limits: q.profiles[profile], known: true, closed: closed, limiters: &sync.Map{}}
}

func (q *quotas) putTenant(tenant *Tenant) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.restart(tenant.ID, tenant.ProfileID, tenant.Closed)
}

func (q *quotas) putProfile(id uuid.UUID, limits *TenantLimits) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.profiles[id] = limits
	for tenant, state := range q.tenants {
		if state.profile == id {
			q.restart(tenant, id, state.closed)
		}
	}
}

// remove forgets a tenant or a profile.
func (q *quotas) remove(id uuid.UUID) {
	q.mu.Lock()
	defer q.mu.Unlock()
	delete(q.tenants, id)
	delete(q.profiles, id)
}

func (q *quotas) setFull(tenant uuid.UUID, full bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if state := q.tenants[tenant]; state.known {
		state.full = full
		q.tenants[tenant] = state
	}
}

// observe notes that a device which is deleted or moved may leave room for another.
func (q *quotas) observe(tx *db.Tx, change Change) error {
	if old, ok := change.Old.(Device); ok {
		tx.AfterCommit(func() { q.setFull(old.TenantID, false) })
	}
	return nil
}

// refusal tells why the tenant can register no device, as far as memory knows.
func (t tenantState) refusal() error {
	switch {
	case !t.known || t.closed:
		return errTenantClosed
	case t.full:
		return &LimitError{auth.TypeDevice, t.limits.MaxDevices}
	}
	return nil
}

// allow counts a request of owner, who is the tenant or one of its customers.
func (t tenantState) allow(owner uuid.UUID, rate ratelimit.Rate) bool {
	if !t.known || owner == uuid.Nil {
		return true
	}
	limiter, ok := t.limiters.Load(owner)
	if !ok {
		limiter, _ = t.limiters.LoadOrStore(owner, rate.NewLimiter())
	}
	return limiter.(*ratelimit.Limiter).Allow(1)
}

// TenantLimits reads from memory and never gives nil. The result must not be
// changed; it is another pointer once the limits have been.
func (s *Service) TenantLimits(tenant uuid.UUID) *TenantLimits { return s.quotas.of(tenant).limits }

// AdmitRequest counts a REST request against the rates of the caller's customer and tenant.
func (s *Service) AdmitRequest(caller auth.Caller) error {
	// The customer comes first, so that what it is refused costs the tenant nothing.
	switch state := s.quotas.of(caller.TenantID); {
	case !state.allow(caller.CustomerID, state.limits.CustomerREST):
		return tooManyRequests("customer", state.limits.CustomerREST)
	case !state.allow(caller.TenantID, state.limits.TenantREST):
		return tooManyRequests("tenant", state.limits.TenantREST)
	}
	return nil
}

func tooManyRequests(owner string, rate ratelimit.Rate) error {
	return &model.CallerError{Kind: ErrTooManyRequests, Message: "Too many requests: the " + owner + "'s limit is " + rate.String() + " (count:seconds)"}
}
