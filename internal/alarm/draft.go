package alarm

import (
	"context"
	"errors"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
)

// Draft is rules' changes to alarms that are not committed yet. Its own reads see them.
type Draft struct {
	service *Service
	// revisions are in order, so a cleared alarm comes before its successor.
	revisions []*revision
	newest    map[slot]*revision
}

type slot struct {
	originator uuid.UUID
	alarmType  string
}

// Draft starts with no changes.
func (s *Service) Draft() *Draft { return &Draft{service: s, newest: map[slot]*revision{}} }

// Empty tells whether nothing has been put.
func (d *Draft) Empty() bool { return len(d.revisions) == 0 }

// Active gives the alarm that is not cleared, or nil. The caller changes only a copy.
func (d *Draft) Active(originator uuid.UUID, alarmType string) *model.Alarm {
	switch held := d.newest[slot{originator, alarmType}]; {
	case held == nil:
		return d.service.activeOf(originator, alarmType)
	case held.after.Cleared:
		return nil
	default:
		return &held.after
	}
}

// Put adds a new alarm, whose Version is 0, or a changed copy of an active one.
// Changes to nothing but EndTs and Details merge, and nobody is told of them.
func (d *Draft) Put(alarm model.Alarm) {
	key := slot{alarm.OriginatorID, alarm.Type}
	var before *model.Alarm
	switch held := d.newest[key]; {
	case held == nil || held.after.ID != alarm.ID:
		if alarm.Version > 0 {
			before = d.service.activeOf(key.originator, key.alarmType)
		}
	case held.onlyProlongs():
		held.after = alarm
		return
	default:
		before, alarm.Version = &held.after, held.after.Version+1
	}
	next := &revision{before: before, after: alarm}
	d.newest[key], d.revisions = next, append(d.revisions, next)
}

// Apply is a db.Change. It gives a model.ErrConflict if someone else has
// changed one of the alarms; a new Draft then sees what they did.
func (d *Draft) Apply(tx *db.Tx) error {
	for _, r := range d.revisions {
		err := d.service.applyRule(tx, *r)
		if errors.Is(err, model.ErrConflict) {
			return errors.Join(err, d.service.reload(d.service.db.Read(context.Background()), r.after.OriginatorID))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Service) applyRule(tx *db.Tx, r revision) error {
	if r.onlyProlongs() {
		return s.prolong(tx, r.after)
	}
	// The originator may have been deleted or given away since the rule saw it.
	originator, exists, err := s.originatorOf(tx, &r.after)
	if err != nil {
		return err
	}
	if !exists {
		return conflict(&r.after)
	}
	r.after.CustomerID = originator.CustomerID
	_, err = s.commit(tx, origin{Caller: auth.Internal(r.after.TenantID), rule: true, originator: originator}, r)
	return err
}
