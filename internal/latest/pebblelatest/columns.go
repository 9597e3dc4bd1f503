package pebblelatest

import (
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/latest"
	"github.com/millrace/millrace/internal/model"
)

const (
	// Fewer entities than fleetEntities are read fast enough one by one.
	fleetEntities = 256
	// columnBytes is room for five keys of 100,000 entities.
	columnBytes = 48 << 20
	cellBytes   = 96
	columnIdle  = 15 * time.Minute
	// lookupStep is how many entities are looked up under one hold of the lock.
	lookupStep = 1024
)

// columns hold the keys that were lately read across a fleet, whether or not its entities are in the cache.
// Writes keep them current. They have a lock of their own, after the store's, so reading them waits for no batch.
type columns struct {
	// inUse spares writes the lock while there is no column.
	inUse        atomic.Bool
	mu           sync.Mutex
	byKey        map[string]*column
	bytes, limit int
}

// column has a cell for each entity that was asked for, also if it has no value.
type column struct {
	cellOf map[uuid.UUID]int32
	cells  []model.Newest
	bytes  int
	asked  time.Time
}

// lookUp fills in the values that the key's column has, and gives the indexes of the others.
func (c *columns) lookUp(key string, entities []uuid.UUID, values []model.Newest) (missing []int) {
	for start := 0; start < len(entities); start += lookupStep {
		c.mu.Lock()
		col := c.use(key, len(entities))
		for i := start; i < min(start+lookupStep, len(entities)); i++ {
			if cell, ok := col.cellOf[entities[i]]; ok {
				values[i] = col.cells[cell]
			} else {
				missing = append(missing, i)
			}
		}
		c.mu.Unlock()
	}
	return missing
}

// use gives the key's column. It keeps a new one only for a fleet.
func (c *columns) use(key string, entities int) *column {
	col := c.byKey[key]
	if col == nil {
		if col = (&column{cellOf: map[uuid.UUID]int32{}}); entities >= fleetEntities {
			c.byKey[strings.Clone(key)] = col
			c.inUse.Store(true)
		}
	}
	col.asked = time.Now()
	return col
}

// learn adds a cell to the key's column, if there is one. The caller holds the store's lock, so value is current.
func (c *columns) learn(key string, entity uuid.UUID, value model.Newest) {
	c.mu.Lock()
	defer c.mu.Unlock()
	col := c.byKey[key]
	if col == nil || !c.makeRoom(col) {
		return
	}
	if _, known := col.cellOf[entity]; !known {
		col.cellOf[entity], col.cells = int32(len(col.cells)), append(col.cells, value)
		c.grow(col, cellBytes+textBytes(value.Value))
	}
}

// makeRoom drops the other columns that were asked for longest ago.
func (c *columns) makeRoom(keep *column) bool {
	for c.bytes > c.limit && len(c.byKey) > 1 {
		var oldest *column
		var oldestKey string
		for key, col := range c.byKey {
			if col != keep && (oldest == nil || col.asked.Before(oldest.asked)) {
				oldest, oldestKey = col, key
			}
		}
		c.drop(oldestKey)
	}
	return c.bytes <= c.limit
}

// follow takes changes of an entity, under the store's lock.
func (c *columns) follow(entity uuid.UUID, changes []latest.Entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i := range changes {
		col := c.byKey[changes[i].Key]
		if col == nil {
			continue
		}
		if cell, ok := col.cellOf[entity]; ok {
			c.grow(col, textBytes(changes[i].Value)-textBytes(col.cells[cell].Value))
			col.cells[cell] = changes[i].Newest
		}
	}
}

func (c *columns) grow(col *column, bytes int) {
	col.bytes += bytes
	c.bytes += bytes
}

// sweep drops the columns that nobody reads any more, or whose texts have outgrown the limit.
func (c *columns) sweep(now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for key, col := range c.byKey {
		if now.Sub(col.asked) > columnIdle || c.bytes > 2*c.limit {
			c.drop(key)
		}
	}
}

func (c *columns) drop(key string) {
	c.bytes -= c.byKey[key].bytes
	delete(c.byKey, key)
	c.inUse.Store(len(c.byKey) > 0)
}
