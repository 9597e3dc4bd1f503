package attribute

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
)

// Column is one attribute of all of a tenant's entities, in memory. It follows
// each commit for as long as anyone holds it, and is safe for concurrent use.
type Column struct {
	name columnName
	// loading is a lock that a waiter can give up on.
	loading chan struct{}

	mu     sync.RWMutex
	loaded bool
	// Until the column is loaded, cells holds the commits since it was made, deletions included.
	cells map[uuid.UUID]cell
}

type columnName struct {
	tenant uuid.UUID
	scope  model.Scope
	key    string
}

func newColumn(name columnName) *Column {
	name.key = strings.Clone(name.key)
	return &Column{name: name, loading: make(chan struct{}, 1), cells: map[uuid.UUID]cell{}}
}

// Column gives an attribute of all of a tenant's entities. Only the first call for it reads the database. It checks no permission.
func (s *Service) Column(ctx context.Context, tenant uuid.UUID, scope model.Scope, key string) (*Column, error) {
	column := s.columns.ask(columnName{tenant, scope, key})
	if err := column.load(ctx, s.sources.DB); err != nil {
		return nil, fmt.Errorf("read the attribute %q of all entities: %w", key, err)
	}
	return column, nil
}

// Get gives an entity's value, if it has one. It allocates nothing.
func (c *Column) Get(entity uuid.UUID) (model.Datum, bool) {
	c.mu.RLock()
	held, ok := c.cells[entity]
	c.mu.RUnlock()
	return held.named(c.name.key), ok
}

func (c *Column) set(entity uuid.UUID, next cell) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.put(entity, next)
}

func (c *Column) put(entity uuid.UUID, next cell) {
	if c.loaded && next == (cell{}) {
		delete(c.cells, entity)
	} else {
		c.cells[entity] = next
	}
}

func (c *Column) isLoaded() bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.loaded
}

// load reads the rows without holding up the writer. After a failure the next caller tries again.
func (c *Column) load(ctx context.Context, database db.DB) error {
	select {
	case c.loading <- struct{}{}:
		defer func() { <-c.loading }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if c.isLoaded() {
		return nil
	}
	stored := map[uuid.UUID]cell{}
	if db.Storable(c.name.key) {
		query := database.Read(ctx).Table(table).Where("tenant_id = ? AND scope = ? AND key = ?", c.name.tenant, c.name.scope, c.name.key)
		if err := scan(query, "entity_id", func(entity uuid.UUID, held cell) { stored[entity] = held }); err != nil {
			return err
		}
	}
	c.adopt(stored)
	return nil
}

// adopt lays the commits that came meanwhile over the rows, which may or may not have seen them.
func (c *Column) adopt(stored map[uuid.UUID]cell) {
	c.mu.Lock()
	defer c.mu.Unlock()
	meanwhile := c.cells
	c.cells, c.loaded = stored, true
	for entity, next := range meanwhile {
		c.put(entity, next)
	}
}
