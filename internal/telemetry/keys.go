package telemetry

import (
	"context"
	"hash/maphash"

	"github.com/google/uuid"
)

// KeyQuota bounds how many different keys an entity may have. It serves one goroutine.
type KeyQuota struct {
	service  *Service
	limit    int
	seed     maphash.Seed
	entities map[uuid.UUID]keySet
}

// keySet holds short hashes, for the sake of fibres. A collision only lets one key more in.
type keySet map[uint32]struct{}

// NewKeyQuota counts the keys that have a latest value, and those it admits.
func (s *Service) NewKeyQuota(limit int) *KeyQuota {
	return &KeyQuota{service: s, limit: limit, seed: maphash.MakeSeed(), entities: map[uuid.UUID]keySet{}}
}

// Limit is the most keys of one entity.
func (q *KeyQuota) Limit() int { return q.limit }

// Of gives an entity's share of the quota.
func (q *KeyQuota) Of(ctx context.Context, entity uuid.UUID) Keys {
	seen := q.entities[entity]
	if seen == nil {
		// If that store fails the count starts at nothing: readings must not wait for it.
		stored, _ := q.service.latest.Read(ctx, entity)
		seen = make(keySet, len(stored))
		for key := range stored {
			seen[q.hash(key)] = struct{}{}
		}
		q.entities[entity] = seen
	}
	return Keys{q, seen}
}

func (q *KeyQuota) hash(key string) uint32 { return uint32(maphash.String(q.seed, key)) }

// Keys are those of one entity.
type Keys struct {
	quota *KeyQuota
	seen  keySet
}

// Admit tells whether the entity has the key already or has room for it.
func (k Keys) Admit(key string) bool {
	hash := k.quota.hash(key)
	if _, known := k.seen[hash]; known {
		return true
	}
	if len(k.seen) >= k.quota.limit {
		return false
	}
	k.seen[hash] = struct{}{}
	return true
}
