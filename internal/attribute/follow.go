package attribute

import (
	"fmt"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/live"
	"github.com/millrace/millrace/internal/model"
)

// follow keeps attributes in step with their entities.
func (s *Service) follow(tx *db.Tx, change entity.Change) error {
	if change.New == nil {
		return s.discard(tx, change.Subject.TenantID, change.Subject.ID)
	}
	return nil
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
