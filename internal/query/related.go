package query

import (
	"context"
	"slices"

	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/relation"
)

const (
	maxRoots       = 1000
	maxEdgeFilters = 100
)

// edgeTest judges a relation by its type and that of its far end.
type edgeTest func(relationType, entityType string) bool

func (f *EntityFilter) passes(relationType, entityType string) bool {
	return len(f.Filters) == 0 || f.Negate != slices.ContainsFunc(f.Filters, func(edge EdgeFilter) bool {
		return (edge.RelationType == "" || (edge.RelationType == relationType) != edge.Negate) &&
			(len(edge.EntityTypes) == 0 || slices.Contains(edge.EntityTypes, entityType))
	})
}

// searched gives the related entities of one type.
func (r *run) searched(ctx context.Context, f *EntityFilter) ([]*row, error) {
	wanted := f.criteria()
	rows, err := r.related(ctx, f, func(relationType, entityType string) bool {
		return entityType == wanted.entityType && (f.RelationType == "" || relationType == f.RelationType)
	})
	return r.readable(rows, wanted), err
}

// related follows relations of every type; keep only trims the result.
func (r *run) related(ctx context.Context, f *EntityFilter, keep edgeTest) ([]*row, error) {
	if err := f.checkWalk(); err != nil {
		return nil, err
	}
	roots, err := r.roots(ctx, f)
	if err != nil {
		return nil, err
	}
	reached := map[model.EntityID]bool{}
	for _, root := range roots {
		walk := relation.Walk{Root: root.entityID(), Direction: f.Direction, MaxLevel: f.MaxLevel, LastLevelOnly: f.FetchLastLevelOnly}
		edges, err := r.sources.Relations.Walk(ctx, walk)
		if err != nil {
			return nil, err
		}
		for _, edge := range edges {
			if end := walk.Far(edge); keep(edge.Type, end.EntityType) {
				reached[end] = true
			}
		}
	}
	return r.inSet(ctx, reached)
}

func (f *EntityFilter) checkWalk() error {
	switch {
	case f.Direction != relation.From && f.Direction != relation.To:
		return notOneOf("entityFilter.direction", f.Direction, []string{relation.From, relation.To})
	case len(f.MultiRootEntityIDs) > maxRoots:
		return model.Invalidf("entityFilter.multiRootEntityIds has over %d ids", maxRoots)
	case len(f.Filters) > maxEdgeFilters, slices.ContainsFunc(f.Filters, func(edge EdgeFilter) bool { return len(edge.EntityTypes) > maxEdgeFilters }):
		return model.Invalidf("entityFilter.filters may have %d filters, of as many entityTypes each", maxEdgeFilters)
	}
	return nil
}

// roots leaves out those that the caller may not read, whose relations would tell of them.
func (r *run) roots(ctx context.Context, f *EntityFilter) ([]*row, error) {
	if f.MultiRoot {
		return r.ofIDs(ctx, "entityFilter.multiRootEntitiesType", f.MultiRootEntitiesType, f.MultiRootEntityIDs)
	}
	return r.single(ctx, "entityFilter.rootEntity", f.RootEntity)
}
