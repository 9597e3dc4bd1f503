// Package pebblelatest is the embedded store of latest values: memory over Pebble.
package pebblelatest

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/latest"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/pebbledb"
)

// format is the version of the layout in docs/storage.md.
const format = 1

// readTurn is how long a read across many entities holds the lock at a time.
const readTurn = time.Millisecond

var errClosed = errors.New("the store of latest values is closed")

// Store implements latest.Store.
type Store struct {
	// syncing is held through an fsync, so that a Sync that finds nothing to
	// save still waits for the one that took its values. It comes before mu.
	syncing sync.Mutex

	mu     sync.Mutex
	cache  cache
	closed bool

	columns columns
}

// Open creates or opens the store in dir. A nil fs is the real file system.
func Open(dir string, fs vfs.FS) (*Store, error) {
	// Pebble takes its memtables out of the cache's size.
	db, err := pebbledb.Open(dir, format, &pebble.Options{FS: fs, MemTableSize: 2 << 20, CacheSize: 8 << 20})
	if err != nil {
		return nil, err
	}
	s := &Store{columns: columns{byKey: map[string]*column{}, limit: columnBytes}}
	s.cache = cache{db: db, entities: map[uuid.UUID]*entity{}, limit: cacheBytes, news: news{columns: &s.columns}}
	return s, nil
}

func (s *Store) withCache(use func(*cache) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return errClosed
	}
	return use(&s.cache)
}

// Write implements latest.Store.
func (s *Store) Write(_ context.Context, rows []latest.Row) error {
	return s.withCache(func(c *cache) error {
		for _, row := range rows {
			if err := c.change(row.Entity, func(e *entity, news *news) { e.update(row.Values, news) }); err != nil {
				return err
			}
		}
		return nil
	})
}

// Sync implements latest.Store.
func (s *Store) Sync(context.Context) error {
	s.syncing.Lock()
	defer s.syncing.Unlock()
	var unsynced bool
	err := s.withCache(func(c *cache) error {
		if err := c.save(); err != nil {
			return err
		}
		c.sweep(time.Now())
		s.columns.sweep(time.Now())
		unsynced, c.unsynced = c.unsynced, false
		return nil
	})
	if unsynced {
		err = s.cache.db.LogData(nil, pebble.Sync)
	}
	if err != nil {
		return fmt.Errorf("sync latest values: %w", err)
	}
	return nil
}

// Read implements latest.Store.
func (s *Store) Read(_ context.Context, id uuid.UUID, keys ...string) (map[string]model.Newest, error) {
	var values map[string]model.Newest
	err := s.withCache(func(c *cache) error {
		e, err := c.get(id)
		if err == nil {
			values = e.read(keys)
		}
		return err
	})
	return values, err
}

// ReadKey implements latest.Store. What no column has, it reads in short turns with the writers.
func (s *Store) ReadKey(ctx context.Context, entities []uuid.UUID, key string) ([]model.Newest, error) {
	values := make([]model.Newest, len(entities))
	for missing := s.columns.lookUp(key, entities, values); len(missing) > 0; {
		err := s.withCache(func(c *cache) error {
			for began := time.Now(); len(missing) > 0 && time.Since(began) < readTurn; missing = missing[1:] {
				i := missing[0]
				e, err := c.peek(entities[i])
				if err != nil {
					return err
				}
				values[i] = e.valueOf(key)
				s.columns.learn(key, entities[i], values[i])
			}
			return ctx.Err()
		})
		if err != nil {
			return nil, fmt.Errorf("read key %q of %d entities: %w", key, len(entities), err)
		}
	}
	return values, nil
}

// Replace implements latest.Store.
func (s *Store) Replace(ctx context.Context, id uuid.UUID, replacements []latest.Replacement) error {
	return s.changeDurably(ctx, []uuid.UUID{id}, func(e *entity, news *news) { e.replace(replacements, news) })
}

// Delete implements latest.Store.
func (s *Store) Delete(ctx context.Context, ids ...uuid.UUID) error {
	return s.changeDurably(ctx, ids, (*entity).removeAll)
}

func (s *Store) changeDurably(ctx context.Context, ids []uuid.UUID, edit func(*entity, *news)) error {
	for _, id := range ids {
		if err := s.withCache(func(c *cache) error { return c.change(id, edit) }); err != nil {
			return fmt.Errorf("change latest values of %s: %w", id, err)
		}
	}
	return s.Sync(ctx)
}

// Observe implements latest.Store.
func (s *Store) Observe(observer latest.Observer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cache.news.observer = observer
}

// Close saves what was written and closes the store.
func (s *Store) Close() error {
	s.syncing.Lock()
	defer s.syncing.Unlock()
	return s.withCache(func(c *cache) error {
		s.closed = true
		return errors.Join(c.save(), c.db.Close())
	})
}
