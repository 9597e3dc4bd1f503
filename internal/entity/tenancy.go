package entity

import (
	"context"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
)

// Tenancy holds the stores of those who own things.
type Tenancy struct {
	// Tenants.Delete takes one transaction, however large the tenant: prefer Service.DeleteTenant.
	Tenants        *Store[Tenant]
	TenantProfiles *Store[TenantProfile]
	Customers      *Store[Customer]
	Users          *Store[auth.User]

	quotas *quotas
}

func (s *Service) openTenancy(ctx context.Context) error {
	s.Tenancy = Tenancy{
		Tenants:        register(s, auth.TypeTenant, s.tenantStore()),
		TenantProfiles: register(s, auth.TypeTenantProfile, s.tenantProfileStore()),
		Customers:      register(s, auth.TypeCustomer, s.customerStore()),
		Users:          register(s, auth.TypeUser, s.userStore()),
		quotas:         newQuotas(),
	}
	s.Observe(s.quotas.observe)
	profiles, err := s.TenantProfiles.find(s.db.Read(ctx))
	if err != nil {
		return err
	}
	for _, profile := range profiles {
		limits, err := profile.limits()
		if err != nil {
			return err
		}
		s.quotas.putProfile(profile.ID, limits)
	}
	tenants, err := s.Tenants.find(s.db.Read(ctx).Select("id, tenant_profile_id, closed"))
	for i := range tenants {
		s.quotas.putTenant(&tenants[i])
	}
	return err
}

// within is the same transaction with Millrace's own rights in a tenant, where a system administrator has none.
func (c *change) within(tenant uuid.UUID) *change {
	inner := &change{Tx: c.Tx, caller: auth.Internal(tenant)}
	inner.caller.UserID, inner.caller.Email = c.caller.UserID, c.caller.Email
	return inner
}
