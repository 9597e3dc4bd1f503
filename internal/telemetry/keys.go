package telemetry

import (
	"context"
	"hash/maphash"

	"github.com/google/uuid"
)

// KeyQuota bounds how many different keys an entity may have. It holds only a
// hash of each key. It serves one goroutine.
type KeyQuota struct {
	service *Service
	limit   int
	seed    maphash.Seed
	seen    map[uint64]struct{}
	counts  map[uuid.UUID]int
}

// NewKeyQuota counts the keys that have a latest value, and those it admits.
func (s *Service) NewKeyQuota(limit int) *KeyQuota {
	return &KeyQuota{service: s, limit: limit, seed: maphash.MakeSeed(), seen: map[uint64]struct{}{}, counts: map[uuid.UUID]int{}}
}

// Limit is the most keys of one entity.
func (q *KeyQuota) Limit() int { return q.limit }

// Admit tells whether the entity has the key already or has room for it.
func (q *KeyQuota) Admit(ctx context.Context, entity uuid.UUID, key string) bool {
	hash := q.hash(entity, key)
	if _, ok := q.seen[hash]; ok {
		return true
	}
	count, counted := q.counts[entity]
	if !counted {
		// While that store is down the count starts at nothing: readings must not wait for it.
		stored, _ := q.service.latest.Read(ctx, entity)
		for key := range stored {
			q.seen[q.hash(entity, key)] = struct{}{}
		}
		q.counts[entity] = len(stored)
		return q.Admit(ctx, entity, key)
	}
	if count >= q.limit {
		return false
	}
	q.seen[hash], q.counts[entity] = struct{}{}, count+1
	return true
}

func (q *KeyQuota) hash(entity uuid.UUID, key string) uint64 {
	return maphash.Comparable(q.seed, entity)*31 + maphash.String(q.seed, key)
}
