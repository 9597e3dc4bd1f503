package parquetarchive

import (
	"context"
	"iter"
	"math"
	"slices"

	"github.com/millrace/millrace/internal/archive"
	"github.com/millrace/millrace/internal/report"
)

// Append writes the reports that are newer than the lane's newest file. It
// starts another file at midnight UTC, and when one is full.
func (s *Store) Append(ctx context.Context, lane uint16, reports iter.Seq2[report.Raw, error]) error {
	a := &appender{store: s, lane: lane}
	defer a.abandon()
	return archive.Append(ctx, a, lane, reports)
}

// appender is an archive.Appender.
type appender struct {
	store    *Store
	lane     uint16
	archived int64 // arrival of the newest report that earlier calls stored
	file     *fileWriter
}

func (a *appender) Begin(_ context.Context, first int64) (err error) {
	a.archived, err = a.store.newest(a.lane, first)
	return err
}

func (a *appender) Newest() int64 { return a.archived }

func (a *appender) Add(ctx context.Context, raw report.Raw) (err error) {
	if err := ctx.Err(); err != nil {
		return err
	}
	if a.file != nil && !a.file.takes(raw.Trace.Arrived) {
		if err := a.Flush(ctx); err != nil {
			return err
		}
	}
	if a.file == nil {
		if a.file, err = a.store.createFile(raw.Trace); err != nil {
			return err
		}
	}
	return a.file.add(&raw)
}

func (a *appender) Flush(context.Context) error {
	if a.file == nil {
		return nil
	}
	if err := a.file.publish(); err != nil {
		return err
	}
	a.file = nil
	return nil
}

func (a *appender) abandon() {
	if a.file != nil {
		a.file.abandon()
	}
}

// newest gives the lane's last archived arrival, or archive.Never if that is before since.
func (s *Store) newest(lane uint16, since int64) (int64, error) {
	days, err := s.days()
	if err != nil {
		return 0, err
	}
	for _, d := range slices.Backward(days) {
		if d < dayOf(since) {
			break
		}
		lanes, err := s.segments(d, period{since, math.MaxInt64})
		if err != nil {
			return 0, err
		}
		if files := lanes[lane]; len(files) > 0 {
			// The call that wrote it may have ended between its rename and its sync.
			return files[len(files)-1].last, s.syncDay(d)
		}
	}
	return archive.Never, nil
}
