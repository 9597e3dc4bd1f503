package query

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/entity"
)

// catalogIdle is how long a catalog outlives its last query.
const catalogIdle = 10 * time.Minute

// catalog is a shelf in memory. A write only notes the id that it changed, and
// the next query reads that row again: so writers never wait for a load, and
// a change during one is not lost.
type catalog struct {
	idle *time.Timer
	// stale is guarded by catalogs.mu.
	stale map[uuid.UUID]struct{}

	reading sync.Mutex
	loaded  bool
	// rows are in the order of their ids. The slice is replaced, never changed.
	rows []*row
}

// catalogs are those in use.
type catalogs struct {
	mu   sync.Mutex
	open map[shelf]*catalog
}

func (cs *catalogs) use(of shelf) *catalog {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	c := cs.open[of]
	if c == nil {
		c = &catalog{stale: map[uuid.UUID]struct{}{}, idle: time.AfterFunc(catalogIdle, func() { cs.drop(of) })}
		cs.open[of] = c
	}
	c.idle.Reset(catalogIdle)
	return c
}

func (cs *catalogs) drop(of shelf) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if c := cs.open[of]; c != nil {
		c.idle.Stop()
		delete(cs.open, of)
	}
}

func (cs *catalogs) markStale(of shelf, id uuid.UUID) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if c := cs.open[of]; c != nil {
		c.stale[id] = struct{}{}
	}
}

func (cs *catalogs) takeStale(c *catalog) map[uuid.UUID]struct{} {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	taken := c.stale
	c.stale = map[uuid.UUID]struct{}{}
	return taken
}

func (cs *catalogs) returnStale(c *catalog, taken map[uuid.UUID]struct{}) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	maps.Copy(c.stale, taken)
}

// observe keeps the catalogs current.
func (cs *catalogs) observe(tx *db.Tx, change entity.Change) error {
	subject := change.Subject
	if k := kinds[subject.Type]; k != nil && k.numerous {
		former, _ := change.Departure()
		tx.AfterCommit(func() {
			cs.markStale(shelf{former, subject.Type}, subject.ID)
			cs.markStale(shelf{subject.TenantID, subject.Type}, subject.ID)
		})
	}
	if entityType := retypedBy(change); entityType != "" {
		tx.AfterCommit(func() { cs.drop(shelf{subject.TenantID, entityType}) })
	}
	return nil
}

// retypedBy tells which entities, if any, take a profile's new name as their type. There is no Change for each of them.
func retypedBy(change entity.Change) (entityType string) {
	if old, ok := change.Old.(entity.Profile); ok && old.Name != change.Subject.Name {
		return auth.TypeDevice
	}
	if old, ok := change.Old.(entity.AssetProfile); ok && old.Name != change.Subject.Name {
		return auth.TypeAsset
	}
	return ""
}

// all gives a shelf in the order of the ids, with every write that has returned. The result must not be changed.
func (s *Service) all(ctx context.Context, of shelf) ([]*row, error) {
	if !kinds[of.entityType].numerous {
		return s.readAll(ctx, of)
	}
	c := s.catalogs.use(of)
	c.reading.Lock()
	defer c.reading.Unlock()
	stale := s.catalogs.takeStale(c)
	rows, err := s.refreshed(ctx, of, c, stale)
	if err != nil {
		s.catalogs.returnStale(c, stale)
		return nil, err
	}
	c.rows, c.loaded = rows, true
	return rows, nil
}

func (s *Service) refreshed(ctx context.Context, of shelf, c *catalog, stale map[uuid.UUID]struct{}) ([]*row, error) {
	switch {
	case !c.loaded:
		return s.readAll(ctx, of)
	case len(stale) == 0:
		return c.rows, nil
	}
	ids := slices.SortedFunc(maps.Keys(stale), compareIDs)
	fresh, err := s.readSome(ctx, of, ids)
	if err != nil {
		return nil, err
	}
	slices.SortFunc(fresh, byID)
	return replaced(c.rows, ids, fresh), nil
}

// replaced gives a copy of rows in which fresh stands for ids. All three are in order.
func replaced(rows []*row, ids []uuid.UUID, fresh []*row) []*row {
	merged := make([]*row, 0, len(rows)+len(fresh))
	for _, id := range ids {
		at, found := slices.BinarySearchFunc(rows, id, (*row).compareID)
		merged, rows = append(merged, rows[:at]...), rows[at:]
		if found {
			rows = rows[1:]
		}
		if len(fresh) > 0 && fresh[0].id == id {
			merged, fresh = append(merged, fresh[0]), fresh[1:]
		}
	}
	return append(merged, rows...)
}

// some gives those of ids, which differ, that are on the shelf. A few are not worth loading a catalog for.
func (s *Service) some(ctx context.Context, of shelf, ids []uuid.UUID) ([]*row, error) {
	if len(ids) <= batchSize {
		return s.readSome(ctx, of, ids)
	}
	rows, err := s.all(ctx, of)
	var found []*row
	for _, id := range ids {
		if at, ok := slices.BinarySearchFunc(rows, id, (*row).compareID); ok {
			found = append(found, rows[at])
		}
	}
	return found, err
}
