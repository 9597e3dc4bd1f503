package orchestrator

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/report"
	"github.com/millrace/millrace/runtime"
	"github.com/millrace/millrace/tracelog"
)

const (
	// Catch-up takes larger batches than the first run, so that it gains on any load.
	catchUpBytes = 2 * batchBytes
	// storeTimeout is for a store that nothing waits for.
	storeTimeout = time.Minute
	// A store that catches up on a batch within quickPass is waited for. That is how it gets level while reports keep coming.
	quickPass = lanePatience / 2
	// catchUpTurn is how long catch-up may go on before new reports are run. The
	// first turn is longer, to close the gap that a crash leaves before they are.
	catchUpTurn      = 30 * time.Millisecond
	firstCatchUpTurn = time.Second
)

// catchUp is one pass for stores that owe the same reports. It runs beside the
// lane, so a store that hangs holds up nothing else.
type catchUp struct {
	stores   []*store
	switches *runtime.Switches
	began    time.Time
	from, to int64
	// stored is by node, as in a pass; err is a failure of anything else.
	stored map[string]error
	err    error
}

func (l *lane) canCatchUp(s *store, switches *runtime.Switches) bool {
	return s.catchingUp == nil && s.taken.Load() < l.run.taken.Load() && !switches.Stopped && switches.On(s.node) && switches.On(runtime.ParsePayload)
}

// catchUp gives the stores what they owe, in journal order, for about the length of a turn.
func (l *lane) catchUp(ctx context.Context, turn time.Duration) {
	for end := time.Now().Add(turn); time.Now().Before(end); {
		for _, s := range l.stores {
			l.beginCatchUp(ctx, s)
		}
		awaited := slices.IndexFunc(l.stores, func(s *store) bool { return s.catchingUp != nil && s.quick })
		if awaited < 0 {
			return
		}
		select {
		case ended := <-l.caughtUp:
			l.endCatchUp(ended)
		case <-time.After(time.Until(l.stores[awaited].catchingUp.began.Add(quickPass))):
			l.stores[awaited].quick = false
		}
	}
}

// beginCatchUp starts a pass for a store, if it is due for one, and for the others that stand where it does.
func (l *lane) beginCatchUp(ctx context.Context, first *store) {
	switches, now := l.Control.Switches(), time.Now()
	due := func(s *store) bool { return ctx.Err() == nil && l.canCatchUp(s, switches) && s.mayTry(now) }
	if !due(first) {
		return
	}
	for _, s := range l.stores {
		if due(s) {
			// What a holder has held back is older than what it owes, and must not be written over that.
			s.release(ctx, now.Add(24*time.Hour))
			// A checkpoint whose answer came late may have passed it, and the journal is trimmed by checkpoints.
			s.taken.Store(max(s.taken.Load(), s.saved.Load()))
		}
	}
	if !due(first) {
		return
	}
	task := &catchUp{switches: switches, began: now, from: first.taken.Load(), to: l.run.taken.Load()}
	for _, s := range l.stores {
		// One that is failing goes alone, or it would fail the others' pass too.
		if s == first || due(s) && s.taken.Load() == task.from && s.quick && first.quick {
			s.catchingUp, task.stores = task, append(task.stores, s)
		}
	}
	if first.workspace == nil {
		first.workspace = l.newWorkspace(l.index)
	}
	go func(w *workspace) {
		task.err = l.withBatch(ctx, &first.tries, w, span{task.from, task.to, catchUpBytes}, func(raws []report.Raw, suspicion suspicion) error {
			return l.runCatchUp(ctx, task, w, raws, suspicion)
		})
		l.caughtUp <- task
	}(first.workspace)
}

func (l *lane) runCatchUp(ctx context.Context, task *catchUp, w *workspace, raws []report.Raw, suspicion suspicion) error {
	l.retracing.Lock()
	retraced := l.retraced
	l.retracing.Unlock()
	priors, err := l.Traces.Priors(ctx, raws)
	if err != nil {
		return err
	}
	gates, alike := task.gatesOf(w.steps, priors)
	task.to = task.from + int64(alike)
	wanted := 0
	for i, prior := range priors[:alike] {
		if task.wants(prior) {
			raws[wanted], priors[wanted] = raws[i], prior
			wanted++
		}
	}
	p := task.newPass(w, raws[:wanted], gates, suspicion)
	for i := range p.reports {
		if parsed(priors[i]) {
			p.reports[i].Edition, p.reports[i].Accepted = priors[i].Edition, true
		}
	}
	if err := p.run(ctx); err != nil {
		return err
	}
	if task.stored = p.stored; task.failed() {
		return nil // the reports' traces already say that they are owed
	}

	l.retracing.Lock()
	defer l.retracing.Unlock()
	if l.retraced != retraced {
		if priors, err = l.Traces.Priors(ctx, raws[:wanted]); err != nil {
			return err
		}
	}
	for i := range p.reports {
		if suspicion == deadly || task.owes(priors[i]) {
			p.recorder.Add(&p.reports[i], priors[i])
		}
	}
	if len(p.recorder.Runs()) > 0 {
		l.retraced++
	}
	return l.commit(ctx, p, moves(task.stores, task.to))
}

func parsed(prior *tracelog.Prior) bool { return prior.Status(runtime.ParsePayload) == report.Success }

// gatesOf gives the switches under which the first reports were prepared, and how
// many share them. A report is stored as its first run made it, whatever has been switched or edited since.
func (c *catchUp) gatesOf(steps []Step, priors []*tracelog.Prior) (gates map[string]bool, alike int) {
	var last *tracelog.Prior
	for i, prior := range priors {
		if prior == last || !c.wants(prior) {
			continue
		}
		own := map[string]bool{}
		for _, step := range steps {
			if step.Role == Gate && parsed(prior) {
				own[step.Node] = prior.Status(step.Node) == report.Success
			}
		}
		if last != nil && !maps.Equal(own, gates) {
			return gates, i
		}
		gates, last = own, prior
	}
	return gates, len(priors)
}

func (c *catchUp) newPass(w *workspace, raws []report.Raw, gates map[string]bool, suspicion suspicion) *pass {
	timeout := storeTimeout
	if suspicion != unsuspected {
		// Others may be waiting for their turn, and a kill during a long wait would count against the report.
		timeout = lanePatience
	}
	p := w.newPass(c.switches, raws, timeout)
	p.From, p.To, p.Again, p.gates = c.from, c.to, true, gates
	for _, step := range w.steps {
		if step.Role != Gate && !slices.ContainsFunc(c.stores, func(s *store) bool { return s.node == step.Node }) {
			p.withheld[step.Node] = notRun
		}
	}
	p.admit(tracelog.UnknownCost, suspicion)
	return p
}

// wants also takes what stands as stored: that is a holder's, since its last checkpoint.
func (c *catchUp) wants(prior *tracelog.Prior) bool {
	return c.owes(prior) || c.stands(prior, report.Success, report.Skipped)
}

func (c *catchUp) owes(prior *tracelog.Prior) bool {
	return prior == tracelog.Expired || c.stands(prior, report.Owed, report.Deferred)
}

// stands tells whether one of the stores has one of the statuses.
func (c *catchUp) stands(prior *tracelog.Prior, statuses ...report.Status) bool {
	return slices.ContainsFunc(c.stores, func(s *store) bool { return slices.Contains(statuses, prior.Status(s.node)) })
}

func (c *catchUp) failed() bool {
	return slices.ContainsFunc(c.stores, func(s *store) bool { return c.stored[s.node] != nil })
}

// endCatchUp takes the result of a pass back into the lane.
func (l *lane) endCatchUp(task *catchUp) {
	for _, s := range task.stores {
		s.catchingUp = nil
		switch err := cmp.Or(task.stored[s.node], task.err); {
		case errors.Is(err, context.Canceled): // by a shutdown
		case err != nil:
			s.fail(err)
		case !task.failed():
			s.succeed()
			s.quick = time.Since(task.began) < quickPass
			// A holder may have been taken further back meanwhile.
			s.taken.CompareAndSwap(task.from, task.to)
		}
		if s.taken.Load() == l.run.taken.Load() {
			s.workspace = nil
		}
	}
}

func (l *lane) awaitCatchUps() {
	for slices.ContainsFunc(l.stores, func(s *store) bool { return s.catchingUp != nil }) {
		l.endCatchUp(<-l.caughtUp)
	}
}
