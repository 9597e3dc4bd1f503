package archive

import (
	"context"
	"fmt"
	"iter"

	"github.com/millrace/millrace/internal/report"
)

// Never is before any arrival.
const Never = -1

// Appender is a backend's part of one Store.Append.
type Appender interface {
	// Begin finds how far the lane is stored. It is given the arrival of the first report, if there is one.
	Begin(ctx context.Context, first int64) error
	// Newest is the arrival up to which reports are known to be stored, or Never.
	Newest() int64
	Add(ctx context.Context, raw report.Raw) error
	// Flush puts on disk what has been added.
	Flush(ctx context.Context) error
}

// Append checks the order of a lane's reports, and gives a backend those that it does not have.
func Append(ctx context.Context, to Appender, lane uint16, reports iter.Seq2[report.Raw, error]) error {
	if err := appendNew(ctx, to, lane, reports); err != nil {
		return fmt.Errorf("archive the reports of lane %d: %w", lane, err)
	}
	return nil
}

func appendNew(ctx context.Context, to Appender, lane uint16, reports iter.Seq2[report.Raw, error]) error {
	previous := int64(Never)
	for raw, err := range reports {
		switch {
		case err != nil:
		case raw.Trace.Lane != lane || raw.Trace.Arrived <= previous:
			err = fmt.Errorf("report %s is of another lane or out of order", raw.Trace)
		case previous == Never:
			err = to.Begin(ctx, raw.Trace.Arrived)
		}
		if previous = raw.Trace.Arrived; err == nil && previous > to.Newest() {
			err = to.Add(ctx, raw)
		}
		if err != nil {
			return err
		}
	}
	return to.Flush(ctx)
}
