package query

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
)

const (
	maxKeys         = 10_000
	maxValues       = 1_000_000
	maxSearchLength = 255
	sortKeyPath     = "pageLink.sortOrder.key"
)

// Count counts the entities that match and that the caller may read.
func (s *Service) Count(ctx context.Context, caller auth.Caller, q CountQuery) (int64, error) {
	m, err := s.begin(caller).match(ctx, &q)
	if err != nil {
		return 0, err
	}
	return int64(len(m.rows)), nil
}

// Find gives a page of the entities that match and that the caller may read.
func (s *Service) Find(ctx context.Context, caller auth.Caller, q EntityQuery) (none db.Page[EntityData], _ error) {
	keys, err := shownKeys(q.EntityFields, q.LatestValues)
	if err != nil {
		return none, err
	}
	r := s.begin(caller)
	found, total, err := r.page(ctx, &q, keys)
	if err != nil {
		return none, err
	}
	latest, err := r.latest(ctx, &found, keys)
	if err != nil {
		return none, err
	}
	data := make([]EntityData, len(found.rows))
	for i, entity := range found.rows {
		data[i] = EntityData{
			EntityID: entity.entityID(), Subject: entity.subject(),
			Latest: latest[i], Timeseries: map[string][]TsValue{}, AggLatest: map[string]any{},
		}
	}
	return pageOf(data, q.PageLink, total), nil
}

// page gives the entities on the page that q asks for, and the number on all pages.
func (r *run) page(ctx context.Context, q *EntityQuery, searched []Key) (_ matches, total int, _ error) {
	err := q.PageLink.check()
	if order := q.PageLink.SortOrder; err == nil && order != nil {
		err = order.Key.checkDeciding(sortKeyPath)
	}
	if err != nil {
		return matches{}, 0, err
	}
	m, err := r.match(ctx, &CountQuery{q.EntityFilter, q.KeyFilters})
	if err == nil {
		err = r.search(ctx, m, q.PageLink.TextSearch, searched)
	}
	if err != nil {
		return matches{}, 0, err
	}
	from, to := q.PageLink.bounds(len(m.rows))
	found, err := r.window(ctx, m, q.PageLink.SortOrder, from, to)
	return found, len(m.rows), err
}

// shownKeys checks the keys that an answer is to show, and gives each once.
func shownKeys(fields, values []Key) ([]Key, error) {
	if len(fields)+len(values) > maxKeys {
		return nil, model.Invalidf("entityFields and latestValues have over %d keys", maxKeys)
	}
	for path, keys := range map[string][]Key{"entityFields": fields, "latestValues": values} {
		for i, key := range keys {
			if err := key.check(fmt.Sprintf("%s[%d]", path, i)); err != nil {
				return nil, err
			}
		}
	}
	return slices.Collect(maps.Keys(setOf(slices.Concat(fields, values)))), nil
}

// latestValues is EntityData.Latest.
type latestValues = map[string]map[string]TsValue

// latest gives the values of keys for each of the matches.
func (r *run) latest(ctx context.Context, m *matches, keys []Key) ([]latestValues, error) {
	if len(keys)*len(m.rows) > maxValues {
		return nil, model.Invalidf("the answer would hold over %d values: lower pageLink.pageSize, or ask for fewer keys", maxValues)
	}
	columns, err := r.columns(ctx, m.rows, slices.DeleteFunc(slices.Clone(keys), func(key Key) bool { return m.columns[key] != nil }))
	if err != nil {
		return nil, err
	}
	maps.Copy(columns, m.columns)
	latest := make([]latestValues, len(m.rows))
	for i := range latest {
		latest[i] = latestValues{}
		for _, key := range keys {
			put(latest[i], key, columns[key][i].tsValue())
		}
	}
	return latest, nil
}

func put(latest latestValues, key Key, value TsValue) {
	if latest[key.Type] == nil {
		latest[key.Type] = map[string]TsValue{}
	}
	latest[key.Type][key.Key] = value
}

func (c cell) tsValue() TsValue {
	if c.missing() {
		return TsValue{}
	}
	return TsValue{c.ts, Text(c.value)}
}

func (l *PageLink) check() error {
	switch {
	case l.PageSize < 1:
		return model.Invalidf("pageLink.pageSize is required and must be 1 or more")
	case l.Page < 0:
		return model.Invalidf("pageLink.page must be 0 or more")
	case utf8.RuneCountInString(l.TextSearch) > maxSearchLength:
		return model.Invalidf("pageLink.textSearch is longer than %d characters", maxSearchLength)
	case l.SortOrder != nil:
		return l.SortOrder.checkDirection()
	}
	return nil
}

// bounds places the page among total items, without overflow.
func (l *PageLink) bounds(total int) (from, to int) {
	if l.Page > total/l.PageSize {
		return total, total
	}
	from = l.Page * l.PageSize
	return from, from + min(l.PageSize, total-from)
}

func pageOf[T any](data []T, link PageLink, total int) db.Page[T] {
	page := db.Page[T]{Data: data, TotalElements: int64(total)}
	if total > 0 {
		page.TotalPages = int64((total-1)/link.PageSize + 1)
	}
	page.HasNext = int64(link.Page) < page.TotalPages-1
	return page
}
