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

// format is the version of the layout in docs/storage-series.md.
const format = 1

var errClosed = errors.New("the store of latest values is closed")

// Store implements latest.Store.
type Store struct {
	// syncing is held through an fsync, so that a Sync that finds nothing to
	// save still waits for the one that took its values. It comes before mu.
	syncing sync.Mutex

	mu     sync.Mutex
	cache  cache
	closed bool
}

// Open creates or opens the store in dir. A nil fs is the real file system.
func Open(dir string, fs vfs.FS) (*Store, error) {
	// Pebble takes its memtables out of the cache's size.
	db, err := pebbledb.Open(dir, format, &pebble.Options{FS: fs, MemTableSize: 2 << 20, CacheSize: 8 << 20})
	if err != nil {
		return nil, err
	}
	return &Store{cache: cache{db: db, entities: map[uuid.UUID]*entity{}, limit: cacheBytes}}, nil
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
			if err := c.update(row); err != nil {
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

// Delete implements latest.Store. It is durable when it returns.
func (s *Store) Delete(ctx context.Context, id uuid.UUID) error {
	if err := s.withCache(func(c *cache) error { return c.remove(id) }); err != nil {
		return fmt.Errorf("delete latest values of %s: %w", id, err)
	}
	return s.Sync(ctx)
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
