package readings

import (
	"context"

	"github.com/millrace/millrace/internal/audit"
	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/telemetry"
)

// Delete removes points of an entity for good. After an error it may be repeated.
func (s *Service) Delete(ctx context.Context, caller auth.Caller, id model.EntityID, deletion telemetry.Deletion) error {
	subject, err := s.sources.Entities.Subject(ctx, caller, auth.Write, id)
	if err != nil {
		return err
	}
	if err := mayChange(caller, subject); err != nil {
		return err
	}
	// Or a caller could delete without an audit entry, by hanging up.
	ctx = context.WithoutCancel(ctx)
	if err := s.sources.Telemetry.Delete(ctx, subject.ID, deletion); err != nil {
		return err
	}
	told := map[string]any{"timeseries": deletion.Keys, "startTs": deletion.StartTs, "endTs": deletion.EndTs}
	return s.sources.DB.Write(ctx, func(tx *db.Tx) error {
		return audit.Record(tx, caller.Did(audit.TimeseriesDeleted, subject, told).Telling(told, nil))
	})
}
