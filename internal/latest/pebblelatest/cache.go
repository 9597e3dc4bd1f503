package pebblelatest

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/latest"
)

const (
	cacheBytes = 48 << 20
	sweepEvery = 2 * time.Minute
	// commitBytes keeps a batch well inside a memtable.
	commitBytes = 256 << 10
)

// cache holds the entities in use and writes their changes back to Pebble,
// without fsync. It is not safe for concurrent use.
type cache struct {
	db       *pebble.DB
	entities map[uuid.UUID]*entity
	dirty    []uuid.UUID
	// unsynced says that Pebble has commits that may not be on disk.
	unsynced     bool
	bytes, limit int
	swept        time.Time
	news         news
}

func pageKey(id uuid.UUID, page uint32) []byte {
	key := append(make([]byte, 0, 1+len(id)+4), 'v')
	return binary.BigEndian.AppendUint32(append(key, id[:]...), page)
}

// get returns an entity, which is valid until the next call.
func (c *cache) get(id uuid.UUID) (*entity, error) {
	if c.bytes > c.limit {
		if err := c.shrink(); err != nil {
			return nil, err
		}
	}
	e := c.entities[id]
	if e == nil {
		var err error
		if e, err = c.load(id); err != nil {
			return nil, fmt.Errorf("load latest values of %s: %w", id, err)
		}
		c.entities[id] = e
		c.bytes += e.bytes
	}
	e.used = true
	return e, nil
}

func (c *cache) load(id uuid.UUID) (*entity, error) {
	pages, err := c.db.NewIter(&pebble.IterOptions{LowerBound: pageKey(id, 0), UpperBound: pageKey(id, math.MaxUint32)})
	if err != nil {
		return nil, err
	}
	e := &entity{bytes: entityBytes}
	if pages.Last() {
		key := pages.Key()
		if lastPage := binary.BigEndian.Uint32(key[len(key)-4:]); lastPage > 0 {
			e.entries = make([]latest.Entry, 0, (lastPage+1)*pageEntries)
		}
	}
	for ok := pages.First(); ok && err == nil; ok = pages.Next() {
		err = e.addPage(pages.Value())
	}
	return e, errors.Join(err, pages.Close())
}

// peek gives an entity without making room for it, or counting it as used.
func (c *cache) peek(id uuid.UUID) (*entity, error) {
	if e := c.entities[id]; e != nil {
		return e, nil
	}
	return c.load(id)
}

// change lets edit change an entity, and passes on the news of it.
func (c *cache) change(id uuid.UUID, edit func(*entity, *news)) error {
	e, err := c.get(id)
	if err != nil {
		return err
	}
	wasDirty, before := e.dirty, e.bytes
	c.news.begin(id)
	edit(e, &c.news)
	c.news.end()
	c.bytes += e.bytes - before
	if e.dirty && !wasDirty {
		c.dirty = append(c.dirty, id)
	}
	return nil
}

// save hands every dirty page to Pebble. A batch holds whole entities.
func (c *cache) save() error {
	if len(c.dirty) == 0 {
		return nil
	}
	batch := c.db.NewBatch()
	defer batch.Close()
	var encoded []byte
	for i, id := range c.dirty {
		e := c.entities[id]
		for page, dirty := range e.dirtyPages {
			if !dirty {
				continue
			}
			var err error
			if page*pageEntries < len(e.entries) {
				encoded = e.appendPage(encoded[:0], page)
				err = batch.Set(pageKey(id, uint32(page)), encoded, nil)
			} else {
				err = batch.Delete(pageKey(id, uint32(page)), nil)
			}
			if err != nil {
				return err
			}
		}
		if batch.Len() >= commitBytes || i == len(c.dirty)-1 {
			if err := c.commit(batch); err != nil {
				return err
			}
		}
	}
	for _, id := range c.dirty {
		e := c.entities[id]
		e.dirty = false
		clear(e.dirtyPages)
	}
	c.dirty = c.dirty[:0]
	return nil
}

func (c *cache) commit(batch *pebble.Batch) error {
	c.unsynced = true
	defer batch.Reset()
	return batch.Commit(pebble.NoSync)
}

// shrink evicts at random: a fleet reports in rounds, so the entity used least
// recently is the one needed next.
func (c *cache) shrink() error {
	if err := c.save(); err != nil {
		return fmt.Errorf("save latest values: %w", err)
	}
	for id, e := range c.entities {
		if c.bytes <= c.limit*3/4 {
			break
		}
		c.evict(id, e)
	}
	return nil
}

// sweep evicts, now and then, the clean entities that were idle since the last time.
func (c *cache) sweep(now time.Time) {
	if now.Sub(c.swept) < sweepEvery {
		return
	}
	c.swept = now
	for id, e := range c.entities {
		if !e.used && !e.dirty {
			c.evict(id, e)
		}
		e.used = false
	}
}

func (c *cache) evict(id uuid.UUID, e *entity) {
	delete(c.entities, id)
	c.bytes -= e.bytes
}
