package query

import (
	"context"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/model"
)

const (
	// maxSearched bounds the values that a text search looks at, and searchStep those that it holds at once.
	maxSearched = 5_000_000
	searchStep  = 100_000
)

// matches are the entities that have passed so far.
type matches struct {
	rows []*row
	// columns are those that decided. They are kept in step with rows, so that
	// an answer shows the values that it was filtered and sorted by, not newer ones.
	columns map[Key]column
}

// match gives, in the order of their ids, the entities that pass q.
func (r *run) match(ctx context.Context, q *CountQuery) (*matches, error) {
	conditions, err := compile(q.KeyFilters)
	if err != nil {
		return nil, err
	}
	m := &matches{columns: map[Key]column{}}
	m.rows, err = r.candidates(ctx, &q.EntityFilter)
	for i := 0; err == nil && i < len(conditions); i++ {
		err = r.apply(ctx, conditions[i], m)
	}
	return m, err
}

// held gives the column of key, which stays in m.
func (r *run) held(ctx context.Context, m *matches, key Key) (_ column, err error) {
	if m.columns[key] == nil {
		m.columns[key], err = r.column(ctx, m.rows, key)
	}
	return m.columns[key], err
}

// keep drops the rows that do not pass. It asks about all of them before it moves any.
func (m *matches) keep(passes func(at int) bool) {
	places := make([]int, 0, len(m.rows))
	for at := range m.rows {
		if passes(at) {
			places = append(places, at)
		}
	}
	if len(places) < len(m.rows) {
		*m = m.pick(places)
	}
}

func (m *matches) pick(places []int) matches {
	picked := matches{rows: pick(m.rows, places), columns: make(map[Key]column, len(m.columns))}
	for key, cells := range m.columns {
		picked.columns[key] = pick(cells, places)
	}
	return picked
}

func pick[T any](items []T, places []int) []T {
	picked := make([]T, len(places))
	for i, at := range places {
		picked[i] = items[at]
	}
	return picked
}

// search keeps the rows that have text in one of keys, or in the name if there are none to search.
func (r *run) search(ctx context.Context, m *matches, text string, keys []Key) error {
	if text == "" || len(m.rows) == 0 {
		return nil
	}
	keys = slices.DeleteFunc(slices.Clone(keys), func(key Key) bool {
		return key.Type == EntityField && (key.Key == additionalInfoField || key.Key == createdTimeField)
	})
	if len(keys) == 0 {
		keys = []Key{nameKey}
	}
	if len(keys)*len(m.rows) > maxSearched {
		return model.Invalidf("pageLink.textSearch would look at over %d values: ask for fewer keys, or narrow the filters", maxSearched)
	}
	text, found := strings.ToLower(text), make([]bool, len(m.rows))
	for step := range slices.Chunk(keys, max(1, searchStep/len(m.rows))) {
		columns, err := r.columns(ctx, m.rows, step)
		if err != nil {
			return err
		}
		for _, cells := range columns {
			for at, c := range cells {
				found[at] = found[at] || strings.Contains(strings.ToLower(Text(c.value)), text)
			}
		}
	}
	m.keep(func(at int) bool { return found[at] })
	return nil
}
