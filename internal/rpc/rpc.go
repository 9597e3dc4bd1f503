// Package rpc carries calls between users, or rules, and devices.
package rpc

import (
	"context"

	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/entity"
)

// Sources are what the service works with.
type Sources struct {
	DB       db.DB
	Entities *entity.Service
	// Order is BURST, the default, SEQUENTIAL_ON_ACK_FROM_DEVICE or SEQUENTIAL_ON_RESPONSE_FROM_DEVICE.
	Order string
}

// Service is safe for concurrent use.
type Service struct{ sources Sources }

// Open makes the service. Call it before the first write to an entity.
func Open(_ context.Context, sources Sources) (*Service, error) { return &Service{sources}, nil }

// Run does the housekeeping until ctx ends.
func (s *Service) Run(context.Context) {}
