package stages

import (
	"context"
	"errors"

	"github.com/millrace/millrace/internal/report"
	"github.com/millrace/millrace/internal/series"
)

// WriteSeries is n4: it stores the readings as history.
type WriteSeries struct {
	Store interface {
		WriteSeries(ctx context.Context, rows []series.Row) error
	}

	rows []series.Row
	// owners has the report of each row.
	owners []*report.Report
}

// Run implements Stage.
func (s *WriteSeries) Run(ctx context.Context, batch *Batch) error {
	s.rows, s.owners = s.rows[:0], s.owners[:0]
	for _, r := range batch.Reports {
		if len(r.Readings) > 0 {
			s.rows = append(s.rows, series.Row{
				Entity: r.Device.ID, Readings: r.Readings, Name: r.Device.Name, Label: r.Device.Label, Profile: r.Profile,
			})
			s.owners = append(s.owners, r)
		}
	}
	if len(s.rows) == 0 {
		return nil
	}
	defer clear(s.rows)
	err := s.Store.WriteSeries(ctx, s.rows)
	refusals, ok := errors.AsType[series.Refusals](err)
	if !ok {
		return err
	}
	for row, reason := range refusals {
		s.owners[row].Fail("refused_by_store: %s", reason)
	}
	return nil
}
