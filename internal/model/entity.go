package model

import (
	"time"

	"github.com/google/uuid"
)

// Meta is what every entity has.
type Meta struct {
	ID          uuid.UUID `json:"id"`
	CreatedTime int64     `json:"createdTime"`
	TenantID    uuid.UUID `json:"tenantId"`
	Version     int64     `json:"version" doc:"Rises with each save. Leave it out to overwrite; a stale one is refused."`
}

// NewID gives ids that rise with time, so a list in their order is oldest first.
func NewID() (id uuid.UUID, createdTime int64) {
	return uuid.Must(uuid.NewV7()), time.Now().UnixMilli()
}

// NewMeta is that of a new entity of tenant.
func NewMeta(tenant uuid.UUID) Meta {
	meta := Meta{TenantID: tenant, Version: 1}
	meta.ID, meta.CreatedTime = NewID()
	return meta
}

// Nobody is how ThingsBoard writes the id of no customer and of the system's
// tenant. Inside Millrace both are uuid.Nil.
var Nobody = uuid.MustParse("13814000-1dd2-11b2-8080-808080808080")

// OrNobody gives an owner's id as clients expect it.
func OrNobody(id uuid.UUID) uuid.UUID {
	if id == uuid.Nil {
		return Nobody
	}
	return id
}

// EntityID is an id as ThingsBoard writes it in a body.
type EntityID struct {
	EntityType string    `json:"entityType,omitempty"`
	ID         uuid.UUID `json:"id" required:"true"`
}

// IDOf is null for uuid.Nil.
func IDOf(entityType string, id uuid.UUID) *EntityID {
	if id == uuid.Nil {
		return nil
	}
	return &EntityID{entityType, id}
}

// OwnerID is for a tenant or a customer, where ThingsBoard writes none as Nobody.
func OwnerID(entityType string, id uuid.UUID) *EntityID { return IDOf(entityType, OrNobody(id)) }

// UUID is uuid.Nil for null and for Nobody.
func (e *EntityID) UUID() uuid.UUID {
	if e == nil || e.ID == Nobody {
		return uuid.Nil
	}
	return e.ID
}
