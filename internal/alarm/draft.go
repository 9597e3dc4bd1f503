package alarm

import (
	"context"
	"errors"

	"github.com/google/uuid"
	"gorm.io/gorm"

	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
)

// Draft is changes to alarms that are not committed yet. Its own reads see them.
type Draft struct {
	service *Service
	// changed is in the order of first change, so a cleared alarm comes before its successor.
	changed []*model.Alarm
	newest  map[slot]*model.Alarm
}

type slot struct {
	originator uuid.UUID
	alarmType  string
}

// Draft starts with no changes.
func (s *Service) Draft() *Draft { return &Draft{service: s, newest: map[slot]*model.Alarm{}} }

// Empty tells whether nothing has been put.
func (d *Draft) Empty() bool { return len(d.changed) == 0 }

// Active gives the alarm that is not cleared, or nil. The caller changes only a copy.
func (d *Draft) Active(originator uuid.UUID, alarmType string) *model.Alarm {
	switch alarm := d.newest[slot{originator, alarmType}]; {
	case alarm == nil:
		return d.service.activeOf(originator, alarmType)
	case alarm.Cleared:
		return nil
	default:
		return alarm
	}
}

// Put adds a new alarm, whose Version is 0, or a changed copy of an active one.
func (d *Draft) Put(alarm model.Alarm) {
	key := slot{alarm.OriginatorID, alarm.Type}
	if held := d.newest[key]; held != nil && held.ID == alarm.ID {
		*held = alarm
		return
	}
	d.newest[key], d.changed = &alarm, append(d.changed, &alarm)
}

// Apply is a db.Change. It gives a model.ErrConflict if someone else has
// changed one of the alarms; a new Draft then sees what they did.
func (d *Draft) Apply(tx *db.Tx) error {
	for _, alarm := range d.changed {
		err := d.service.store(tx, *alarm)
		if errors.Is(err, model.ErrConflict) {
			return errors.Join(err, d.service.reload(d.service.db.Read(context.Background()), alarm.OriginatorID))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// store writes the next version of an alarm.
func (s *Service) store(tx *db.Tx, alarm model.Alarm) error {
	var stored int64
	var err error
	if alarm.Version++; alarm.Version == 1 {
		created := tx.Create(&alarm)
		stored, err = created.RowsAffected, created.Error
	} else {
		stored, err = tx.Run(`UPDATE alarm SET severity = ?, acknowledged = ?, cleared = ?, end_ts = ?, ack_ts = ?, clear_ts = ?,
			details = ?, clear_trace_id = ?, version = version + 1 WHERE id = ? AND version = ? AND (NOT cleared OR ?)`,
			string(alarm.Severity), alarm.Acknowledged, alarm.Cleared, alarm.EndTs, alarm.AckTs, alarm.ClearTs,
			string(alarm.Details), alarm.ClearTraceID, alarm.ID.String(), alarm.Version-1, alarm.Cleared)
	}
	if errors.Is(err, gorm.ErrDuplicatedKey) || err == nil && stored == 0 {
		return model.Conflictf("alarm %s was changed by someone else", alarm.ID)
	}
	tx.AfterCommit(func() { s.remember(alarm) })
	return err
}
