package entity

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/model"
)

// purgeSize is how many entities one transaction deletes, while other writers wait.
const purgeSize = 50

var (
	errTenantClosed = model.Invalidf("The tenant has been deleted")
	errFirstTenant  = model.Invalidf("The first tenant can only be deleted last: the ports and brokers that name no tenant would pass to the next")
)

// owned lists what a tenant has, each type ahead of those that it refers to.
var owned = []string{
	auth.TypeUser, auth.TypeEntityView, auth.TypeDashboard, auth.TypeDevice, auth.TypeAsset, auth.TypeOTAPackage,
	auth.TypeDeviceProfile, auth.TypeAssetProfile, auth.TypeRuleChain, auth.TypeCustomer,
}

// DeleteTenant closes a tenant to its users and to new entities, then deletes
// what it has, in many transactions. If that is interrupted, calling it again or ResumeDeletions finishes it.
func (s *Service) DeleteTenant(ctx context.Context, caller auth.Caller, id uuid.UUID) error {
	err := s.write(ctx, caller, func(c *change) error {
		tenant, err := s.Tenants.load(c.DB, caller, auth.Delete, id)
		if err != nil {
			return err
		}
		if err := c.refuseIf(errFirstTenant, "tenant", "id <> ? AND ? = (SELECT id FROM tenant ORDER BY created_time, id LIMIT 1)", id, id); err != nil {
			return err
		}
		if err := c.Model(&tenant).Update("closed", true).Error; err != nil {
			return fmt.Errorf("close tenant %s: %w", id, err)
		}
		c.AfterCommit(func() { s.quotas.putTenant(&tenant) })
		return auth.DisableTenant(c.Tx, id)
	})
	if err != nil {
		return err
	}
	// A caller who stops waiting must not leave half a tenant.
	return s.finishDeletion(context.WithoutCancel(ctx), caller, id)
}

// ResumeDeletions finishes those that a crash interrupted. Call it once the observers are in place.
func (s *Service) ResumeDeletions(ctx context.Context) {
	tenants, err := s.Tenants.find(s.db.Read(ctx).Where("closed = ?", true))
	for _, tenant := range tenants {
		err = errors.Join(err, s.finishDeletion(ctx, auth.Internal(uuid.Nil), tenant.ID))
	}
	if err != nil && ctx.Err() == nil {
		slog.Error("a tenant is left half deleted: delete it again", "error", err)
	}
}

func (s *Service) finishDeletion(ctx context.Context, caller auth.Caller, id uuid.UUID) error {
	for more := true; more; {
		err := s.write(ctx, caller, func(c *change) (err error) {
			if more, err = s.purge(c, id); err == nil && !more {
				_, err = s.Tenants.removeFound(c, c.Where("id = ?", id))
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// purge deletes a few of a tenant's entities, and tells whether there were any.
func (s *Service) purge(c *change, tenant uuid.UUID) (found bool, _ error) {
	inner := c.within(tenant)
	inner.cascading = true
	for _, entityType := range owned {
		store := s.kinds[entityType]
		if store == nil {
			continue
		}
		if count, err := store.removeFound(inner, c.Where("tenant_id = ?", tenant).Limit(purgeSize)); err != nil || count > 0 {
			return true, err
		}
	}
	return false, nil
}

func (s *Service) deletingTenant(c *change, old *Tenant) (err error) {
	for more := true; more && err == nil; {
		more, err = s.purge(c, old.ID)
	}
	c.AfterCommit(func() { s.quotas.remove(old.ID) })
	return err
}
