package alarm

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/relation"
)

func samePropagation(a, b model.Propagation) bool {
	return a.Propagate == b.Propagate && a.PropagateToOwner == b.PropagateToOwner && a.PropagateToTenant == b.PropagateToTenant &&
		slices.Equal(a.PropagateRelationTypes, b.PropagateRelationTypes)
}

// propagate lists a new alarm, or one whose settings have changed, under other entities.
func (s *Service) propagate(tx *db.Tx, before, alarm *model.Alarm) error {
	if before != nil {
		if samePropagation(before.Propagation, alarm.Propagation) {
			return nil
		}
		if _, err := tx.Run("DELETE FROM alarm_propagation WHERE alarm_id = ?", alarm.ID.String()); err != nil {
			return fmt.Errorf("withdraw alarm %s: %w", alarm.ID, err)
		}
	}
	targets, err := s.targetsOf(tx, alarm)
	if err != nil || len(targets) == 0 {
		return err
	}
	var rows []any
	for target := range targets {
		rows = append(rows, target.String(), alarm.ID.String())
	}
	return tx.InsertRows("alarm_propagation", []string{"entity_id", "alarm_id"}, rows)
}

func (s *Service) targetsOf(tx *db.Tx, alarm *model.Alarm) (map[uuid.UUID]bool, error) {
	settings, targets := alarm.Propagation, map[uuid.UUID]bool{}
	if settings.PropagateToOwner {
		targets[cmp.Or(alarm.CustomerID, alarm.TenantID)] = true
	}
	if settings.PropagateToTenant {
		targets[alarm.TenantID] = true
	}
	ancestors, err := s.ancestorsOf(tx, alarm)
	for _, id := range ancestors {
		targets[id] = true
	}
	delete(targets, alarm.OriginatorID)
	return targets, err
}

// ancestorsOf walks relations of every type. PropagateRelationTypes only chooses among those found.
func (s *Service) ancestorsOf(tx *db.Tx, alarm *model.Alarm) (ancestors []uuid.UUID, _ error) {
	if !alarm.Propagation.Propagate || s.relations == nil {
		return nil, nil
	}
	relations, err := s.relations.WalkIn(tx.DB, relation.Walk{Root: originatorID(alarm), Direction: relation.To})
	if errors.Is(err, model.ErrInvalid) {
		// Refusing would lose the alarm, and hold up its lane for good.
		slog.Warn("alarm is not propagated along relations", "alarm", alarm.ID, "trace", alarm.TraceID, "error", err)
		return nil, nil
	}
	for _, r := range relations {
		if types := alarm.Propagation.PropagateRelationTypes; len(types) == 0 || slices.Contains(types, r.Type) {
			ancestors = append(ancestors, r.From.ID)
		}
	}
	return ancestors, err
}

// handOver moves the propagation of an originator's alarms from one customer, or none, to its present owner.
func handOver(tx *db.Tx, originator auth.Subject, formerCustomer uuid.UUID) error {
	const (
		toOwner  = `propagation LIKE '%"propagateToOwner":true%'`
		toTenant = `propagation LIKE '%"propagateToTenant":true%'`
	)
	withdrawn, owner := toOwner, cmp.Or(originator.CustomerID, originator.TenantID)
	if formerCustomer == uuid.Nil {
		withdrawn += " AND NOT " + toTenant
	}
	err := tx.Exec("DELETE FROM alarm_propagation WHERE entity_id = ? AND alarm_id IN (SELECT id FROM alarm WHERE originator_id = ? AND "+withdrawn+")",
		cmp.Or(formerCustomer, originator.TenantID), originator.ID).Error
	if err != nil {
		return err
	}
	return tx.Exec("INSERT INTO alarm_propagation (entity_id, alarm_id) SELECT CAST(? AS TEXT), id FROM alarm WHERE originator_id = ? AND "+toOwner+
		" ON CONFLICT DO NOTHING", owner, originator.ID).Error
}
