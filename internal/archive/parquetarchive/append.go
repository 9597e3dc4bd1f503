package parquetarchive

import (
	"context"
	"fmt"
	"iter"
	"math"
	"slices"

	"github.com/millrace/millrace/internal/report"
)

// never is before any arrival.
const never = -1

// Append writes the reports that are newer than the lane's newest file. It
// starts another file at midnight UTC, and when one is full.
func (s *Store) Append(ctx context.Context, lane uint16, reports iter.Seq2[report.Raw, error]) error {
	a := appender{store: s, lane: lane, previous: never}
	defer a.abandon()
	if err := a.run(ctx, reports); err != nil {
		return fmt.Errorf("archive the reports of lane %d: %w", lane, err)
	}
	return nil
}

// appender is the state of one Append.
type appender struct {
	store    *Store
	lane     uint16
	previous int64 // arrival of the last report offered
	archived int64 // arrival of the newest report that earlier calls stored
	file     *fileWriter
}

func (a *appender) run(ctx context.Context, reports iter.Seq2[report.Raw, error]) error {
	for raw, err := range reports {
		if err != nil {
			return err
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := a.add(&raw); err != nil {
			return err
		}
	}
	return a.publish()
}

func (a *appender) add(raw *report.Raw) (err error) {
	arrived := raw.Trace.Arrived
	if raw.Trace.Lane != a.lane || arrived <= a.previous {
		return fmt.Errorf("report %s is of another lane or out of order", raw.Trace)
	}
	if a.previous == never {
		if a.archived, err = a.store.newest(a.lane, arrived); err != nil {
			return err
		}
	}
	if a.previous = arrived; arrived <= a.archived {
		return nil
	}
	if a.file != nil && !a.file.takes(arrived) {
		if err := a.publish(); err != nil {
			return err
		}
	}
	if a.file == nil {
		if a.file, err = a.store.createFile(raw.Trace); err != nil {
			return err
		}
	}
	return a.file.add(raw)
}

func (a *appender) publish() error {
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

// newest gives the lane's last archived arrival, or never if that is before since.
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
	return never, nil
}
