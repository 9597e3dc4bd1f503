// Package query answers entity data queries: it filters, sorts and pages entities by their fields, attributes and latest values.
package query

import (
	"context"
	"time"

	"github.com/millrace/millrace/internal/alarm"
	"github.com/millrace/millrace/internal/attribute"
	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/model"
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
type Service struct {
	sources  Sources
	catalogs catalogs
}

// Open makes the service. Call it before the first write to an entity.
func Open(_ context.Context, sources Sources) (*Service, error) {
	s := &Service{sources: sources, catalogs: catalogs{open: map[shelf]*catalog{}}}
	sources.Entities.Observe(s.catalogs.observe)
	return s, nil
}

// run is one query of one caller.
type run struct {
	*Service
	caller auth.Caller
	now    int64
}

func (s *Service) begin(caller auth.Caller) *run { return &run{s, caller, time.Now().UnixMilli()} }

// Text gives a value as a TsValue holds it.
func Text(value model.Value) string { return value.JavaString() }
