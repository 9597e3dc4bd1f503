package redislatest

import (
	"context"
	"slices"

	"github.com/google/uuid"
	"github.com/redis/go-redis/v9"
)

// groupEntities is how many entities share an exchange when they are compared.
const groupEntities = 128

// reconcile brings the hashes of claimed entities level with the local copy, except where they are ahead of it.
func (s *Store) reconcile(ctx context.Context, entities []uuid.UUID) error {
	for group := range slices.Chunk(entities, groupEntities) {
		if err := s.removeDeleted(ctx, group); err != nil {
			return err
		}
		pages, err := s.firstPages(ctx, group)
		if err != nil {
			return err
		}
		err = s.server.send(ctx, func(out *sender) (err error) {
			for i := 0; i < len(group) && err == nil; i++ {
				err = s.compare(ctx, group[i], pages[i], out)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) removeDeleted(ctx context.Context, entities []uuid.UUID) error {
	deleted, commands := s.ledger.takeDeleted(entities), s.server.client.Pipeline()
	for _, id := range deleted {
		commands.Unlink(ctx, keyOf(valuesPrefix, id))
	}
	err := s.server.write(ctx, commands)
	if err != nil {
		s.ledger.markDeleted(deleted...)
	}
	return err
}

// firstPages reads the start of each entity's hash, which for most is all of it.
func (s *Store) firstPages(ctx context.Context, entities []uuid.UUID) (pages []*redis.ScanCmd, err error) {
	commands := s.server.client.Pipeline()
	for _, id := range entities {
		pages = append(pages, commands.HScan(ctx, keyOf(valuesPrefix, id), 0, "", commandFields))
	}
	err = s.server.exchange(ctx, func(ctx context.Context) error {
		_, err := commands.Exec(ctx)
		return err
	})
	for i, page := range pages {
		if redis.HasErrorPrefix(page.Err(), "WRONGTYPE") {
			s.ledger.markDeleted(entities[i]) // so that the next try replaces it
		}
	}
	return pages, err
}

// compare gives out the values that an entity's hash lacks.
func (s *Store) compare(ctx context.Context, id uuid.UUID, firstPage *redis.ScanCmd, out *sender) error {
	missing, err := s.local.Read(ctx, id)
	if err != nil {
		return err
	}
	empty := len(missing) == 0
	var ahead lead
	var text []byte
	visit := func(key, stored string) {
		value, known := missing[key]
		if text = appendValue(text[:0], value); string(text) == stored {
			delete(missing, key)
		} else if times, ok := timesIn(stored); ok && (!known || newer(times, value)) {
			if ahead == nil {
				ahead = lead{}
			}
			ahead[key] = times
		}
	}
	pairs, cursor := firstPage.Val()
	if eachPair(pairs, visit); cursor != 0 {
		if err := s.server.eachField(ctx, keyOf(valuesPrefix, id), cursor, visit); err != nil {
			return err
		}
	}
	if !empty {
		s.ledger.markCompared(id, ahead)
	}
	return out.add(ctx, id, missing, ahead)
}
