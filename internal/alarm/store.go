package alarm

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/google/uuid"
	"gorm.io/gorm"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
)

func find(handle *gorm.DB, caller auth.Caller, op auth.Operation, id uuid.UUID) (alarm model.Alarm, err error) {
	err = handle.Take(&alarm, "id = ?", id).Error
	if errors.Is(err, gorm.ErrRecordNotFound) {
		return alarm, model.NotFoundf("Alarm with id [%s] is not found", id)
	}
	if err != nil {
		return alarm, fmt.Errorf("read alarm %s: %w", id, err)
	}
	return alarm, caller.Check(op, subject(&alarm))
}

// findAll reads the alarms that query finds, oldest first.
func findAll(query *gorm.DB) (alarms []model.Alarm, _ error) {
	if err := query.Find(&alarms).Error; err != nil {
		return nil, fmt.Errorf("read alarms: %w", err)
	}
	// ORDER BY could lead the database to a worse index.
	slices.SortFunc(alarms, func(a, b model.Alarm) int { return bytes.Compare(a.ID[:], b.ID[:]) })
	return alarms, nil
}

func subject(alarm *model.Alarm) auth.Subject {
	return auth.Subject{Type: auth.TypeAlarm, ID: alarm.ID, Name: alarm.Type, TenantID: alarm.TenantID, CustomerID: alarm.CustomerID}
}

func originatorID(alarm *model.Alarm) model.EntityID {
	return model.EntityID{EntityType: alarm.OriginatorType, ID: alarm.OriginatorID}
}

// originatorOf finds an alarm's originator in its tenant. For one that is gone it gives what the alarm knows.
func (s *Service) originatorOf(tx *db.Tx, alarm *model.Alarm) (originator auth.Subject, exists bool, err error) {
	known := auth.Subject{Type: alarm.OriginatorType, ID: alarm.OriginatorID, TenantID: alarm.TenantID, CustomerID: alarm.CustomerID}
	switch caller := auth.Internal(alarm.TenantID); {
	case s.entities == nil:
		return known, true, nil
	case alarm.OriginatorType == auth.TypeDevice: // which is found in memory
		originator, err = s.entities.Subject(tx.Statement.Context, caller, auth.Read, known.EntityID())
	default:
		originator, err = s.entities.SubjectIn(tx.DB, caller, auth.Read, known.EntityID())
	}
	if errors.Is(err, model.ErrNotFound) || errors.Is(err, auth.ErrDenied) {
		return known, false, nil
	}
	return originator, true, err
}

// store writes the next version of an alarm, and gives it. The result must not be changed.
func (s *Service) store(tx *db.Tx, alarm model.Alarm) (*model.Alarm, error) {
	if alarm.Version++; alarm.Version == 1 {
		created := tx.Create(&alarm)
		return &alarm, s.stored(tx, &alarm, created.RowsAffected, created.Error)
	}
	propagation, _ := json.Marshal(alarm.Propagation) // flags and strings always can be
	rows, err := tx.Run(`UPDATE alarm SET severity = ?, acknowledged = ?, cleared = ?, assignee_id = ?, start_ts = ?, end_ts = ?,
		ack_ts = ?, clear_ts = ?, assign_ts = ?, details = ?, propagation = ?, clear_trace_id = ?, version = version + 1
		WHERE id = ? AND version = ? AND (NOT cleared OR ?)`,
		string(alarm.Severity), alarm.Acknowledged, alarm.Cleared, alarm.AssigneeID.String(), alarm.StartTs, alarm.EndTs,
		alarm.AckTs, alarm.ClearTs, alarm.AssignTs, string(alarm.Details), string(propagation), alarm.ClearTraceID,
		alarm.ID.String(), alarm.Version-1, alarm.Cleared)
	return &alarm, s.stored(tx, &alarm, rows, err)
}

// prolong is store for what a rule may change with every report. It touches no index.
func (s *Service) prolong(tx *db.Tx, alarm model.Alarm) error {
	rows, err := tx.Run("UPDATE alarm SET end_ts = ?, details = ?, version = version + 1 WHERE id = ? AND version = ? AND NOT cleared",
		alarm.EndTs, string(alarm.Details), alarm.ID.String(), alarm.Version)
	alarm.Version++
	return s.stored(tx, &alarm, rows, err)
}

// stored takes the outcome of writing an alarm's row.
func (s *Service) stored(tx *db.Tx, alarm *model.Alarm, rows int64, err error) error {
	if errors.Is(err, gorm.ErrDuplicatedKey) || err == nil && rows == 0 {
		return conflict(alarm)
	}
	if err != nil {
		return fmt.Errorf("save alarm %s: %w", alarm.ID, err)
	}
	tx.AfterCommit(func() { s.remember(alarm) })
	return nil
}

func conflict(alarm *model.Alarm) error {
	return model.Conflictf("alarm %s was changed by someone else", alarm.ID)
}
