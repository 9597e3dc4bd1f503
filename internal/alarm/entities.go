package alarm

import (
	"fmt"
	"maps"
	"slices"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/live"
	"github.com/millrace/millrace/internal/model"
)

// followEntity keeps alarms in step with their originators and assignees.
func (s *Service) followEntity(tx *db.Tx, change entity.Change) (err error) {
	switch by := (origin{Caller: change.Caller, originator: change.Subject}); {
	case change.Old == nil:
	case change.New == nil:
		err = s.entityDeleted(tx, by)
	default:
		err = s.followOwner(tx, by)
	}
	if err != nil {
		return fmt.Errorf("update the alarms of %s %s: %w", change.Subject.Type, change.Subject.ID, err)
	}
	return nil
}

func (s *Service) entityDeleted(tx *db.Tx, by origin) error {
	gone := by.originator
	if err := s.detach(tx, by, gone.TenantID); err != nil {
		return err
	}
	switch gone.Type {
	case auth.TypeUser:
		assigned, err := findAll(assignedTo(tx.Where("tenant_id = ?", gone.TenantID), gone.ID))
		if err != nil {
			return err
		}
		return s.unassignAll(tx, by.Caller, assigned)
	case auth.TypeTenant:
		tx.AfterCommit(func() { s.forgetTenant(gone.ID) })
		return tx.Exec("DELETE FROM alarm WHERE tenant_id = ?", gone.ID).Error
	}
	return nil
}

// detach deletes the alarms that an entity has in a tenant, and lists no others under it any more.
func (s *Service) detach(tx *db.Tx, by origin, tenant uuid.UUID) error {
	id := by.originator.ID
	active, err := findAll(tx.Where("originator_id = ? AND NOT cleared", id))
	if err != nil {
		return err
	}
	for _, alarm := range active {
		if err := s.remove(tx, by, alarm); err != nil {
			return err
		}
	}
	// The past may be long, so it goes in one statement and without events.
	past, err := tx.Run("DELETE FROM alarm WHERE originator_id = ?", id.String())
	if err != nil {
		return err
	}
	if past > 0 {
		s.publishMany(tx, tenant)
	}
	_, err = tx.Run("DELETE FROM alarm_propagation WHERE entity_id = ?", id.String())
	return err
}

// followOwner has alarms go with their originator to another customer. They never cross to another tenant.
func (s *Service) followOwner(tx *db.Tx, by origin) error {
	now := by.originator
	// An originator's alarms all have the same owner.
	sample, err := findAll(tx.Where("originator_id = ?", now.ID).Limit(1))
	switch {
	case err != nil || len(sample) == 0:
		return err
	case sample[0].TenantID != now.TenantID:
		return s.detach(tx, by, sample[0].TenantID)
	case sample[0].CustomerID != now.CustomerID:
		return s.changeCustomer(tx, by, sample[0].CustomerID)
	}
	return nil
}

func (s *Service) changeCustomer(tx *db.Tx, by origin, former uuid.UUID) error {
	now := by.originator
	lost, err := findAll(tx.Where("originator_id = ? AND assignee_id IN (SELECT id FROM tb_user WHERE tenant_id = ? AND customer_id = ?)", now.ID, now.TenantID, former))
	if err != nil {
		return err
	}
	lost = slices.DeleteFunc(lost, func(alarm model.Alarm) bool {
		alarm.CustomerID = now.CustomerID
		return mayRead(now.TenantID, former, &alarm)
	})
	if err := s.unassignAll(tx, by.Caller, lost); err != nil {
		return err
	}
	if err := tx.Exec("UPDATE alarm SET customer_id = ?, version = version + 1 WHERE originator_id = ?", now.CustomerID, now.ID).Error; err != nil {
		return err
	}
	if err := handOver(tx, now, former); err != nil {
		return err
	}
	active, err := findAll(tx.Where("originator_id = ? AND NOT cleared", now.ID))
	if err != nil {
		return err
	}
	for _, alarm := range active {
		tx.AfterCommit(func() { s.remember(&alarm) })
	}
	s.publishMany(tx, now.TenantID)
	return nil
}

func (s *Service) unassignAll(tx *db.Tx, caller auth.Caller, alarms []model.Alarm) error {
	for _, alarm := range alarms {
		originator, _, err := s.originatorOf(tx, &alarm)
		if err != nil {
			return err
		}
		r := revision{before: &alarm, after: alarm}
		unassign(&r.after)
		if _, err := s.commit(tx, origin{Caller: caller, originator: originator}, r); err != nil {
			return err
		}
	}
	return nil
}

// publishMany tells of a change to any number of alarms, in one update that holds none.
func (s *Service) publishMany(tx *db.Tx, tenant uuid.UUID) {
	tx.AfterCommit(func() { s.live.Publish(live.Update{Topic: topicOf(tenant)}) })
}

func (s *Service) forgetTenant(tenant uuid.UUID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.active, func(_ uuid.UUID, alarms []*model.Alarm) bool { return alarms[0].TenantID == tenant })
}
