package orchestrator

import (
	"context"
	"time"

	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/stages"
)

// checkpointEvery bounds what a stages.Holder must take again after a crash.
const checkpointEvery = 2 * time.Second

// store is where a Store step stands in one lane.
type store struct {
	*cursor
	// holder is the stage, if its writes become durable only later.
	holder                  stages.Holder
	releaseAt, checkpointAt time.Time

	// catchingUp is the pass under way for what it owes. That pass has the tries and the workspace.
	catchingUp *catchUp
	tries      tries
	workspace  *workspace
	// quick tells whether the lane can afford to wait for the next such pass.
	quick bool
}

// fail also takes a holder back to its checkpoint, since it may have lost what it held.
func (s *store) fail(err error) {
	s.cursor.fail(err)
	if s.quick = false; s.holder != nil {
		s.taken.Store(s.saved.Load())
	}
}

// moves gives the changes that take stores to a position in SQL. Holders get there at their next checkpoint.
func moves(stores []*store, to int64) (changes []db.Change) {
	for _, s := range stores {
		if s.holder == nil {
			changes = append(changes, s.save(to))
		}
	}
	return changes
}

// tend has each holder write what is due, and now and then make it durable.
func (l *lane) tend(ctx context.Context) {
	now := time.Now()
	for _, s := range l.stores {
		if s.release(ctx, now); !now.Before(s.checkpointAt) {
			l.checkpoint(ctx, s)
		}
	}
}

func (s *store) release(ctx context.Context, due time.Time) {
	if s.holder != nil {
		s.call(ctx, func(ctx context.Context) (err error) {
			s.releaseAt, err = s.holder.Release(ctx, due)
			return err
		})
	}
}

// call gives work on a holder the same care as a step has.
func (s *store) call(ctx context.Context, work func(context.Context) error) {
	ctx, cancel := context.WithTimeout(ctx, lanePatience)
	defer cancel()
	if err := stages.Guard(func() error { return work(ctx) }); err != nil {
		s.fail(err)
	}
}

func (s *store) needsCheckpoint() bool { return s.holder != nil && s.saved.Load() != s.taken.Load() }

func (l *lane) checkpointAll(ctx context.Context) {
	for _, s := range l.stores {
		l.checkpoint(ctx, s)
	}
}

// checkpoint moves a holder's cursor in SQL over what its store holds durably.
func (l *lane) checkpoint(ctx context.Context, s *store) {
	if !s.needsCheckpoint() {
		return
	}
	s.checkpointAt = time.Now().Add(checkpointEvery)
	s.call(ctx, func(ctx context.Context) error {
		heldFrom, err := s.holder.Sync(ctx)
		if err == nil {
			// If SQL is down the run says so, and the next checkpoint makes up for this one.
			_ = l.DB.WriteBehind(ctx, s.save(min(heldFrom, s.taken.Load())))
		}
		return err
	})
}
