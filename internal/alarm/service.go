// Package alarm keeps alarms: at most one active for each originator and type.
package alarm

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/google/uuid"
	"gorm.io/gorm"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/live"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/relation"
)

// Service stores alarms, and holds the active ones in memory for the rules. Methods may run concurrently.
type Service struct {
	db        db.DB
	entities  *entity.Service
	relations *relation.Service
	live      *live.Hub
	observers []func(*db.Tx, Change) error

	mu sync.RWMutex
	// active is by originator. An alarm in it never changes.
	active map[uuid.UUID][]*model.Alarm
}

// Sources are what the service works with. Draft and Covers need only DB.
type Sources struct {
	DB        db.DB
	Entities  *entity.Service
	Relations *relation.Service
	Live      *live.Hub
}

// Open loads the active alarms. Call it before the first write to an entity.
func Open(ctx context.Context, sources Sources) (*Service, error) {
	s := &Service{
		db: sources.DB, entities: sources.Entities, relations: sources.Relations, live: cmp.Or(sources.Live, &live.Hub{}),
		active: map[uuid.UUID][]*model.Alarm{},
	}
	if s.entities != nil {
		s.entities.Observe(s.followEntity)
	}
	var active []*model.Alarm
	if err := s.db.Read(ctx).Where("NOT cleared").Find(&active).Error; err != nil {
		return nil, fmt.Errorf("load the active alarms: %w", err)
	}
	for _, alarm := range active {
		s.remember(alarm)
	}
	return s, nil
}

// Change is an alarm being raised, escalated, acknowledged or cleared. Deleting an active alarm counts as clearing it.
type Change struct {
	model.AlarmEvent
	Originator auth.Subject
	// ByRule marks a change that came through a Draft.
	ByRule bool
}

// Observe has observer called in the transaction of each Change, which its error undoes. Call it before the first write.
func (s *Service) Observe(observer func(tx *db.Tx, change Change) error) {
	s.observers = append(s.observers, observer)
}

func (s *Service) activeOf(originator uuid.UUID, alarmType string) *model.Alarm {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, alarm := range s.active[originator] {
		if alarm.Type == alarmType {
			return alarm
		}
	}
	return nil
}

// remember takes an alarm as it has been committed, and keeps it.
func (s *Service) remember(alarm *model.Alarm) {
	s.mu.Lock()
	defer s.mu.Unlock()
	others := slices.DeleteFunc(s.active[alarm.OriginatorID], func(held *model.Alarm) bool { return held.ID == alarm.ID })
	if !alarm.Cleared {
		others = append(others, alarm)
	}
	s.setActive(alarm.OriginatorID, others)
}

func (s *Service) setActive(originator uuid.UUID, alarms []*model.Alarm) {
	if s.active[originator] = alarms; len(alarms) == 0 {
		delete(s.active, originator)
	}
}

// reload mends memory that has been found to differ from the database, as after an edit with SQL.
func (s *Service) reload(tx *gorm.DB, originator uuid.UUID) error {
	var active []*model.Alarm
	if err := tx.Where("originator_id = ? AND NOT cleared", originator).Find(&active).Error; err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.setActive(originator, active)
	return nil
}

// Covers tells whether an alarm of the originator and type spans a time, in Unix milliseconds.
func (s *Service) Covers(ctx context.Context, originator uuid.UUID, alarmType string, ts int64) (bool, error) {
	var count int64
	err := s.db.Read(ctx).Model(&model.Alarm{}).
		Where("originator_id = ? AND type = ? AND ? BETWEEN start_ts AND end_ts", originator, alarmType, ts).Count(&count).Error
	return count > 0, err
}

// ByTrace lists the alarms that a report raised or cleared.
func (s *Service) ByTrace(ctx context.Context, traceID string) ([]Info, error) {
	alarms, err := findAll(s.db.Read(ctx).Where("trace_id = ? OR cleared AND clear_trace_id = ?", traceID, traceID))
	if err != nil {
		return nil, err
	}
	return s.describeAll(ctx, alarms)
}
