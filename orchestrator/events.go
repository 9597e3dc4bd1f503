package orchestrator

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/event"
	"github.com/millrace/millrace/stages"
)

const (
	// maxEvents bounds how long events keep a lane's reports waiting.
	maxEvents  = 1000
	eventRetry = 200 * time.Millisecond
)

// inbox is what a lane knows of its pending events.
type inbox struct {
	// announced is closed when there may be new ones, and nil while there may be old ones.
	announced <-chan struct{}
	// nextAt lets a stream of events share commits.
	nextAt time.Time
}

func (i *inbox) mayHaveEvents() bool {
	select {
	case <-i.announced:
		i.announced = nil
	default:
	}
	return i.announced == nil
}

// hearEvents gives the oldest pending events to the stages that listen, if it is time.
func (l *lane) hearEvents(ctx context.Context) {
	switches, now := l.Control.Switches(), time.Now()
	if !l.inbox.mayHaveEvents() || switches.Stopped || now.Before(l.inbox.nextAt) {
		return
	}
	// Asked for before reading, so that no announcement falls between the two.
	announced := l.DB.Announced(event.Topic)
	events, err := event.Pending(ctx, l.DB, l.index, len(l.lanes), maxEvents)
	if err == nil && len(events) > 0 {
		err = l.runEvents(ctx, l.workspace.newPass(switches, nil, lanePatience), events)
	}
	switch {
	case err != nil:
		logFailure.Do(func() { slog.Error("events could not be run, and will be tried again", "lane", l.index, "error", err) })
		l.inbox.nextAt = now.Add(eventRetry)
	case len(events) < maxEvents:
		l.inbox = inbox{announced, beatAfter(now, len(events))}
	}
}

func (l *lane) runEvents(ctx context.Context, p *pass, events []event.Event) (err error) {
	defer func() {
		if err != nil {
			p.discard()
		}
	}()
	for _, step := range p.steps {
		if listener, listens := step.Stage.(stages.Listener); listens && p.switches.On(step.Node) {
			err := stages.Guard(func() error { return listener.Hear(ctx, &p.Batch, events) })
			// A panic has been logged. It would come again, and hold up every later event.
			if _, panicked := errors.AsType[*stages.PanicError](err); err != nil && !panicked {
				return fmt.Errorf("%s: %w", step.Node, err)
			}
		}
	}
	done := event.Done(l.index, len(l.lanes), events[len(events)-1])
	if err := l.DB.WriteBehind(ctx, db.Together(append(p.Changes, done))); err != nil {
		return fmt.Errorf("commit %d events: %w", len(events), err)
	}
	for i := range events {
		l.metrics.events.WithLabelValues(events[i].Type).Inc()
	}
	return nil
}
