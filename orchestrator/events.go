package orchestrator

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/event"
	"github.com/millrace/millrace/internal/model"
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
		// An event may start a timer, and the clock of an idle lane is far behind.
		l.watch(switches)
		for _, t := range l.timers {
			l.tick(ctx, t, switches)
		}
		err = l.runEvents(ctx, l.workspace.newPass(switches, nil, lanePatience), events)
	}
	switch {
	case errors.Is(err, model.ErrConflict): // someone changed an alarm meanwhile; the next pass sees how
		l.inbox.nextAt = beatAfter(now, 0)
	case err != nil:
		logFailure.Do(func() { slog.Error("events could not be run, and will be tried again", "lane", l.index, "error", err) })
		l.inbox.nextAt = now.Add(eventRetry)
	case len(events) < maxEvents:
		l.inbox = inbox{announced, beatAfter(now, len(events))}
	}
}

func (l *lane) runEvents(ctx context.Context, p *pass, events []event.Event) error {
	p.Changes = append(p.Changes, event.Done(l.index, len(l.lanes), events[len(events)-1]))
	err := l.runUnprompted(ctx, p, func(step Step) error {
		if listener, listens := step.Stage.(stages.Listener); listens {
			return listener.Hear(ctx, &p.Batch, events)
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("%d events: %w", len(events), err)
	}
	for i := range events {
		l.metrics.events.WithLabelValues(events[i].Type).Inc()
	}
	return nil
}

// runUnprompted makes and commits a pass that no report has caused. Each step that is
// on is prompted in turn, after it has run on the stand-ins that earlier steps added.
func (l *lane) runUnprompted(ctx context.Context, p *pass, prompt func(Step) error) (err error) {
	defer func() {
		if err != nil {
			p.discard()
		}
	}()
	for _, step := range p.steps {
		if !p.switches.On(step.Node) {
			continue
		}
		err := stages.Guard(func() error {
			if step.Role == Effect && len(p.Reports) > 0 {
				if err := step.Stage.Run(ctx, &p.Batch); err != nil {
					return err
				}
			}
			return prompt(step)
		})
		// A panic has been logged. It would come again, and hold up all that is later.
		if _, panicked := errors.AsType[*stages.PanicError](err); err != nil && !panicked {
			return fmt.Errorf("%s: %w", step.Node, err)
		}
	}
	if len(p.Changes) == 0 {
		return nil
	}
	return l.DB.WriteBehind(ctx, db.Together(p.Changes))
}
