package orchestrator

import (
	"context"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/report"
	"github.com/millrace/millrace/runtime"
	"github.com/millrace/millrace/stages"
	"github.com/millrace/millrace/tracelog"
)

// checkpointEvery bounds what a stages.Holder must take again after a crash.
const checkpointEvery = 2 * time.Second

// fail also takes a holder back to its checkpoint, since it may have lost what it held.
func (s *store) fail(err error) {
	s.cursor.fail(err)
	s.taken.Store(s.saved.Load())
}

func (l *lane) canCatchUp(s *store, switches *runtime.Switches) bool {
	return s.taken.Load() < l.run.taken.Load() && !switches.Stopped && switches.On(s.node) && switches.On(runtime.ParsePayload)
}

// catchUp gives the stores what they owe, in journal order, for about the length of a turn.
func (l *lane) catchUp(ctx context.Context, turn time.Duration) {
	for now, end := time.Now(), time.Now().Add(turn); now.Before(end); now = time.Now() {
		switches := l.Control.Switches()
		behind, from, to := l.furthestBehind(switches, now)
		if len(behind) == 0 {
			return
		}
		err := l.withBatch(ctx, l.catchUpTries, from, to, func(raws []report.Raw, deadly bool) error {
			return l.catchUpOn(ctx, behind, switches, from, raws, deadly)
		})
		if err != nil {
			for _, s := range behind {
				s.cursor.fail(err)
			}
		}
	}
}

// furthestBehind gives the stores that are at the lowest position, and the position where another would join them.
func (l *lane) furthestBehind(switches *runtime.Switches, now time.Time) (behind []*store, from, to int64) {
	from = l.run.taken.Load()
	to = from
	for _, s := range l.stores {
		switch taken := s.taken.Load(); {
		case !l.canCatchUp(s, switches) || !s.mayTry(now):
		case taken < from:
			behind, from, to = []*store{s}, taken, from
		case taken == from:
			behind = append(behind, s)
		default:
			to = min(to, taken)
		}
	}
	return behind, from, to
}

func (l *lane) catchUpOn(ctx context.Context, behind []*store, switches *runtime.Switches, from int64, raws []report.Raw, deadly bool) error {
	to := from + int64(len(raws))
	priors, err := l.Traces.Priors(ctx, raws)
	if err != nil {
		return err
	}
	wanted := 0
	for i, prior := range priors {
		if owed(prior, behind) || stands(prior, behind, report.Success, report.Skipped) {
			raws[wanted], priors[wanted] = raws[i], prior
			wanted++
		}
	}
	p := l.newPass(l.steps, switches, raws[:wanted])
	p.From, p.To, p.Again = from, to, true
	for _, step := range l.steps {
		if step.Role != Gate && !slices.ContainsFunc(behind, func(s *store) bool { return s.node == step.Node }) {
			p.withheld[step.Node] = notRun
		}
	}
	if p.admit(tracelog.UnknownCost); deadly {
		p.setAside()
	}
	if err := p.run(ctx); err != nil {
		return err
	}
	level := l.noteStores(p)
	if len(level) < len(behind) {
		// The reports' traces already say that they are owed.
		return nil
	}
	for i := range p.reports {
		// What a holder takes again after a crash is no news.
		if deadly || owed(priors[i], behind) {
			l.trace(&p.reports[i], priors[i])
		}
	}
	return l.commit(ctx, p, level)
}

func owed(prior *tracelog.Prior, stores []*store) bool {
	return prior == tracelog.Expired || stands(prior, stores, report.Owed, report.Deferred)
}

// stands tells whether one of the stores has one of the statuses.
func stands(prior *tracelog.Prior, stores []*store, statuses ...report.Status) bool {
	return slices.ContainsFunc(stores, func(s *store) bool { return slices.Contains(statuses, prior.Status(s.node)) })
}

// tend has each holder write what is due, and now and then make it durable.
func (l *lane) tend(ctx context.Context) {
	now := time.Now()
	for _, s := range l.stores {
		if s.holder == nil {
			continue
		}
		err := stages.Guard(func() (err error) {
			s.releaseAt, err = s.holder.Release(ctx, now)
			return err
		})
		if err != nil {
			s.fail(err)
		} else if !now.Before(s.checkpointAt) {
			l.checkpoint(ctx, s)
		}
	}
}

func (l *lane) checkpointAll(ctx context.Context) {
	for _, s := range l.stores {
		l.checkpoint(ctx, s)
	}
}

// checkpoint moves a holder's cursor in SQL over what its store holds durably.
func (l *lane) checkpoint(ctx context.Context, s *store) {
	if s.saved.Load() == s.taken.Load() {
		return
	}
	s.checkpointAt = time.Now().Add(checkpointEvery)
	err := stages.Guard(func() error {
		heldFrom, err := s.holder.Sync(ctx)
		if err != nil {
			return err
		}
		return l.DB.WriteBehind(ctx, s.save(min(heldFrom, s.taken.Load())))
	})
	if err != nil {
		s.fail(err)
	}
}
