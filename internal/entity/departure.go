package entity

import "github.com/google/uuid"

// Departure gives the tenant that the entity has left, if it was deleted or, as only a device can, moved to another.
func (c Change) Departure() (tenant uuid.UUID, left bool) {
	if old, ok := c.Old.(Device); ok && old.TenantID != c.Subject.TenantID {
		return old.TenantID, true
	}
	return c.Subject.TenantID, c.New == nil
}
