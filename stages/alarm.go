package stages

import (
	"context"

	"github.com/millrace/millrace/internal/report"
	"github.com/millrace/millrace/rules/alarms"
	"github.com/millrace/millrace/runtime"
)

// ProcessAlarm is n6: it runs the alarm rules of each report's profile.
type ProcessAlarm struct {
	Engine *alarms.Engine

	limiter runtime.Limiter
	// next is the position that follows the last batch.
	next int64
}

// Run implements Stage.
func (s *ProcessAlarm) Run(ctx context.Context, batch *Batch) (err error) {
	if batch.From != s.next {
		s.Engine.Missed()
	}
	s.next = batch.To
	batch.OnDiscard = append(batch.OnDiscard, s.discard)
	batch.Each(func(r *report.Report) {
		switch settings := &r.Profile.Pipeline; {
		case err != nil, len(r.Attributes) > 0:
		case batch.Closing:
			err = s.Engine.EvaluatePresent(ctx, r)
		case settings.LimitAlarms && !batch.Again && s.limiter.Wait(r.Device.ID, settings.Limit(), r.Raw.Trace.Arrived) > 0:
			r.Skip(rateLimited)
		default:
			err = s.Engine.Evaluate(ctx, r)
		}
	})
	// A dry run leaves its changes with the engine, so that its later batches see them.
	if err == nil && !batch.DryRun {
		batch.Changes = append(batch.Changes, s.Engine.Changes()...)
	}
	return err
}

func (s *ProcessAlarm) discard() {
	s.Engine.Discard()
	// Or the batch's reports would find their own first try in the way.
	s.limiter = runtime.Limiter{}
}
