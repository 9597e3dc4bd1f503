package stages

import (
	"context"
	"iter"
	"time"

	"github.com/millrace/millrace/internal/report"
	"github.com/millrace/millrace/tracelog"
)

// Archive is n8: it copies raw reports, rejected ones too, out of the journal.
// It runs on a schedule, and so takes a stretch of a lane in place of a batch.
type Archive struct {
	Store interface {
		Append(ctx context.Context, lane uint16, reports iter.Seq2[report.Raw, error]) error
	}
}

// Run stores the reports and says which they were.
func (s Archive) Run(ctx context.Context, lane int, reports iter.Seq2[report.Raw, error]) (run tracelog.ArchiveRun, err error) {
	began := time.Now()
	err = s.Store.Append(ctx, uint16(lane), func(yield func(report.Raw, error) bool) {
		for raw, err := range reports {
			if run.Reports++; run.Reports == 1 {
				run.First = raw.Trace
			}
			if run.Last = raw.Trace; !yield(raw, err) {
				return
			}
		}
	})
	run.Cost = time.Since(began)
	return run, err
}
