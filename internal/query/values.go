package query

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/telemetry"
)

// Attributes are read entity by entity for a few entities or for many keys, which spares loading each key of the whole tenant.
const (
	fewEntities = 100
	manyKeys    = 16
)

// cell is one entity's value of one key. A missing one is the zero cell.
type cell struct {
	ts    int64
	value model.Value
}

func (c cell) missing() bool { return c.value.Kind() == model.KindNone }

// column has a cell for each of some rows.
type column []cell

var scopesOf = map[string][]model.Scope{
	Attribute: model.Scopes, ClientAttribute: {model.ClientScope}, SharedAttribute: {model.SharedScope}, ServerAttribute: {model.ServerScope},
}

// keyTypes are those of an entity, from the cheapest to read to the dearest.
var keyTypes = []string{EntityField, ServerAttribute, SharedAttribute, ClientAttribute, Attribute, TimeSeries}

func (k Key) check(path string) error {
	if !slices.Contains(keyTypes, k.Type) {
		return notOneOf(path+".type", k.Type, keyTypes)
	}
	return checkKeyName(path+".key", k.Key)
}

func checkKeyName(path, name string) error {
	if name == "" || !db.Storable(name) {
		return model.Invalidf("%s must be text that is not empty and has no NUL", path)
	}
	return nil
}

// columns reads keys, which differ, of rows.
func (r *run) columns(ctx context.Context, rows []*row, keys []Key) (map[Key]column, error) {
	columns := make(map[Key]column, len(keys))
	byType := map[string]map[string]column{}
	for _, key := range keys {
		if byType[key.Type] == nil {
			byType[key.Type] = map[string]column{}
		}
		columns[key] = make(column, len(rows))
		byType[key.Type][key.Key] = columns[key]
	}
	if len(rows) == 0 {
		return columns, nil
	}
	for keyType, named := range byType {
		if err := r.fill(ctx, rows, keyType, named); err != nil {
			return nil, err
		}
	}
	return columns, ctx.Err()
}

func (r *run) column(ctx context.Context, rows []*row, key Key) (column, error) {
	columns, err := r.columns(ctx, rows, []Key{key})
	return columns[key], err
}

func (r *run) fill(ctx context.Context, rows []*row, keyType string, named map[string]column) error {
	switch keyType {
	case EntityField:
		return r.fillFields(ctx, rows, named)
	case TimeSeries:
		return r.fillLatest(ctx, rows, named)
	}
	fill := r.fillAttributesByKey
	if len(rows) <= fewEntities || len(named) > manyKeys || r.caller.TenantID == uuid.Nil {
		fill = r.fillAttributesByEntity
	}
	for _, scope := range scopesOf[keyType] {
		if err := fill(ctx, rows, scope, named); err != nil {
			return err
		}
	}
	return nil
}

// offer keeps the newest of an attribute that is in several scopes.
func (c *cell) offer(datum model.Datum) {
	if c.missing() || datum.Ts >= c.ts {
		*c = cell{datum.Ts, datum.Value}
	}
}

func (r *run) fillAttributesByEntity(ctx context.Context, rows []*row, scope model.Scope, named map[string]column) error {
	names := slices.Collect(maps.Keys(named))
	for i, entity := range rows {
		data, err := r.sources.Attributes.Read(ctx, entity.id, scope, names...)
		if err != nil {
			return err
		}
		for _, datum := range data {
			named[datum.Key][i].offer(datum)
		}
	}
	return nil
}

func (r *run) fillAttributesByKey(ctx context.Context, rows []*row, scope model.Scope, named map[string]column) error {
	for name, cells := range named {
		stored, err := r.sources.Attributes.Column(ctx, r.caller.TenantID, scope, name)
		if err != nil {
			return err
		}
		for i, entity := range rows {
			if datum, ok := stored.Get(entity.id); ok {
				cells[i].offer(datum)
			}
		}
	}
	return nil
}

// fillLatest makes a call for each key or for each entity, whichever are fewer.
func (r *run) fillLatest(ctx context.Context, rows []*row, named map[string]column) error {
	if len(rows) < len(named) {
		return r.fillLatestByEntity(ctx, rows, named, func(*row) bool { return true })
	}
	ids := idsOf(rows)
	for name, cells := range named {
		newest, err := r.sources.Telemetry.LatestOf(ctx, ids, name)
		if err != nil {
			return err
		}
		for i := range newest {
			cells[i] = cell{telemetry.Milliseconds(newest[i].Time), newest[i].Value}
		}
	}
	// A view has no values of its own.
	return r.fillLatestByEntity(ctx, rows, named, func(entity *row) bool { return entity.entityType() == auth.TypeEntityView })
}

func (r *run) fillLatestByEntity(ctx context.Context, rows []*row, named map[string]column, wanted func(*row) bool) error {
	names := slices.Collect(maps.Keys(named))
	for i, entity := range rows {
		if !wanted(entity) {
			continue
		}
		data, err := r.latestOfOne(ctx, entity, names...)
		if err != nil {
			return err
		}
		for _, datum := range data {
			named[datum.Key][i] = cell{datum.Ts, datum.Value}
		}
	}
	return nil
}

// latestOfOne gives nothing for an entity that has been deleted since it matched.
func (s *Service) latestOfOne(ctx context.Context, entity *row, keys ...string) ([]model.Datum, error) {
	data, err := s.sources.Readings.Latest(ctx, entity.subject(), keys...)
	if errors.Is(err, model.ErrNotFound) {
		return nil, nil
	}
	return data, err
}
