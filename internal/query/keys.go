package query

import (
	"context"
	"maps"
	"slices"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/model"
)

// sampleSize entities stand for all when keys are listed.
const sampleSize = 100

// KeyKinds says which keys to list.
type KeyKinds struct {
	Timeseries, Attributes bool
	// Scope narrows the attributes, unless it is empty.
	Scope model.Scope
}

// AvailableKeys are the keys that some entities have, sorted.
type AvailableKeys struct {
	EntityTypes []string `json:"entityTypes"`
	Timeseries  []string `json:"timeseries"`
	Attribute   []string `json:"attribute"`
}

// FindKeys lists the keys of the entities on the page that q asks for, which is cut to sampleSize.
func (s *Service) FindKeys(ctx context.Context, caller auth.Caller, q EntityQuery, wanted KeyKinds) (AvailableKeys, error) {
	if wanted.Scope != "" && !slices.Contains(model.Scopes, wanted.Scope) {
		return AvailableKeys{}, model.Invalidf("scope is %.40q: it must be one of %v", wanted.Scope, model.Scopes)
	}
	keys, err := shownKeys(q.EntityFields, q.LatestValues)
	if err != nil {
		return AvailableKeys{}, err
	}
	if q.PageLink.PageSize == 0 || q.PageLink.PageSize > sampleSize {
		q.PageLink.PageSize = sampleSize
	}
	found, _, err := s.begin(caller).page(ctx, &q, keys)
	if err != nil {
		return AvailableKeys{}, err
	}
	return s.keysOf(ctx, found.rows, wanted)
}

// ProfileKeys lists the keys of the oldest sampleSize devices of a profile, or of each profile if that is uuid.Nil.
func (s *Service) ProfileKeys(ctx context.Context, caller auth.Caller, profile uuid.UUID, wanted KeyKinds) (AvailableKeys, error) {
	devices := criteria{entityType: auth.TypeDevice}
	if profile != uuid.Nil {
		found, err := s.sources.Entities.Profiles.Get(ctx, caller, profile)
		if err != nil {
			return AvailableKeys{}, err
		}
		devices.subtypes = []string{found.Name}
	}
	rows, err := s.begin(caller).ofType(ctx, devices)
	if err != nil {
		return AvailableKeys{}, err
	}
	seen := map[string]int{}
	return s.keysOf(ctx, slices.DeleteFunc(rows, func(device *row) bool {
		subtype := device.group.Value().subtype
		seen[subtype]++
		return seen[subtype] > sampleSize
	}), wanted)
}

func (s *Service) keysOf(ctx context.Context, rows []*row, wanted KeyKinds) (_ AvailableKeys, err error) {
	entityTypes := map[string]bool{}
	for _, entity := range rows {
		entityTypes[entity.entityType()] = true
	}
	keys := AvailableKeys{EntityTypes: sorted(entityTypes), Timeseries: []string{}, Attribute: []string{}}
	if wanted.Timeseries {
		keys.Timeseries, err = s.seriesKeys(ctx, rows)
	}
	if wanted.Attributes && err == nil {
		keys.Attribute, err = s.sources.Attributes.Keys(ctx, idsOf(rows), wanted.Scope)
	}
	return keys, err
}

func (s *Service) seriesKeys(ctx context.Context, rows []*row) ([]string, error) {
	keys := map[string]bool{}
	for _, entity := range rows {
		data, err := s.latestOfOne(ctx, entity)
		if err != nil {
			return nil, err
		}
		for _, datum := range data {
			keys[datum.Key] = true
		}
	}
	return sorted(keys), nil
}

// sorted is never nil, which JSON would write as null.
func sorted(set map[string]bool) []string {
	return append([]string{}, slices.Sorted(maps.Keys(set))...)
}
