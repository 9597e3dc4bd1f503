package stages

import (
	"context"
	"time"

	"github.com/millrace/millrace/internal/event"
	"github.com/millrace/millrace/internal/report"
	"github.com/millrace/millrace/rules/alarms"
	"github.com/millrace/millrace/runtime"
)

// Timekeeper is a stage with timers. They run on the lane's progress, and not on the wall clock.
// It may add stand-ins to a batch's Reports, as a Listener may. Later Effect steps run on those, and they get no trace.
type Timekeeper interface {
	// Watch says from when on the stage is given every report. The zero time says that it is not.
	Watch(since time.Time)
	// NextTick gives the progress at which Tick has work, if there is any.
	NextTick() (time.Time, bool)
	// Tick says that the lane has run every report that arrived before through.
	Tick(ctx context.Context, batch *Batch, through time.Time) error
}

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
		case err != nil:
		case batch.Closing:
			err = s.Engine.EvaluatePresent(ctx, r)
		case settings.LimitAlarms && !batch.Again && len(r.Attributes) == 0 && s.limiter.Wait(r.Device.ID, settings.Limit(), r.Raw.Trace.Arrived) > 0:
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

// Hear implements Listener.
func (s *ProcessAlarm) Hear(ctx context.Context, batch *Batch, events []event.Event) error {
	return s.unprompted(batch, func() ([]*report.Report, error) { return s.Engine.Hear(ctx, events) })
}

// Watch implements Timekeeper.
func (s *ProcessAlarm) Watch(since time.Time) { s.Engine.Watch(since) }

// NextTick implements Timekeeper.
func (s *ProcessAlarm) NextTick() (time.Time, bool) { return s.Engine.NextTick() }

// Tick implements Timekeeper.
func (s *ProcessAlarm) Tick(ctx context.Context, batch *Batch, through time.Time) error {
	return s.unprompted(batch, func() ([]*report.Report, error) { return s.Engine.Tick(ctx, through) })
}

// unprompted adds to the batch what the engine does without a report.
func (s *ProcessAlarm) unprompted(batch *Batch, work func() ([]*report.Report, error)) error {
	batch.OnDiscard = append(batch.OnDiscard, s.discard)
	standIns, err := work()
	if err == nil {
		batch.Reports, batch.Changes = append(batch.Reports, standIns...), append(batch.Changes, s.Engine.Changes()...)
	}
	return err
}

func (s *ProcessAlarm) discard() {
	s.Engine.Discard()
	// Or the batch's reports would find their own first try in the way.
	s.limiter = runtime.Limiter{}
}
