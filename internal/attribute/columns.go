package attribute

import (
	"runtime"
	"slices"
	"sync"
	"time"
	"weak"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/live"
)

// A column that nobody holds is kept for the next query: so long, and only so many of them.
const (
	keepFor = 10 * time.Minute
	maxKept = 64
)

// columns finds the columns in use. It points to them weakly, so that the garbage
// collector drops one that is unused, and never one that a rule still reads.
type columns struct {
	mu    sync.Mutex
	inUse map[columnName]weak.Pointer[Column]
	// kept is in the order of expiry.
	kept   []keptColumn
	expiry *time.Timer
}

type keptColumn struct {
	*Column
	until time.Time
}

// ask finds or makes a column, which hears of every commit from now on.
func (c *columns) ask(name columnName) *Column {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.inUse == nil {
		c.inUse, c.expiry = map[columnName]weak.Pointer[Column]{}, time.AfterFunc(keepFor, c.expire)
	}
	column := c.inUse[name].Value()
	if column == nil {
		column = newColumn(name)
		c.inUse[column.name] = weak.Make(column)
		runtime.AddCleanup(column, c.forget, column.name)
	}
	c.keep(column)
	return column
}

func (c *columns) keep(column *Column) {
	if len(c.kept) == 0 {
		c.expiry.Reset(keepFor)
	}
	c.kept = slices.DeleteFunc(c.kept, func(kept keptColumn) bool { return kept.Column == column })
	if len(c.kept) == maxKept {
		c.kept = slices.Delete(c.kept, 0, 1)
	}
	c.kept = append(c.kept, keptColumn{column, time.Now().Add(keepFor)})
}

func (c *columns) expire() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.kept = slices.DeleteFunc(c.kept, func(kept keptColumn) bool { return time.Until(kept.until) <= 0 })
	if len(c.kept) > 0 {
		c.expiry.Reset(time.Until(c.kept[0].until))
	}
}

// forget clears the place of a collected column, unless a new one has taken it.
func (c *columns) forget(name columnName) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.inUse[name].Value() == nil {
		delete(c.inUse, name)
	}
}

// apply takes a committed change to an entity of tenant.
func (c *columns) apply(tenant uuid.UUID, update live.Update) {
	c.mu.Lock()
	defer c.mu.Unlock()
	set := func(key string, next cell) {
		if column := c.inUse[columnName{tenant, update.Scope, key}].Value(); column != nil {
			column.set(update.ID, next)
		}
	}
	for _, datum := range update.Values {
		set(datum.Key, cell{datum.Ts, datum.Value})
	}
	for _, key := range update.Deleted {
		set(key, cell{})
	}
}
