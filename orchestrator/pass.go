package orchestrator

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/report"
	"github.com/millrace/millrace/runtime"
	"github.com/millrace/millrace/stages"
	"github.com/millrace/millrace/tracelog"
)

const nodeDisabled = "node_disabled"

var notRun = report.Outcome{Status: report.NotRun}

// pass takes one batch through the steps. The first run, catch-up and replay are all passes.
type pass struct {
	stages.Batch
	*workspace
	switches     *runtime.Switches
	storeTimeout time.Duration
	// gates, by node, take the place of switches.
	gates map[string]bool
	// withheld has, by node, the outcome of steps that this pass is not to run.
	withheld map[string]report.Outcome

	unparsed bool
	// costs are by position in the workflow.
	costs []time.Duration
	// stored has an entry for each Store step that ran: nil, or why it could not.
	stored map[string]error
}

// run is n1 to n7, in order. After an error nothing of the pass may be committed.
func (p *pass) run(ctx context.Context) error {
	for _, step := range p.steps {
		if err := p.step(ctx, step); err != nil {
			return fmt.Errorf("%s: %w", step.Node, err)
		}
	}
	return nil
}

// step is the one place that checks a switch, times a stage, recovers from its panic and records the outcome.
func (p *pass) step(ctx context.Context, step Step) error {
	outcome, stage := p.plan(step)
	p.enter(outcome)
	if step.Role == Store {
		var cancel func()
		ctx, cancel = context.WithTimeout(ctx, p.storeTimeout)
		defer cancel()
	}
	began := time.Now()
	var err error
	if stage != nil {
		err = p.runGuarded(ctx, stage, step.Role)
	}
	p.costs = append(p.costs, time.Since(began))

	if step.Role == Store && stage != nil {
		if p.stored[step.Node] = err; err != nil {
			p.enter(report.Outcome{Status: report.Deferred, Message: err.Error()})
		}
		err = nil
	}
	p.leave(step.Role)
	return err
}

// plan gives the outcome that the step's reports start with, and the stage to run on them, if any.
func (p *pass) plan(step Step) (report.Outcome, stages.Stage) {
	skipped := report.Skipped
	if step.Role == Store && !p.switches.GivenUp(step.Node) {
		skipped = report.Owed
	}
	off := !p.switches.On(step.Node)
	if on, given := p.gates[step.Node]; given {
		off = !on
	}
	withheld, isWithheld := p.withheld[step.Node]
	switch {
	case withheld == notRun:
		return notRun, nil
	case off && !p.unparsed:
		p.unparsed = step.Node == runtime.ParsePayload
		return report.Outcome{Status: skipped, Message: nodeDisabled}, step.WhileOff
	case p.unparsed:
		return report.Outcome{Status: skipped, Message: tracelog.NotParsed}, nil
	case isWithheld:
		return withheld, nil
	default:
		return report.Outcome{Status: report.Success}, step.Stage
	}
}

// enter makes the batch the reports that have not ended, each with the outcome.
func (p *pass) enter(outcome report.Outcome) {
	p.Reports = p.Reports[:0]
	for i := range p.reports {
		if r := &p.reports[i]; !r.Ended {
			r.Outcome = outcome
			p.Reports = append(p.Reports, r)
		}
	}
}

// leave adds each report's outcome to its trail.
func (p *pass) leave(role Role) {
	for _, r := range p.Reports {
		r.Trail = r.Trail.Then(r.Outcome)
		r.Ended = role == Gate && r.Outcome.Status == report.Failed
	}
}

// runGuarded lets a panic fail the reports that caused it, and nothing else.
func (p *pass) runGuarded(ctx context.Context, stage stages.Stage, role Role) error {
	if len(p.Reports) == 0 {
		return nil
	}
	err := stages.Guard(func() error { return stage.Run(ctx, &p.Batch) })
	if _, panicked := errors.AsType[*stages.PanicError](err); !panicked {
		return err
	}
	// Only a store may be given a report twice, which is how the culprit is found.
	if role != Store || len(p.Reports) == 1 {
		for _, r := range p.Reports {
			r.Fail("%v", err)
		}
		return nil
	}
	all := p.Reports
	defer func() { p.Reports = all }()
	for half := range slices.Chunk(all, (len(all)+1)/2) {
		p.Reports = half
		if err := p.runGuarded(ctx, stage, role); err != nil {
			return err
		}
	}
	return nil
}

// discard tells the stages that what they did in this pass will not be committed.
func (p *pass) discard() {
	for _, forget := range p.OnDiscard {
		forget()
	}
}

// admit records n0, which ran before the journal. A later attempt has no row for it, unless it refused the report.
func (p *pass) admit(cost time.Duration, suspicion suspicion) {
	if p.Again {
		p.enter(notRun)
	} else {
		p.enter(report.Outcome{Status: report.Success})
	}
	for _, r := range p.Reports {
		if r.Raw.Refusal != "" {
			r.Fail("%s", r.Raw.Refusal)
		}
	}
	p.costs = append(p.costs, cost)
	if p.leave(Gate); suspicion == deadly {
		p.enter(report.Outcome{Status: report.Failed, Message: "crashed_the_process: running this report ended Millrace twice, so it was set aside"})
		p.leave(Gate)
	}
}
