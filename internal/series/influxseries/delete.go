package influxseries

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/series"
)

const (
	// dropEntities is how many entities one statement deletes.
	dropEntities = 100
	// A deletion goes window by window, each of about windowValues stored values.
	windowValues    = 200_000
	firstWindowRows = 1000
)

// Drop implements series.Store. Copies in a profile's own layout stay: they have no id, and a name may be another tenant's too.
func (s *Store) Drop(ctx context.Context, entities ...uuid.UUID) error {
	for group := range slices.Chunk(entities, dropEntities) {
		conditions := make([]string, len(group))
		for i, entity := range group {
			conditions[i] = fmt.Sprintf("%s = '%s'", idTag, entity)
		}
		if err := s.call(ctx, writeTimeout, func(ctx context.Context) error { return s.remove(ctx, strings.Join(conditions, " OR ")) }); err != nil {
			return err
		}
		s.frontier.forget(group)
	}
	return nil
}

func (s *Store) remove(ctx context.Context, condition string) error {
	_, err := s.server.query(ctx, "DELETE FROM "+from+" WHERE "+condition, ignoreTable)
	return err
}

// Delete implements series.Store. InfluxDB deletes only whole lines, so the other keys of those lines are rewritten.
func (s *Store) Delete(ctx context.Context, entity uuid.UUID, selection series.Selection) error {
	d := deletion{Store: s, entity: entity, doomed: map[string]series.Spans{}, rest: selection.Bounds(), windowRows: firstWindowRows}
	for key, spans := range selection {
		for _, suffix := range []string{"", textSuffix, boolSuffix, markSuffix} {
			d.doomed[fieldName(key, suffix)] = spans
		}
	}
	for clampTime(d.rest.From) < clampTime(d.rest.To) {
		if err := ctx.Err(); err != nil {
			return err
		}
		// A window that is cut short leaves lines aside, so only the deadline may end one.
		if err := s.call(context.WithoutCancel(ctx), readTimeout, d.step); err != nil {
			return err
		}
	}
	return nil
}

type deletion struct {
	*Store
	entity uuid.UUID
	// doomed is the selection, by the name of each field.
	doomed map[string]series.Spans
	// rest is the times still to be visited.
	rest       series.Span
	windowRows int64
}

// step deletes the points of the next window, or makes the window smaller if too much else lies between them.
func (d *deletion) step(ctx context.Context) error {
	window, rows, err := d.nextWindow(ctx)
	if err != nil {
		return err
	}
	if rows == 0 {
		d.rest = series.Span{}
		return nil
	}
	defer d.gate.close(d.entity, window)()
	stretches, values, err := d.survey(ctx, window)
	if err != nil {
		return err
	}
	const greatestGrowth = 16
	d.windowRows = max(1, min(rows*windowValues/max(1, values), greatestGrowth*d.windowRows))
	if values > 2*windowValues && rows > 1 {
		return nil
	}
	for _, st := range stretches {
		if err := d.rewrite(ctx, st); err != nil {
			return err
		}
	}
	d.rest.From = window.To
	return nil
}

// nextWindow spans the first lines that have one of the keys.
func (d *deletion) nextWindow(ctx context.Context) (window series.Span, rows int64, err error) {
	clauses := fmt.Sprintf("%s LIMIT %d", source(d.entity, d.rest.From, d.rest.To), d.windowRows)
	err = d.eachLine(ctx, slices.Collect(maps.Keys(d.doomed)), clauses, func(at int64, _ []any) error {
		if rows++; rows == 1 {
			window.From = at
		}
		window.To = at + 1
		return nil
	})
	return window, rows, err
}

// survey finds the series of the entity that have one of the keys in the window, and counts their values.
func (d *deletion) survey(ctx context.Context, window series.Span) (stretches []stretch, values int64, err error) {
	_, err = d.server.query(ctx, "SELECT count(*) "+source(d.entity, window.From, window.To)+" GROUP BY *", func(part table) error {
		return part.eachRow(len(part.Columns)-1, func(_ int64, counts []any) error {
			st, touched, total := stretch{tags: part.Tags, Span: window}, false, int64(0)
			for i, cell := range counts {
				if count, _ := asInteger(cell); count > 0 {
					name := strings.TrimPrefix(part.Columns[i+1], "count_")
					st.fields, total = append(st.fields, name), total+count
					touched = touched || d.doomed[name].Touches(window.From, window.To-1)
				}
			}
			if touched {
				stretches, values = append(stretches, st), values+total
			}
			return nil
		})
	})
	return stretches, values, err
}

// eachLine selects fields, in parts that stay small however many they are.
func (s *Store) eachLine(ctx context.Context, fields []string, clauses string, take func(at int64, cells []any) error) error {
	const partCells = 100_000
	quoted := make([]string, len(fields))
	for i, name := range fields {
		quoted[i] = quoteName(name)
	}
	rows := max(1, min(partRows, partCells/len(fields)))
	_, err := s.server.queryInParts(ctx, "SELECT "+strings.Join(quoted, ", ")+" "+clauses, rows, func(part table) error {
		return part.eachRow(len(fields), take)
	})
	return err
}
