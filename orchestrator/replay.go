package orchestrator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/report"
	"github.com/millrace/millrace/runtime"
	"github.com/millrace/millrace/stages"
	"github.com/millrace/millrace/tracelog"
)

// replayTries covers an alarm that someone else changes at the same moment.
const replayTries = 3

// ReplayOptions say what a replay may do besides storing.
type ReplayOptions struct {
	Alarms   bool `json:"alarms,omitempty" doc:"Run the alarm rules too."`
	Commands bool `json:"commands,omitempty" doc:"Run the alarm rules, and send the commands that follow."`
	DryRun   bool `json:"dryRun,omitempty" doc:"Tell what would happen, and change nothing."`
}

// replay is one call of Replay.
type replay struct {
	ReplayOptions
	*workspace
	result ReplayResult
	// alarmed has, by device, the last report that raised or escalated an alarm.
	alarmed map[uuid.UUID]report.Raw
	closing bool
}

// Replay runs reports again, under today's profiles. They have all been run
// before, and those of a lane come in order. What was done before an error stays done.
func (o *Orchestrator) Replay(ctx context.Context, raws iter.Seq2[report.Raw, error], options ReplayOptions) (ReplayResult, error) {
	r := &replay{ReplayOptions: options, workspace: o.newWorkspace(Replay), alarmed: map[uuid.UUID]report.Raw{}}
	r.result = ReplayResult{DryRun: options.DryRun, Details: []ReplayedReport{}}
	if err := r.check(o.Control.Switches()); err != nil {
		return r.result, err
	}
	err := o.feed(ctx, r, raws)
	// Also after an error, or an old alarm could be left active.
	r.closing = true
	alarmed := slices.SortedFunc(maps.Values(r.alarmed), func(a, b report.Raw) int { return cmp.Compare(a.Trace.Arrived, b.Trace.Arrived) })
	err = cmp.Or(err, o.feed(context.WithoutCancel(ctx), r, func(yield func(report.Raw, error) bool) {
		for _, raw := range alarmed {
			if !yield(raw, nil) {
				return
			}
		}
	}))
	return r.result, err
}

// feed replays the reports in batches of one lane each.
func (o *Orchestrator) feed(ctx context.Context, r *replay, raws iter.Seq2[report.Raw, error]) error {
	waiting, bytes := make([][]report.Raw, len(o.lanes)), make([]int, len(o.lanes))
	flush := func(lane int) (err error) {
		for try := 0; len(waiting[lane]) > 0 && (try == 0 || try < replayTries && errors.Is(err, model.ErrConflict)); try++ {
			err = o.lanes[lane].replay(ctx, r, waiting[lane])
		}
		waiting[lane], bytes[lane] = waiting[lane][:0], 0
		return err
	}
	for raw, err := range raws {
		if err != nil {
			return err
		}
		lane := int(raw.Trace.Lane)
		if waiting[lane], bytes[lane] = append(waiting[lane], raw), bytes[lane]+raw.Size(); bytes[lane] >= batchBytes {
			if err := flush(lane); err != nil {
				return err
			}
		}
	}
	for lane := range o.lanes {
		if err := flush(lane); err != nil {
			return err
		}
	}
	return nil
}

func (r *replay) wants(step Step) bool {
	return step.Role != Effect || r.Commands || r.Alarms && step.Node != runtime.Dispatch
}

// check refuses a replay that a switch would turn into nothing: no catch-up follows a replay.
func (r *replay) check(switches *runtime.Switches) error {
	if switches.Stopped {
		return model.Conflictf("the workflow is stopped: start it before a replay")
	}
	for _, step := range r.steps {
		dispensable := step.WhileOff != nil || step.Role == Store && switches.GivenUp(step.Node)
		if r.wants(step) && !switches.On(step.Node) && !dispensable {
			return model.Conflictf("%s is switched off: enable it before this replay", step.Node)
		}
	}
	return nil
}

func (l *lane) replay(ctx context.Context, r *replay, raws []report.Raw) error {
	switches := l.Control.Switches()
	if err := r.check(switches); err != nil {
		return err
	}
	p := r.newPass(switches, raws, storeTimeout)
	p.Again, p.DryRun, p.Closing = true, r.DryRun, r.closing
	for _, step := range r.steps {
		if !r.wants(step) || step.Role == Store && r.closing {
			p.withheld[step.Node] = notRun
		} else if step.Role == Store && r.DryRun {
			p.withheld[step.Node] = report.Outcome{Status: report.Success, Message: "dry_run"}
		}
	}
	p.admit(tracelog.UnknownCost, unsuspected)
	err := p.runDurably(ctx)
	if err == nil {
		err = l.commitReplay(ctx, p, raws, r)
	}
	if err != nil {
		p.discard()
	}
	return err
}

func (l *lane) commitReplay(ctx context.Context, p *pass, raws []report.Raw, r *replay) error {
	l.retracing.Lock()
	defer l.retracing.Unlock()
	priors, err := l.Traces.Priors(ctx, raws)
	if err != nil {
		return err
	}
	verdicts := make([]report.Outcome, len(p.reports))
	for i := range p.reports {
		if !p.Closing || len(p.reports[i].Events) > 0 {
			verdicts[i] = p.recorder.Add(&p.reports[i], priors[i])
		}
	}
	if !p.DryRun {
		l.retraced++
		if err := l.commit(ctx, p, nil); err != nil {
			return err
		}
	}
	r.note(p, verdicts, l.Control.Version())
	return nil
}

// runDurably is run for a pass that no cursor stands behind: every store must hold the reports at its end.
func (p *pass) runDurably(ctx context.Context) error {
	if err := p.run(ctx); err != nil {
		return err
	}
	for _, step := range p.steps {
		err, ran := p.stored[step.Node]
		if holder, ok := step.Stage.(stages.Holder); ok && ran && err == nil {
			_, err = holder.Sync(ctx)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", step.Node, err)
		}
	}
	return nil
}
