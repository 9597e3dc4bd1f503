package ws

import (
	"cmp"
	"fmt"
	"sync"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/entity"
)

// These hold where the tenant's profile sets no limit.
const (
	defaultTenantSessions      = 2000
	defaultUserSessions        = 200
	defaultTenantSubscriptions = 100_000
	defaultUserSubscriptions   = 10_000
	defaultQueueLength         = 50_000
)

// holder is someone whose sessions and subscriptions are counted.
type holder struct {
	kind string
	id   uuid.UUID
}

// quota is the most that one holder may have.
type quota struct {
	holder
	most int64
}

// quotas are a limit for each kind of holder.
type quotas struct{ tenant, customer, user, publicUser int64 }

// of gives those that apply to caller. A public user stands for many people, who by default get half of their tenant's.
func (q quotas) of(caller auth.Caller) []quota {
	user := quota{holder{"user", caller.UserID}, q.user}
	if caller.Public {
		user = quota{holder{"public user", caller.CustomerID}, cmp.Or(q.publicUser, q.tenant/2)}
	}
	applying := []quota{user, {holder{"tenant", caller.TenantID}, q.tenant}}
	if caller.CustomerID != uuid.Nil && q.customer > 0 {
		applying = append(applying, quota{holder{"customer", caller.CustomerID}, q.customer})
	}
	return applying
}

func sessionQuotas(limits *entity.TenantLimits) quotas {
	return quotas{
		tenant: cmp.Or(limits.MaxWsSessionsPerTenant, defaultTenantSessions), customer: limits.MaxWsSessionsPerCustomer,
		user: cmp.Or(limits.MaxWsSessionsPerRegularUser, defaultUserSessions), publicUser: limits.MaxWsSessionsPerPublicUser,
	}
}

func subscriptionQuotas(limits *entity.TenantLimits) quotas {
	return quotas{
		tenant: cmp.Or(limits.MaxWsSubscriptionsPerTenant, defaultTenantSubscriptions), customer: limits.MaxWsSubscriptionsPerCustomer,
		user: cmp.Or(limits.MaxWsSubscriptionsPerRegularUser, defaultUserSubscriptions), publicUser: limits.MaxWsSubscriptionsPerPublicUser,
	}
}

// census counts one kind of thing for each holder.
type census struct {
	mu     sync.Mutex
	counts map[holder]int64
}

// enter counts one more under all the quotas, or under none.
func (c *census) enter(things string, quotas []quota) (leave func(), err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, q := range quotas {
		if c.counts[q.holder] >= q.most {
			return nil, fmt.Errorf("the limit of %d %s for one %s is reached", q.most, things, q.kind)
		}
	}
	if c.counts == nil {
		c.counts = map[holder]int64{}
	}
	for _, q := range quotas {
		c.counts[q.holder]++
	}
	return func() { c.leave(quotas) }, nil
}

func (c *census) leave(quotas []quota) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, q := range quotas {
		if c.counts[q.holder]--; c.counts[q.holder] == 0 {
			delete(c.counts, q.holder)
		}
	}
}
