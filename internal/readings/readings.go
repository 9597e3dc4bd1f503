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
type Service struct{ sources Sources }

// Open makes the service. Call it before the first write to an entity.
func Open(_ context.Context, sources Sources) (*Service, error) { return &Service{sources}, nil }

// Run does the housekeeping until ctx ends.
func (s *Service) Run(context.Context) {}
