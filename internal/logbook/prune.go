package logbook

import (
	"context"
	"log/slog"
	"time"

	"github.com/millrace/millrace/internal/db"
)

const (
	maxEventAge = 7 * 24 * time.Hour
	// maxEventsOfType is for each entity, so that debug output cannot push out its errors.
	maxEventsOfType = 1000

	pruneEvery = time.Minute
	// pruneBatch keeps the writer's transactions short.
	pruneBatch = 500
)

func (s *Service) keepPruning(ctx context.Context) {
	var since int64 // entities without an event from this time on have been pruned already
	for {
		began := time.Now()
		if err := s.prune(ctx, since); err == nil {
			since = began.Add(-pruneEvery).UnixMilli() // an event is dated a little before its commit
		} else if ctx.Err() == nil {
			slog.Warn("cannot prune events", "error", err)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pruneEvery):
		}
	}
}

func (s *Service) prune(ctx context.Context, since int64) error {
	if err := s.deleteAll(ctx, "created_time < ? LIMIT ?", time.Now().Add(-maxEventAge).UnixMilli(), pruneBatch); err != nil {
		return err
	}
	var crowded []Event
	err := s.sources.DB.Read(ctx).Select("entity_id, type").
		Where("entity_id IN (SELECT entity_id FROM entity_event WHERE created_time >= ?)", since).
		Group("entity_id, type").Having("COUNT(*) > ?", maxEventsOfType).Find(&crowded).Error
	for i := 0; err == nil && i < len(crowded); i++ {
		err = s.deleteAll(ctx, "entity_id = ? AND type = ? ORDER BY id DESC LIMIT ? OFFSET ?",
			crowded[i].EntityID, crowded[i].Type, pruneBatch, maxEventsOfType)
	}
	return err
}

// deleteAll deletes the batch of events that clause picks, again and again until there is none.
// It looks first, so that an idle server writes nothing.
func (s *Service) deleteAll(ctx context.Context, clause string, args ...any) error {
	for {
		var ids []string
		if err := s.sources.DB.Read(ctx).Raw("SELECT id FROM entity_event WHERE "+clause, args...).Scan(&ids).Error; err != nil || len(ids) == 0 {
			return err
		}
		if err := s.sources.DB.WriteBehind(ctx, func(tx *db.Tx) error { return tx.Delete(&Event{}, "id IN ?", ids).Error }); err != nil {
			return err
		}
	}
}
