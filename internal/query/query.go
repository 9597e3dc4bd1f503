// Package query answers entity data queries: it filters, sorts and pages entities by their fields, attributes and latest values.
package query

import (
	"context"

	"github.com/millrace/millrace/internal/alarm"
	"github.com/millrace/millrace/internal/attribute"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/readings"
	"github.com/millrace/millrace/internal/relation"
	"github.com/millrace/millrace/internal/telemetry"
)

// Sources are what the service works with.
type Sources struct {
	DB         db.DB
	Entities   *entity.Service
	Attributes *attribute.Service
	Relations  *relation.Service
	Telemetry  *telemetry.Service
	Readings   *readings.Service
	Alarms     *alarm.Service
}

// Service is safe for concurrent use.
type Service struct{ sources Sources }

// Open makes the service. Call it before the first write to an entity.
func Open(_ context.Context, sources Sources) (*Service, error) { return &Service{sources}, nil }
