package readings

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/db"
)

const (
	// workTopic is announced by each transaction that leaves work for Run.
	workTopic = "readings"
	// rest lets work gather between rounds, since a deletion costs a store much the same whatever its size.
	rest         = 200 * time.Millisecond
	longestRetry = 30 * time.Second
	// longestSleep bounds the effect of a step of the clock.
	longestSleep = time.Minute
	batchRows    = 500
)

// Run deletes the readings of deleted entities, and points whose time to live is over, until ctx ends.
// The work is in the database until it is done, so it outlasts outages and restarts.
func (s *Service) Run(ctx context.Context) {
	for pause := rest; ctx.Err() == nil; {
		announced := s.sources.DB.Announced(workTopic)
		purgeErr := s.purgeDeleted(ctx)
		sleep, err := s.expirePoints(ctx)
		if err = errors.Join(purgeErr, err); err == nil {
			pause = rest
			wait(ctx, sleep, announced)
		} else {
			if pause == rest && ctx.Err() == nil {
				slog.Warn("cannot delete readings yet; trying again", "error", err)
			}
			pause = min(2*pause, longestRetry)
		}
		wait(ctx, pause, nil)
	}
}

func wait(ctx context.Context, duration time.Duration, woken <-chan struct{}) {
	select {
	case <-ctx.Done():
	case <-woken:
	case <-time.After(duration):
	}
}

func schedulePurge(tx *db.Tx, entity uuid.UUID) error {
	tx.Announce(workTopic)
	if _, err := tx.Run("DELETE FROM expiring_points WHERE entity_id = ?", entity.String()); err != nil {
		return err
	}
	_, err := tx.Run("INSERT INTO deleted_entity (id) VALUES (?) ON CONFLICT DO NOTHING", entity.String())
	return err
}

func (s *Service) purgeDeleted(ctx context.Context) error {
	for {
		var entities []uuid.UUID
		if err := s.sources.DB.Read(ctx).Table("deleted_entity").Order("id").Limit(batchRows).Pluck("id", &entities).Error; err != nil {
			return fmt.Errorf("list deleted entities: %w", err)
		}
		if len(entities) == 0 {
			return nil
		}
		if err := s.sources.Telemetry.Purge(ctx, entities); err != nil {
			return err
		}
		if err := s.crossOff(ctx, "DELETE FROM deleted_entity WHERE id IN ?", entities); err != nil {
			return err
		}
	}
}

func (s *Service) crossOff(ctx context.Context, statement string, done any) error {
	return s.sources.DB.WriteBehind(ctx, func(tx *db.Tx) error { return tx.Exec(statement, done).Error })
}
