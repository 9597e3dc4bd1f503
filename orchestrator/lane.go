package orchestrator

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/millrace/millrace/runtime"
	"github.com/millrace/millrace/stages"
)

// lane runs the reports of one journal lane, in order, on one goroutine.
type lane struct {
	*Orchestrator
	index int
	// run is how far reports have been run and traced.
	run      *cursor
	stores   []*store
	archived *cursor

	workspace *workspace
	tries     tries
	inbox     inbox
	timers    []*timers
	nextBeat  time.Time
	jobs      chan func()
	caughtUp  chan *catchUp

	// retracing keeps later attempts at a report from building on the same earlier one. It guards retraced, which counts them.
	retracing sync.Mutex
	retraced  int
}

func openLane(ctx context.Context, o *Orchestrator, index int) (l *lane, err error) {
	l = &lane{Orchestrator: o, index: index, workspace: o.newWorkspace(index), jobs: make(chan func()), tries: tries{pass: runtime.Ingress}}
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
	for _, step := range l.workspace.steps {
		if keeper, keepsTime := step.Stage.(stages.Timekeeper); keepsTime {
			l.timers = append(l.timers, &timers{Timekeeper: keeper, node: step.Node})
		}
		if step.Role == Store {
			s := &store{quick: true, tries: tries{pass: step.Node}}
			if s.cursor, err = loadCursor(ctx, o.DB, index, step.Node, position); err != nil {
				return nil, err
			}
			s.holder, _ = step.Stage.(stages.Holder)
			l.stores = append(l.stores, s)
		}
	}
	l.caughtUp = make(chan *catchUp, len(l.stores))
	return l, nil
}

// serve works until stop ends. A first run that has begun is finished.
func (l *lane) serve(stop context.Context) {
	ctx := context.WithoutCancel(stop)
	defer l.checkpointAll(ctx)
	defer l.awaitCatchUps()
	timer := time.NewTimer(0)
	defer timer.Stop()
	for turn := firstCatchUpTurn; stop.Err() == nil; turn = catchUpTurn {
		switches := l.Control.Switches()
		l.watch(switches)
		l.catchUp(stop, turn)
		l.runNext(ctx)
		l.tickIfDue(ctx)
		l.hearEvents(ctx)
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
		case ended := <-l.caughtUp:
			l.endCatchUp(ended)
		case <-timer.C:
		case <-grown:
		case <-l.inbox.announced:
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
	consider(waiting && !switches.Stopped, l.nextRun())
	consider(l.inbox.mayHaveEvents() && !switches.Stopped, l.inbox.nextAt)
	for _, t := range l.timers {
		at, wanted := t.next(switches)
		consider(wanted, at)
	}
	for _, s := range l.stores {
		consider(l.canCatchUp(s, switches), s.retryAt)
		consider(!s.releaseAt.IsZero(), s.releaseAt)
		consider(s.needsCheckpoint(), s.checkpointAt)
	}
	if wake.Before(now) {
		return 0
	}
	return wake.Sub(now)
}

// do runs a job between two of the lane's passes.
func (l *lane) do(ctx context.Context, job func()) error {
	done := make(chan struct{})
	select {
	case l.jobs <- func() { job(); close(done) }:
		<-done
		return nil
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
