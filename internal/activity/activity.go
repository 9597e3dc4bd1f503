// Package activity knows which devices are connected and which have fallen silent.
package activity

import (
	"context"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/attribute"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/live"
)

// Sources are what the service works with.
type Sources struct {
	DB         db.DB
	Entities   *entity.Service
	Attributes *attribute.Service
	Live       *live.Hub
}

// Service is safe for concurrent use.
type Service struct{ sources Sources }

// Open makes the service. Call it before the first write to an entity.
func Open(_ context.Context, sources Sources) (*Service, error) { return &Service{sources}, nil }

// Run does the housekeeping until ctx ends.
func (s *Service) Run(context.Context) {}

// Seen notes that a device has sent something.
func (s *Service) Seen(uuid.UUID, int64) {}
