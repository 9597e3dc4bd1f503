package telemetry

import (
	"context"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/latest"
	"github.com/millrace/millrace/internal/series"
)

// WriteSeries stores history. When it returns nil the rows are on disk, but for those of purged entities.
func (s *Service) WriteSeries(ctx context.Context, rows []series.Row) error {
	defer s.graveyard.writes.Begin().Done()
	return s.series.Write(ctx, withoutBuried(&s.graveyard, rows, func(row *series.Row) uuid.UUID { return row.Entity }))
}

// WriteLatest moves latest values forward and publishes those that moved. They are on disk after the next SyncLatest.
func (s *Service) WriteLatest(ctx context.Context, rows []latest.Row) error {
	defer s.publisher.flush()
	defer s.graveyard.writes.Begin().Done()
	return s.latest.Write(ctx, withoutBuried(&s.graveyard, rows, func(row *latest.Row) uuid.UUID { return row.Entity }))
}

// SyncLatest makes every finished WriteLatest durable.
func (s *Service) SyncLatest(ctx context.Context) error { return s.latest.Sync(ctx) }
