package relation

import (
	"context"
	"slices"

	"github.com/google/uuid"
	"gorm.io/gorm"

	"github.com/millrace/millrace/internal/model"
)

// The directions of a walk.
const (
	// From follows relations out of the root.
	From = "FROM"
	// To follows them into it.
	To = "TO"
)

// A walk past either bound is refused, not cut short.
const (
	maxLevels    = 1000
	maxRelations = 250_000
)

// batchSize keeps a statement's parameters few.
const batchSize = 500

// Walk asks for the relations, of every type, that can be reached from Root.
type Walk struct {
	Root      model.EntityID
	Direction string
	// TypeGroup is Common if empty.
	TypeGroup string
	// MaxLevel is 1 for the root's own relations, and 0 or less for all.
	MaxLevel int
	// LastLevelOnly keeps the relations at MaxLevel, and those where a branch ends sooner.
	LastLevelOnly bool
}

// Far gives the end of a relation that the walk arrives at.
func (w Walk) Far(r Relation) model.EntityID {
	if w.Direction == To {
		return r.From
	}
	return r.To
}

func (w Walk) near(r Relation) model.EntityID {
	if w.Direction == To {
		return r.To
	}
	return r.From
}

// Walk gives each relation once, nearest first. It checks no permission.
func (s *Service) Walk(ctx context.Context, walk Walk) ([]Relation, error) {
	return s.WalkIn(s.sources.DB.Read(ctx), walk)
}

// WalkIn is Walk inside a transaction.
func (s *Service) WalkIn(handle *gorm.DB, walk Walk) (found []Relation, err error) {
	if walk.Direction != From && walk.Direction != To {
		return nil, model.Invalidf("direction %.40q is not %s or %s", walk.Direction, From, To)
	}
	if walk.TypeGroup, err = groupNamed(walk.TypeGroup); err != nil {
		return nil, err
	}
	reached, frontier := map[uuid.UUID]bool{walk.Root.ID: true}, []uuid.UUID{walk.Root.ID}
	var inner int // how many of found lie before the deepest level that was read
	for level := 1; len(frontier) > 0; level++ {
		inner = len(found)
		if found, err = walk.step(handle, found, frontier, s.maxRelations); err != nil {
			return nil, err
		}
		if level > maxLevels && len(found) > inner {
			return nil, model.Invalidf("the relations go deeper than the limit of %d levels: set maxLevel", maxLevels)
		}
		if level == walk.MaxLevel {
			return walk.trim(found, inner), nil
		}
		frontier = nil
		for _, r := range found[inner:] {
			frontier = appendNew(frontier, reached, walk.Far(r).ID) // so a cycle ends
		}
	}
	return walk.trim(found, len(found)), nil
}

// step appends the relations that lead on from the frontier.
func (w Walk) step(handle *gorm.DB, found []Relation, frontier []uuid.UUID, limit int) (_ []Relation, err error) {
	condition := "from_id IN ? AND type_group = ?"
	if w.Direction == To {
		condition = "to_id IN ? AND type_group = ?"
	}
	for batch := range slices.Chunk(frontier, batchSize) {
		if found, err = appendFound(found, handle.Where(condition, batch, w.TypeGroup).Limit(limit+1-len(found))); err != nil {
			return nil, err
		}
		if len(found) > limit {
			return nil, model.Invalidf("the search reaches more than the limit of %d relations: lower maxLevel, or start further down", limit)
		}
	}
	return found, nil
}

// appendNew appends and marks an id that has not been seen.
func appendNew[T comparable](ids []T, seen map[T]bool, id T) []T {
	if seen[id] {
		return ids
	}
	seen[id] = true
	return append(ids, id)
}

// trim applies LastLevelOnly. The first inner of found lie before MaxLevel.
func (w Walk) trim(found []Relation, inner int) []Relation {
	if !w.LastLevelOnly {
		return found
	}
	leadsOn := map[uuid.UUID]bool{}
	for _, r := range found {
		leadsOn[w.near(r).ID] = true
	}
	ends := slices.DeleteFunc(found[:inner], func(r Relation) bool { return leadsOn[w.Far(r).ID] })
	return append(ends, found[inner:]...)
}
