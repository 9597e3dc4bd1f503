// Package ota tells devices of the firmware and software assigned to them.
package ota

import (
	"context"

	"github.com/millrace/millrace/internal/attribute"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/readings"
)

// Sources are what the service works with.
type Sources struct {
	DB         db.DB
	Entities   *entity.Service
	Attributes *attribute.Service
	Readings   *readings.Service
}

// Service is safe for concurrent use.
type Service struct{ sources Sources }

// Open makes the service. Call it before the first write to an entity.
func Open(_ context.Context, sources Sources) (*Service, error) { return &Service{sources}, nil }

// Run does the housekeeping until ctx ends.
func (s *Service) Run(context.Context) {}
