package orchestrator

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/report"
	"github.com/millrace/millrace/runtime"
	"github.com/millrace/millrace/stages"
	"github.com/millrace/millrace/tracelog"
)

const (
	// maxReplayDetails is how many reports a result describes one by one.
	maxReplayDetails = 100
	// replayTries covers an alarm that a person changes at the same moment.
	replayTries = 3
)

// ReplayOptions say what a replay may do besides storing.
type ReplayOptions struct {
	Alarms   bool `json:"alarms,omitempty" doc:"Run the alarm rules too."`
	Commands bool `json:"commands,omitempty" doc:"Run the alarm rules, and send the commands that follow."`
	DryRun   bool `json:"dryRun,omitempty" doc:"Tell what would happen, and change nothing."`
}

// ReplayResult says what a replay did, or would do.
type ReplayResult struct {
	DryRun   bool             `json:"dryRun"`
	Reports  int              `json:"reports"`
	Failed   int              `json:"failed"`
	Readings int              `json:"readings" doc:"Readings stored."`
	Alarms   int              `json:"alarms" doc:"Alarms raised, escalated or cleared."`
	Commands int              `json:"commands"`
	Details  []ReplayedReport `json:"details" doc:"The first 100 reports."`
}

// ReplayedReport is the new attempt at one report.
type ReplayedReport struct {
	TraceID    string         `json:"traceId"`
	DeviceCode string         `json:"deviceCode"`
	Status     string         `json:"status"`
	Message    string         `json:"message"`
	Nodes      []ReplayedNode `json:"nodes"`
}

// ReplayedNode is one node of a ReplayedReport.
type ReplayedNode struct {
	NodeCode string `json:"nodeCode"`
	Status   string `json:"status"`
	Message  string `json:"message"`
}

// replay is one call of Replay.
type replay struct {
	ReplayOptions
	*workspace
	result ReplayResult
}

// Replay runs reports again, under today's profiles. They have all been run
// before, and those of a lane come in order. What was done before an error stays done.
func (o *Orchestrator) Replay(ctx context.Context, raws iter.Seq2[report.Raw, error], options ReplayOptions) (ReplayResult, error) {
	r := &replay{ReplayOptions: options, workspace: o.newWorkspace(Replay), result: ReplayResult{DryRun: options.DryRun, Details: []ReplayedReport{}}}
	if err := r.check(o.Control.Switches()); err != nil {
		return r.result, err
	}
	waiting, bytes := make([][]report.Raw, len(o.lanes)), make([]int, len(o.lanes))
	flush := func(lane int) (err error) {
		l := o.lanes[lane]
		for try := 0; len(waiting[lane]) > 0 && (try == 0 || try < replayTries && errors.Is(err, model.ErrConflict)); try++ {
			err = l.replay(ctx, r, waiting[lane])
		}
		waiting[lane], bytes[lane] = waiting[lane][:0], 0
		return err
	}
	for raw, err := range raws {
		if err != nil {
			return r.result, err
		}
		lane := int(raw.Trace.Lane)
		if waiting[lane], bytes[lane] = append(waiting[lane], raw), bytes[lane]+raw.Size(); bytes[lane] >= batchBytes {
			if err := flush(lane); err != nil {
				return r.result, err
			}
		}
	}
	for lane := range o.lanes {
		if err := flush(lane); err != nil {
			return r.result, err
		}
	}
	return r.result, nil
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
	p.Again, p.DryRun = true, r.DryRun
	for _, step := range r.steps {
		if !r.wants(step) {
			p.withheld[step.Node] = notRun
		} else if step.Role == Store && r.DryRun {
			p.withheld[step.Node] = report.Outcome{Status: report.Success, Message: "dry_run"}
		}
	}
	p.admit(tracelog.UnknownCost, unsuspected)
	err := p.runDurably(ctx)
	if err == nil {
		err = l.commitReplay(ctx, p, raws, &r.result)
	}
	if err != nil {
		p.discard()
	}
	return err
}

func (l *lane) commitReplay(ctx context.Context, p *pass, raws []report.Raw, result *ReplayResult) error {
	l.retracing.Lock()
	defer l.retracing.Unlock()
	priors, err := l.Traces.Priors(ctx, raws)
	if err != nil {
		return err
	}
	verdicts := make([]report.Outcome, len(p.reports))
	for i := range p.reports {
		verdicts[i] = p.recorder.Add(&p.reports[i], priors[i])
	}
	if !p.DryRun {
		l.retraced++
		if err := l.commit(ctx, p, nil); err != nil {
			return err
		}
	}
	result.add(p, verdicts, l.Control.Version())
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

func (result *ReplayResult) add(p *pass, verdicts []report.Outcome, version runtime.Version) {
	result.Reports += len(p.reports)
	result.Commands += p.Commands
	for i := range p.reports {
		r := &p.reports[i]
		if verdicts[i].Status == report.Failed {
			result.Failed++
		}
		if !r.Ended {
			result.Readings, result.Alarms = result.Readings+len(r.Readings), result.Alarms+len(r.Events)
		}
		if len(result.Details) < maxReplayDetails {
			result.Details = append(result.Details, describeReplayed(r, verdicts[i], version))
		}
	}
}

func describeReplayed(r *report.Report, verdict report.Outcome, version runtime.Version) ReplayedReport {
	described := ReplayedReport{TraceID: r.Raw.Trace.String(), DeviceCode: r.DeviceCode(), Status: verdict.Status.String(), Message: verdict.Message}
	for position, outcome := range r.Trail.Outcomes() {
		if outcome.Status != report.NotRun {
			described.Nodes = append(described.Nodes, ReplayedNode{version.Nodes[position], outcome.Status.String(), outcome.Message})
		}
	}
	return described
}
