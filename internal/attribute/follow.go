package attribute

import (
	"fmt"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/live"
	"github.com/millrace/millrace/internal/model"
)

// follow keeps attributes in step with their entities.
func (s *Service) follow(tx *db.Tx, change entity.Change) error {
	if view, ok := change.New.(entity.View); ok {
		return s.copyToView(tx, change, view)
	}
	switch former, left := change.Departure(); {
	case !left:
		return nil
	case change.New == nil:
		return s.discard(tx, former, change.Subject.ID)
	default:
		return s.move(tx, former, change.Subject)
	}
}

// discard deletes all that an entity has, and takes it out of its tenant's columns.
func (s *Service) discard(tx *db.Tx, tenant, entity uuid.UUID) error {
	var held []struct {
		Scope model.Scope
		Key   string
	}
	if err := tx.Raw("DELETE FROM attribute WHERE entity_id = ? RETURNING scope, key", entity).Scan(&held).Error; err != nil {
		return fmt.Errorf("delete the attributes of %s: %w", entity, err)
	}
	tx.AfterCommit(func() {
		for _, row := range held {
			s.columns.apply(tenant, live.Update{Topic: live.Topic{ID: entity}, Scope: row.Scope, Deleted: []string{row.Key}})
		}
	})
	return nil
}

// move takes a device's attributes along to its new tenant. No value changes, so subscribers hear nothing.
func (s *Service) move(tx *db.Tx, former uuid.UUID, device auth.Subject) error {
	for _, scope := range model.Scopes {
		values, err := read(tx.DB, device.ID, scope, nil)
		if err != nil {
			return err
		}
		tx.AfterCommit(func() {
			topic := live.Topic{ID: device.ID}
			s.columns.apply(former, live.Update{Topic: topic, Scope: scope, Deleted: keysOf(values)})
			s.columns.apply(device.TenantID, live.Update{Topic: topic, Scope: scope, Values: values})
		})
	}
	if err := tx.Exec("UPDATE attribute SET tenant_id = ? WHERE entity_id = ?", device.TenantID, device.ID).Error; err != nil {
		return fmt.Errorf("move the attributes of %s: %w", device.ID, err)
	}
	return nil
}
