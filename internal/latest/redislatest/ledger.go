package redislatest

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/model"
)

// lead has the times of those of an entity's keys for which Redis is ahead of
// the local copy, as it is after a crash. It belongs to whoever claims the entity.
type lead map[string]model.Newest

// holdsBack tells whether Redis has a newer value, and forgets a lead that has been caught up with.
func (l lead) holdsBack(key string, value model.Newest) bool {
	ahead, ok := l[key]
	if ok && !newer(ahead, value) {
		delete(l, key)
		return false
	}
	return ok
}

// newer is Supersedes with a tie settled by arrival, which is the order of writing.
func newer(a, b model.Newest) bool {
	return a.Supersedes(b) && (!b.Supersedes(a) || a.Arrived > b.Arrived)
}

// ledger is what the Store knows about the entities in Redis.
type ledger struct {
	mu      sync.Mutex
	claimed map[uuid.UUID]chan struct{}
	// compared has the entities whose values have been compared with Redis's since the start.
	compared map[uuid.UUID]lead
	// deleted has those whose hash is still to be removed.
	deleted map[uuid.UUID]bool
}

func newLedger() *ledger {
	return &ledger{claimed: map[uuid.UUID]chan struct{}{}, compared: map[uuid.UUID]lead{}, deleted: map[uuid.UUID]bool{}}
}

// claim waits until nobody else has any of the entities.
func (l *ledger) claim(ctx context.Context, entities []uuid.UUID) (release func(), err error) {
	done := make(chan struct{})
	for other := l.tryClaim(entities, done); other != nil; other = l.tryClaim(entities, done) {
		select {
		case <-other:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		for _, id := range entities {
			delete(l.claimed, id)
		}
		close(done)
	}, nil
}

// tryClaim takes all the entities, or else none and gives a claim that is in the way.
func (l *ledger) tryClaim(entities []uuid.UUID, done chan struct{}) <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, id := range entities {
		if other := l.claimed[id]; other != nil {
			return other
		}
	}
	for _, id := range entities {
		l.claimed[id] = done
	}
	return nil
}

func (l *ledger) leadOf(id uuid.UUID) (_ lead, compared bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	ahead, compared := l.compared[id]
	return ahead, compared
}

// markCompared does nothing to an entity that was deleted meanwhile.
func (l *ledger) markCompared(id uuid.UUID, ahead lead) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.deleted[id] {
		l.compared[id] = ahead
	}
}

func (l *ledger) markDeleted(ids ...uuid.UUID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, id := range ids {
		l.deleted[id] = true
		delete(l.compared, id)
	}
}

// takeDeleted gives those of the entities that are marked deleted, and removes the mark.
func (l *ledger) takeDeleted(ids []uuid.UUID) (deleted []uuid.UUID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, id := range ids {
		if l.deleted[id] {
			deleted = append(deleted, id)
			delete(l.deleted, id)
		}
	}
	return deleted
}

func (l *ledger) allCompared() []uuid.UUID {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Keys(l.compared))
}

func (l *ledger) allDeleted() []uuid.UUID {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Keys(l.deleted))
}
