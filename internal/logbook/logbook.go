// Package logbook reads the audit log, and keeps each entity's log of errors and other events.
package logbook

import (
	"context"
	"fmt"
	"log/slog"
	"sync"

	"gorm.io/gorm"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/entity"
)

// Sources are what the service works with.
type Sources struct {
	DB       db.DB
	Entities *entity.Service
}

// Service is safe for concurrent use.
type Service struct {
	sources  Sources
	failures failures
}

// Open makes the service. Call it before the first write to an entity.
func Open(_ context.Context, sources Sources) (*Service, error) {
	sources.Entities.Observe(follow)
	return &Service{sources: sources, failures: failures{ready: make(chan struct{}, 1)}}, nil
}

// Run records the failures that are noted, and prunes events, until ctx ends.
func (s *Service) Run(ctx context.Context) {
	var pruning sync.WaitGroup
	defer pruning.Wait()
	pruning.Go(func() { s.keepPruning(ctx) })
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.failures.ready:
			if err := s.recordFailures(ctx, s.failures.take()); err != nil && ctx.Err() == nil {
				slog.Warn("cannot record failed reports as events; their traces are not affected", "error", err)
			}
		}
	}
}

// follow deletes the events of an entity that leaves its tenant. Its audit entries stay until the tenant goes too.
func follow(tx *db.Tx, change entity.Change) error {
	if _, left := change.Departure(); !left {
		return nil
	}
	id := change.Subject.ID.String()
	_, err := tx.Run("DELETE FROM entity_event WHERE entity_id = ?", id)
	if err == nil && change.Subject.Type == auth.TypeTenant {
		_, err = tx.Run("DELETE FROM audit_log WHERE tenant_id = ?", id)
	}
	if err != nil {
		return fmt.Errorf("delete the logs of %s: %w", id, err)
	}
	return nil
}

// Period bounds the times of entries, both ends included. A zero end is open.
type Period struct{ StartTime, EndTime int64 }

func (p Period) narrow(query *gorm.DB) *gorm.DB {
	if p.StartTime != 0 {
		query = query.Where("created_time >= ?", p.StartTime)
	}
	if p.EndTime != 0 {
		query = query.Where("created_time <= ?", p.EndTime)
	}
	return query
}
