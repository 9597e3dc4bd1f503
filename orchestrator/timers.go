package orchestrator

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/runtime"
	"github.com/millrace/millrace/stages"
)

const (
	// tickLag leaves time for a report that has arrived to show in the journal.
	tickLag = 200 * time.Millisecond
	// tickPause lets timers that run out close together share a commit.
	tickPause = 100 * time.Millisecond
)

// timers is what a lane knows of a stage that keeps time.
type timers struct {
	stages.Timekeeper
	node string
	// watching tells that reports reach the stage.
	watching  bool
	notBefore time.Time
}

// next gives the time at which to tick, if there is one.
func (t *timers) next(switches *runtime.Switches) (time.Time, bool) {
	if !t.watching || switches.Stopped {
		return time.Time{}, false
	}
	due, wanted := t.NextTick()
	if due = due.Add(tickLag); due.Before(t.notBefore) {
		due = t.notBefore
	}
	return due, wanted
}

// watch tells each Timekeeper when reports cease to reach it, and when they
// begin to. A stopped workflow hides none: they wait in the journal.
func (l *lane) watch(switches *runtime.Switches) {
	for _, t := range l.timers {
		if watching := switches.On(t.node) && switches.On(runtime.ParsePayload); watching != t.watching {
			var since time.Time
			if t.watching = watching; watching {
				since = time.Now()
			}
			t.Watch(since)
		}
	}
}

// tickIfDue lets the timers run out that the lane's progress has passed.
func (l *lane) tickIfDue(ctx context.Context) {
	switches, now := l.Control.Switches(), time.Now()
	l.watch(switches)
	for _, t := range l.timers {
		if due, wanted := t.next(switches); wanted && !now.Before(due) {
			l.tick(ctx, t, switches)
		}
	}
}

func (l *lane) tick(ctx context.Context, t *timers, switches *runtime.Switches) {
	now := time.Now()
	through := l.takenThrough(l.run, now.Add(-tickLag))
	p := l.workspace.newPass(switches, nil, lanePatience)
	err := l.runUnprompted(ctx, p, func(step Step) error {
		if step.Node != t.node {
			return nil
		}
		return t.Tick(ctx, &p.Batch, through)
	})
	if err != nil && !errors.Is(err, model.ErrConflict) {
		logFailure.Do(func() { slog.Error("timers could not be run, and will be tried again", "lane", l.index, "error", err) })
	}
	// A tick takes only so many timers, and the rest need not wait.
	if due, wanted := t.NextTick(); err != nil || !wanted || due.After(through) || through.IsZero() {
		t.notBefore = now.Add(tickPause)
	}
}
