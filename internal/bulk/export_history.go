package bulk

import (
	"context"
	"io"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/model"
)

// Export is a file that has been checked for, but not yet written.
type Export struct {
	FileName, ContentType string
	// Write streams the file. After an error, what it has written is incomplete.
	Write func(io.Writer) error
}

// HistoryRequest selects the points with StartTs <= ts < EndTs, in Unix milliseconds.
type HistoryRequest struct {
	Selection
	// Keys default to those that have a latest value.
	Keys           []string
	StartTs, EndTs int64
	// Aggregate is MIN, MAX, AVG, SUM or COUNT, over each Interval; without both, points are raw.
	Aggregate, Interval string
	// Zone places the intervals, and is that in which times are written.
	Zone *time.Location
	// Format is csv, jsonl or parquet.
	Format       string
	DecimalComma bool
}

// point is a row of an export.
type point struct {
	entity, key string
	time        time.Time
	value       model.Value
}

// historyExport is one export of time series.
type historyExport struct {
	HistoryRequest
	service *Service
	// period is nil for raw points.
	period *period
	out    pointWriter
}

// ExportHistory gives points entity by entity and key by key, each oldest first, and holds few at a time.
func (s *Service) ExportHistory(ctx context.Context, caller auth.Caller, request HistoryRequest) (Export, error) {
	e := historyExport{HistoryRequest: request, service: s}
	e.Keys = slices.Compact(slices.Sorted(slices.Values(request.Keys)))
	if err := e.check(); err != nil {
		return Export{}, err
	}
	subjects, err := s.selected(ctx, caller, request.Selection)
	format := formats[request.Format]
	return Export{FileName: "telemetry." + request.Format, ContentType: format.contentType, Write: func(out io.Writer) (err error) {
		if e.out, err = format.open(out, request); err != nil {
			return err
		}
		for subject, err := range subjects {
			if err == nil {
				err = e.writeEntity(ctx, subject)
			}
			if err != nil {
				return err
			}
		}
		return e.out.close()
	}}, err
}

func (e *historyExport) check() (err error) {
	switch {
	case formats[e.Format].open == nil:
		return model.Invalidf("format %.40q is unknown: use csv, jsonl or parquet", e.Format)
	case e.DecimalComma && e.Format != "csv":
		return model.Invalidf("a decimal comma is only for the format csv: leave it out")
	case e.EndTs < e.StartTs:
		return model.Invalidf("the range ends before it starts: swap its ends")
	case e.Aggregate == "" && e.Interval == "":
		return nil
	case !slices.Contains([]string{"MIN", "MAX", "AVG", "SUM", "COUNT"}, e.Aggregate):
		return model.Invalidf("agg must be MIN, MAX, AVG, SUM or COUNT where there is an interval, not %.40q", e.Aggregate)
	}
	e.period, err = parsePeriod(e.Interval, e.Zone)
	return err
}

func (e *historyExport) writeEntity(ctx context.Context, subject auth.Subject) error {
	keys, err := e.keysOf(ctx, subject)
	write := e.writeRaw
	if e.period != nil {
		write = e.writeAggregates
	}
	for i := 0; err == nil && i < len(keys); i++ {
		if err = ctx.Err(); err == nil {
			err = write(ctx, subject, keys[i])
		}
	}
	return err
}

func (e *historyExport) keysOf(ctx context.Context, subject auth.Subject) ([]string, error) {
	if len(e.Keys) > 0 {
		return e.Keys, nil
	}
	latest, err := e.service.sources.Readings.Latest(ctx, subject)
	keys := make([]string, len(latest))
	for i, datum := range latest {
		keys[i] = datum.Key
	}
	return keys, err
}

func (e *historyExport) writeRaw(ctx context.Context, subject auth.Subject, key string) error {
	for stored, err := range e.service.sources.Readings.Scan(ctx, subject, key, e.StartTs, e.EndTs) {
		if err == nil {
			err = e.out.write(point{subject.Name, key, time.Unix(0, stored.Time).In(e.Zone), stored.Value})
		}
		if err != nil {
			return err
		}
	}
	return nil
}
