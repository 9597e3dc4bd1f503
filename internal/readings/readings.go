// Package readings is what users do with an entity's time series: read, write and delete, also through entity views.
package readings

import (
	"context"

	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/live"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/telemetry"
)

// Sources are what the service works with.
type Sources struct {
	DB        db.DB
	Entities  *entity.Service
	Telemetry *telemetry.Service
	Live      *live.Hub
	Limits    model.Limits
}

// Service is safe for concurrent use.
type Service struct {
	sources Sources
	viewers viewers
}

// Open makes the service. Call it before the first write to an entity.
func Open(_ context.Context, sources Sources) (*Service, error) {
	s := &Service{sources: sources}
	sources.Entities.Observe(s.observe)
	return s, nil
}

func (s *Service) observe(tx *db.Tx, change entity.Change) error {
	if old, isView := change.Old.(entity.View); isView {
		shown := nothing
		if view, kept := change.New.(entity.View); kept {
			shown = grantOfView(view)
		}
		tx.AfterCommit(func() { s.viewers.follow(old.ID, shown) })
		return nil
	}
	if change.New == nil {
		return schedulePurge(tx, change.Subject.ID)
	}
	return nil
}
