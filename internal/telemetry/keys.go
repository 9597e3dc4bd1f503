package telemetry

import (
	"context"
	"hash/maphash"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/series"
)

// keyEditions rise when keys are added or deleted outside the pipeline, so that quotas count again.
// Entities share them by the random end of their ids.
type keyEditions [1 << 12]atomic.Uint32

func (e *keyEditions) of(entity uuid.UUID) *atomic.Uint32 {
	return &e[(int(entity[14])<<8|int(entity[15]))%len(e)]
}

// KeyQuota bounds how many different keys an entity may have. It serves one goroutine.
type KeyQuota struct {
	service  *Service
	limit    int
	seed     maphash.Seed
	entities map[uuid.UUID]countedKeys
}

type countedKeys struct {
	seen    keySet
	edition uint32
}

// keySet holds short hashes, for the sake of fibres. A collision only lets one key more in.
type keySet map[uint32]struct{}

// NewKeyQuota counts the keys that have a latest value, and those it admits.
func (s *Service) NewKeyQuota(limit int) *KeyQuota {
	return &KeyQuota{service: s, limit: limit, seed: maphash.MakeSeed(), entities: map[uuid.UUID]countedKeys{}}
}

// Limit is the most keys of one entity.
func (q *KeyQuota) Limit() int { return q.limit }

// Of gives an entity's share of the quota.
func (q *KeyQuota) Of(ctx context.Context, entity uuid.UUID) Keys {
	counted, edition := q.entities[entity], q.service.editions.of(entity).Load()
	if counted.seen == nil || counted.edition != edition {
		// If that store fails the count starts at nothing: readings must not wait for it.
		stored, _ := q.service.latest.Read(ctx, entity)
		counted = countedKeys{make(keySet, len(stored)), edition}
		for key := range stored {
			counted.seen[q.hash(key)] = struct{}{}
		}
		q.entities[entity] = counted
	}
	return Keys{q, counted.seen}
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

// admitKeys holds rows from outside the pipeline to the limit. Writes that bring
// new keys take turns until done, so that two cannot both have the last place.
func (s *Service) admitKeys(ctx context.Context, rows []series.Row, limit int) (done func(), _ error) {
	growing, err := s.growingEntities(ctx, rows)
	if err != nil || len(growing) == 0 {
		return func() {}, err
	}
	select {
	case s.admitting <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	for entity, sent := range growing {
		if err := s.checkRoom(ctx, entity, sent, limit); err != nil {
			<-s.admitting
			return nil, err
		}
	}
	return func() {
		for entity := range growing {
			s.editions.of(entity).Add(1)
		}
		<-s.admitting
	}, nil
}

// sentKeys are the keys that a write has for the entity of that name.
type sentKeys struct {
	name string
	keys map[string]model.Newest
}

// growingEntities finds those for which rows have a key without a latest value.
func (s *Service) growingEntities(ctx context.Context, rows []series.Row) (map[uuid.UUID]sentKeys, error) {
	entities := map[uuid.UUID]sentKeys{}
	for _, row := range rows {
		for _, reading := range row.Readings {
			if entities[row.Entity].keys == nil {
				entities[row.Entity] = sentKeys{row.Name, map[string]model.Newest{}}
			}
			entities[row.Entity].keys[reading.Key] = model.Newest{}
		}
	}
	for entity, sent := range entities {
		known, err := s.Latest(ctx, entity, slices.Collect(maps.Keys(sent.keys))...)
		if err != nil {
			return nil, err
		}
		if len(known) == len(sent.keys) {
			delete(entities, entity)
		}
	}
	return entities, nil
}

func (s *Service) checkRoom(ctx context.Context, entity uuid.UUID, sent sentKeys, limit int) error {
	all, err := s.Latest(ctx, entity)
	if err != nil {
		return err
	}
	if maps.Copy(all, sent.keys); len(all) > limit {
		return model.Invalidf("%q would have %d keys, over the limit of %d: delete some, or raise --max-device-keys", sent.name, len(all), limit)
	}
	return nil
}
