package telemetry

import (
	"context"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/latest"
	"github.com/millrace/millrace/internal/series"
)

// WriteSeries stores history. When it returns nil the rows are on disk.
func (s *Service) WriteSeries(ctx context.Context, rows []series.Row) error {
	return s.series.Write(ctx, rows)
}

// WriteLatest moves latest values forward. They are on disk after the next SyncLatest.
func (s *Service) WriteLatest(ctx context.Context, rows []latest.Row) error {
	return s.latest.Write(ctx, rows)
}

// SyncLatest makes every finished WriteLatest durable.
func (s *Service) SyncLatest(ctx context.Context) error { return s.latest.Sync(ctx) }

// ForgetLatest drops the latest values of a deleted entity. Its history stays.
func (s *Service) ForgetLatest(ctx context.Context, entity uuid.UUID) error {
	return s.latest.Delete(ctx, entity)
}
