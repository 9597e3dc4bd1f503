package stages

import (
	"context"

	"github.com/millrace/millrace/internal/series"
)

// WriteSeries is n4: it stores the readings as history.
type WriteSeries struct {
	Store interface {
		WriteSeries(ctx context.Context, rows []series.Row) error
	}

	rows []series.Row
}

// Run implements Stage.
func (s *WriteSeries) Run(ctx context.Context, batch *Batch) error {
	s.rows = s.rows[:0]
	for _, r := range batch.Reports {
		if len(r.Readings) > 0 {
			s.rows = append(s.rows, series.Row{Entity: r.Device.ID, Readings: r.Readings})
		}
	}
	if len(s.rows) == 0 {
		return nil
	}
	defer clear(s.rows)
	return s.Store.WriteSeries(ctx, s.rows)
}
