package telemetry

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/series/inflight"
)

// rememberedEntities is how many purged entities are kept in mind, at least.
const rememberedEntities = 100_000

// Purge removes the history and the latest values of deleted entities. It may be repeated.
func (s *Service) Purge(ctx context.Context, entities []uuid.UUID) error {
	defer s.publisher.flush()
	s.graveyard.bury(entities)
	return errors.Join(s.latest.Delete(ctx, entities...), s.series.Drop(ctx, entities...))
}

// graveyard stops readings that were past the look-up of their entity when it was deleted: in a
// batch, held back by the per-device limit, or in a request. Any that come later fail that look-up.
type graveyard struct {
	writes inflight.Writes

	mu            sync.RWMutex
	recent, older map[uuid.UUID]bool
}

// bury returns once nothing writes the entities any more.
func (g *graveyard) bury(entities []uuid.UUID) {
	g.mu.Lock()
	if g.recent == nil || len(g.recent) >= rememberedEntities {
		g.recent, g.older = map[uuid.UUID]bool{}, g.recent
	}
	for _, entity := range entities {
		g.recent[entity] = true
	}
	g.mu.Unlock()
	g.writes.Await()
}

// withoutBuried gives rows, or a copy in which those of buried entities are empty. Each row keeps its index.
func withoutBuried[Row any](g *graveyard, rows []Row, entityOf func(*Row) uuid.UUID) []Row {
	g.mu.RLock()
	defer g.mu.RUnlock()
	copied := false
	for i := 0; g.recent != nil && i < len(rows); i++ {
		if entity := entityOf(&rows[i]); g.recent[entity] || g.older[entity] {
			if !copied {
				rows, copied = slices.Clone(rows), true
			}
			clear(rows[i : i+1])
		}
	}
	return rows
}
