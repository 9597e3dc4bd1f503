package orchestrator

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/report"
	"github.com/millrace/millrace/runtime"
	"github.com/millrace/millrace/stages"
	"github.com/millrace/millrace/tracelog"
)

const (
	batchBytes = 512 << 10
	// A lane that keeps up begins at most one pass in each beat. A pass costs two
	// fsyncs however small it is, and lanes on the same beat share them. A lone
	// report finds its beat unused, and does not wait.
	beat = 10 * time.Millisecond
	// catchUpTurn is how long catch-up may keep new reports waiting. The first
	// turn is longer, to close the gap that a crash leaves before they are run.
	catchUpTurn      = 30 * time.Millisecond
	firstCatchUpTurn = time.Second
)

// lane runs the reports of one journal lane, in order, on one goroutine.
type lane struct {
	*Orchestrator
	index int
	steps []Step
	// run is how far reports have been run and traced.
	run      *cursor
	stores   []*store
	archived *cursor
	jobs     chan func()
	nextBeat time.Time

	firstTries, catchUpTries *tries
	recorder                 *tracelog.Recorder
	// Buffers that each pass uses again.
	raws    []report.Raw
	reports []report.Report
	live    []*report.Report
}

// store is a Store step's cursor.
type store struct {
	*cursor
	// holder is the stage, if its writes become durable only later.
	holder                  stages.Holder
	releaseAt, checkpointAt time.Time
}

func openLane(ctx context.Context, o *Orchestrator, index int) (l *lane, err error) {
	l = &lane{
		Orchestrator: o, index: index, steps: o.Workflow(index), jobs: make(chan func()), recorder: o.Traces.NewRecorder(),
		firstTries: &tries{lane: index, pass: "first"}, catchUpTries: &tries{lane: index, pass: "catch-up"},
	}
	first, head := o.Journal.Bounds(index)
	if l.run, err = loadCursor(ctx, o.DB, index, runtime.Ingress, first); err != nil {
		return nil, err
	}
	position := l.run.taken.Load()
	if position < first || position > head {
		return nil, fmt.Errorf("lane %d: the database has run %d reports but the journal holds positions %d to %d: "+
			"they are not from the same installation, or not from the same backup", index, position, first, head)
	}
	if l.archived, err = loadCursor(ctx, o.DB, index, runtime.Archive, position); err != nil {
		return nil, err
	}
	for _, step := range l.steps {
		if step.Role == Store {
			s := &store{}
			if s.cursor, err = loadCursor(ctx, o.DB, index, step.Node, position); err != nil {
				return nil, err
			}
			s.holder, _ = step.Stage.(stages.Holder)
			l.stores = append(l.stores, s)
		}
	}
	return l, nil
}

// serve works until stop ends. A pass that has begun is finished.
func (l *lane) serve(stop context.Context) {
	ctx := context.WithoutCancel(stop)
	defer l.checkpointAll(ctx)
	timer := time.NewTimer(0)
	defer timer.Stop()
	for turn := firstCatchUpTurn; stop.Err() == nil; turn = catchUpTurn {
		switches := l.Control.Switches()
		l.catchUp(ctx, turn)
		if now := time.Now(); l.run.mayTry(now) && !now.Before(l.nextBeat) {
			if err := l.runNext(ctx); err != nil {
				l.run.fail(err)
			} else {
				l.run.succeed()
			}
		}
		l.tend(ctx)

		grown := l.Journal.Grown(l.index)
		waiting := l.backlog() > 0
		if waiting {
			grown = nil
		}
		timer.Reset(l.idleFor(switches, waiting))
		select {
		case job := <-l.jobs:
			job()
		case <-timer.C:
		case <-grown:
		case <-switches.Outdated():
		case <-stop.Done():
		}
	}
}

// idleFor is how long the lane has nothing to do, unless a report comes or a switch changes.
func (l *lane) idleFor(switches *runtime.Switches, waiting bool) time.Duration {
	now := time.Now()
	wake := now.Add(time.Hour)
	consider := func(wanted bool, at time.Time) {
		if wanted && at.Before(wake) {
			wake = at
		}
	}
	runAt := l.nextBeat
	if l.run.retryAt.After(runAt) {
		runAt = l.run.retryAt
	}
	consider(waiting && !switches.Stopped, runAt)
	for _, s := range l.stores {
		consider(l.canCatchUp(s, switches), s.retryAt)
		consider(!s.releaseAt.IsZero(), s.releaseAt)
		consider(s.saved.Load() != s.taken.Load(), s.checkpointAt)
	}
	if wake.Before(now) {
		return 0
	}
	return wake.Sub(now)
}

// do runs a job between two of the lane's passes.
func (l *lane) do(ctx context.Context, job func() error) error {
	result := make(chan error, 1)
	select {
	case l.jobs <- func() { result <- job() }:
		return <-result
	case <-ctx.Done():
		return ctx.Err()
	case <-l.stopped:
		return errShuttingDown
	}
}

func (l *lane) backlog() int64 {
	position := l.run.taken.Load()
	_, head := l.Journal.Bounds(l.index)
	return head - position
}

// runNext gives the waiting reports their first run.
func (l *lane) runNext(ctx context.Context) (err error) {
	from := l.run.taken.Load()
	to := from + l.backlog()
	// Read after the backlog, so that a switch holds for every report acknowledged after its change.
	switches := l.Control.Switches()
	if to == from || switches.Stopped {
		return nil
	}
	return l.withBatch(ctx, l.firstTries, from, to, func(raws []report.Raw, deadly bool) error {
		p := l.newPass(l.steps, switches, raws)
		p.From, p.To = from, from+int64(len(raws))
		if now := time.Now(); p.To == to {
			l.nextBeat = now.Add(beat - time.Duration(now.UnixNano())%beat)
		}
		p.admit(l.ingressCost(from))
		if deadly {
			p.setAside()
		}
		l.deferBehind(p)
		return l.runAndCommit(ctx, p)
	})
}

func (l *lane) ingressCost(position int64) time.Duration {
	if cost, known := l.Journal.CommitTime(l.index, position); known {
		return cost
	}
	return tracelog.UnknownCost
}

// deferBehind keeps new reports from a store that still owes older ones, so that the later write always wins.
func (l *lane) deferBehind(p *pass) {
	for _, s := range l.stores {
		if s.taken.Load() != p.From {
			outcome := report.Outcome{Status: report.Deferred, Message: "catching_up"}
			if err := s.lastError(); err != nil {
				outcome.Message = err.Error()
			}
			p.withheld[s.node] = outcome
		}
	}
}

func (l *lane) runAndCommit(ctx context.Context, p *pass) error {
	if err := p.run(ctx); err != nil {
		p.discard()
		return err
	}
	bytes := 0
	for i := range p.reports {
		l.trace(&p.reports[i], nil)
		bytes += len(p.reports[i].Raw.Payload)
	}
	level := l.noteStores(p)
	if err := l.commit(ctx, p, level, l.run.save(p.To)); err != nil {
		return err
	}
	l.run.taken.Store(p.To)
	l.Pacer.Progress(len(p.reports), bytes, l.Backlog())
	return nil
}

// noteStores takes note of how the stores fared, and lists those that owe nothing of the pass.
func (l *lane) noteStores(p *pass) (level []*store) {
	for _, s := range l.stores {
		switch err, ran := p.stored[s.node]; {
		case err != nil:
			s.fail(err)
		case ran:
			s.succeed()
			level = append(level, s)
		case !p.Again && p.switches.GivenUp(s.node),
			!p.Again && p.switches.GivenUp(runtime.ParsePayload) && s.taken.Load() == p.From:
			level = append(level, s)
		}
	}
	return level
}

// commit makes a pass last in one transaction: its traces, its stages' changes and its cursors.
func (l *lane) commit(ctx context.Context, p *pass, level []*store, more ...db.Change) error {
	changes := slices.Concat(more, p.Changes, []db.Change{l.recorder.Change(p.costs)})
	for _, s := range level {
		if s.holder == nil {
			changes = append(changes, s.save(p.To))
		}
	}
	err := l.DB.WriteBehind(ctx, func(tx *db.Tx) error {
		for _, change := range changes {
			if err := change(tx); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		p.discard()
		return fmt.Errorf("commit %d reports: %w", len(p.reports), err)
	}
	for _, s := range level {
		s.taken.Store(p.To)
	}
	l.metrics.observe(l.recorder.Runs(), p.costs)
	return nil
}

// A device that sends nothing but rubbish must not flood the log. Its traces say all.
var logFailure = rate.Sometimes{First: 20, Interval: 10 * time.Second}

func (l *lane) trace(r *report.Report, prior *tracelog.Prior) report.Outcome {
	verdict := l.recorder.Add(r, prior)
	if verdict.Status == report.Failed && prior == nil {
		logFailure.Do(func() {
			slog.Warn("a report failed", "trace_id", r.Raw.Trace.String(), "device", r.DeviceCode(), "message", verdict.Message)
		})
	}
	return verdict
}

// newPass starts a pass on the lane's buffers, which ends the previous one.
func (l *lane) newPass(steps []Step, switches *runtime.Switches, raws []report.Raw) *pass {
	clear(l.reports)
	l.reports, l.live = slices.Grow(l.reports[:0], len(raws)), slices.Grow(l.live[:0], len(raws))
	start := &report.Trail{}
	for i := range raws {
		l.reports = append(l.reports, report.Report{Raw: raws[i], Trail: start})
	}
	l.recorder.Reset(len(raws))
	return &pass{
		Batch: stages.Batch{Reports: l.live}, steps: steps, switches: switches, reports: l.reports,
		withheld: map[string]report.Outcome{}, stored: map[string]error{},
	}
}
