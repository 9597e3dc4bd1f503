package pebblelatest

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"

	"github.com/cockroachdb/pebble/v2"
	"github.com/google/uuid"
)

// walkStep is how many entities are listed under one hold of the lock.
const walkStep = 256

// Entities yields each entity that has values, in order of id. The store may
// be used meanwhile; an entity that is added or deleted then may be left out.
func (s *Store) Entities(context.Context) iter.Seq2[uuid.UUID, error] {
	return func(yield func(uuid.UUID, error) bool) {
		err := s.withCache((*cache).save)
		for from := pageKey(uuid.Nil, 0); err == nil; {
			var ids []uuid.UUID
			err = s.withCache(func(c *cache) (err error) {
				ids, err = c.savedEntities(from)
				return err
			})
			if err == nil && len(ids) == 0 {
				return
			}
			for _, id := range ids {
				if from = pageKey(id, math.MaxUint32); !yield(id, nil) {
					return
				}
			}
		}
		yield(uuid.Nil, fmt.Errorf("list the entities with latest values: %w", err))
	}
}

func (c *cache) savedEntities(from []byte) (ids []uuid.UUID, err error) {
	pages, err := c.db.NewIter(&pebble.IterOptions{UpperBound: pageKey(uuid.Max, math.MaxUint32)})
	if err != nil {
		return nil, err
	}
	for len(ids) < walkStep && pages.SeekGE(from) {
		id := uuid.UUID(pages.Key()[1:])
		ids, from = append(ids, id), pageKey(id, math.MaxUint32)
	}
	return ids, errors.Join(pages.Error(), pages.Close())
}
