package telemetry

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/latest"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/series"
)

// Save stores readings that come from outside the pipeline, as history and as latest values.
// When it returns nil they are on disk. It stores nothing if an entity would get over maxKeys keys.
func (s *Service) Save(ctx context.Context, rows []series.Row, maxKeys int) error {
	done, err := s.admitKeys(ctx, rows, maxKeys)
	if err != nil {
		return err
	}
	defer done()
	// A caller that hangs up must not leave history without its latest values.
	ctx = context.WithoutCancel(ctx)
	err = s.WriteSeries(ctx, rows)
	refusals, refused := errors.AsType[series.Refusals](err)
	if err != nil && !refused {
		return err
	}
	if err := s.moveLatest(ctx, rows); err != nil {
		return fmt.Errorf("move the latest values: %w", err)
	}
	if refused {
		first := slices.Min(slices.Collect(maps.Keys(refusals)))
		return model.Invalidf("the series store refused readings of %q and kept the others: %s", rows[first].Name, refusals[first])
	}
	return nil
}

func (s *Service) moveLatest(ctx context.Context, rows []series.Row) error {
	newest, arrived := make([]latest.Row, len(rows)), time.Now().UnixNano()
	for i, row := range rows {
		newest[i] = latest.Row{Entity: row.Entity, Values: make([]latest.Entry, len(row.Readings))}
		for j, reading := range row.Readings {
			newest[i].Values[j] = latest.Entry{Key: reading.Key, Newest: model.Newest{Time: reading.Time, Arrived: arrived, Value: reading.Value}}
		}
	}
	err := s.WriteLatest(ctx, newest)
	if _, mendsItself := errors.AsType[latest.CopyError](err); err != nil && !mendsItself {
		return err
	}
	return s.SyncLatest(ctx)
}
