package alarm

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"
	"gorm.io/gorm"

	"github.com/millrace/millrace/internal/audit"
	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
)

const statusSQL = "CASE WHEN cleared THEN 'CLEARED' ELSE 'ACTIVE' END || CASE WHEN acknowledged THEN '_ACK' ELSE '_UNACK' END"

var listing = db.Listing{
	Sort: map[string]string{
		"createdTime": "created_time", "startTs": "start_ts", "endTs": "end_ts", "ackTs": "ack_ts", "clearTs": "clear_ts",
		"type": "type", "severity": "severity", "status": statusSQL,
	},
	Search: []string{"type", "severity", statusSQL},
}

// statusConditions has ThingsBoard's search statuses and its exact ones.
var statusConditions = map[string]string{
	"ANY": "TRUE", "ACTIVE": "NOT cleared", "CLEARED": "cleared", "ACK": "acknowledged", "UNACK": "NOT acknowledged",
	"ACTIVE_UNACK": "NOT cleared AND NOT acknowledged", "ACTIVE_ACK": "NOT cleared AND acknowledged",
	"CLEARED_UNACK": "cleared AND NOT acknowledged", "CLEARED_ACK": "cleared AND acknowledged",
}

// Filter selects alarms. A zero field selects all.
type Filter struct {
	Originator uuid.UUID
	Status     string
	// From and To bound the creation time, both inclusive.
	From, To int64
}

// List reads a page of the alarms that the caller may see.
func (s *Service) List(ctx context.Context, caller auth.Caller, filter Filter, link db.PageLink) (db.Page[model.Alarm], error) {
	query := s.db.Read(ctx).Where("tenant_id = ? AND created_time >= ?", caller.TenantID, filter.From)
	if caller.Authority == auth.CustomerUser {
		query = query.Where("customer_id = ?", caller.CustomerID)
	}
	if filter.Originator != uuid.Nil {
		query = query.Where("originator_id = ?", filter.Originator)
	}
	if filter.To != 0 {
		query = query.Where("created_time <= ?", filter.To)
	}
	if filter.Status != "" {
		condition, ok := statusConditions[filter.Status]
		if !ok {
			return db.Page[model.Alarm]{}, model.Invalidf("%q is not an alarm status, such as ACTIVE, CLEARED or ACTIVE_UNACK", filter.Status)
		}
		query = query.Where(condition)
	}
	return db.Paginate[model.Alarm](query, link, listing)
}

// Get reads one alarm.
func (s *Service) Get(ctx context.Context, caller auth.Caller, id uuid.UUID) (model.Alarm, error) {
	return find(s.db.Read(ctx), caller, auth.Read, id)
}

// Acknowledge marks an alarm as seen.
func (s *Service) Acknowledge(ctx context.Context, caller auth.Caller, id uuid.UUID) (model.Alarm, error) {
	return s.change(ctx, caller, id, "ALARM_ACK", func(_ *db.Tx, alarm *model.Alarm) error {
		if alarm.Acknowledged {
			return model.Invalidf("Alarm was already acknowledged!")
		}
		alarm.Acknowledged, alarm.AckTs = true, time.Now().UnixMilli()
		return nil
	})
}

// Clear ends an alarm. The next breach raises a new one.
func (s *Service) Clear(ctx context.Context, caller auth.Caller, id uuid.UUID) (model.Alarm, error) {
	return s.change(ctx, caller, id, "ALARM_CLEAR", func(tx *db.Tx, alarm *model.Alarm) error {
		if alarm.Cleared {
			return model.Invalidf("Alarm was already cleared!")
		}
		if alarm.Cleared, alarm.ClearTs = true, time.Now().UnixMilli(); s.OnCleared == nil {
			return nil
		}
		return s.OnCleared(tx, *alarm)
	})
}

func (s *Service) change(ctx context.Context, caller auth.Caller, id uuid.UUID, action string, edit func(*db.Tx, *model.Alarm) error) (alarm model.Alarm, err error) {
	err = s.db.Write(ctx, func(tx *db.Tx) error {
		if alarm, err = find(tx.DB, caller, auth.Write, id); err != nil {
			return err
		}
		if err := edit(tx, &alarm); err != nil {
			return err
		}
		if err := s.store(tx, alarm); err != nil {
			return err
		}
		return audit.Record(tx, caller.Did(action, subject(&alarm), nil))
	})
	return alarm, err
}

func find(reader *gorm.DB, caller auth.Caller, op auth.Operation, id uuid.UUID) (alarm model.Alarm, err error) {
	err = reader.Take(&alarm, "id = ?", id).Error
	if errors.Is(err, gorm.ErrRecordNotFound) {
		return alarm, model.NotFoundf("Alarm with id [%s] is not found", id)
	}
	if err != nil {
		return alarm, fmt.Errorf("read alarm %s: %w", id, err)
	}
	return alarm, caller.Check(op, subject(&alarm))
}

func subject(alarm *model.Alarm) auth.Subject {
	return auth.Subject{Type: auth.TypeAlarm, ID: alarm.ID, Name: alarm.Type, TenantID: alarm.TenantID, CustomerID: alarm.CustomerID}
}
