package query

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"maps"
	"slices"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/model"
)

const (
	createdTimeField    = "createdTime"
	ownerNameField      = "ownerName"
	additionalInfoField = "additionalInfo"
)

var nameKey = Key{EntityField, "name"}

// rowFields are the entity fields that a row holds.
var rowFields = map[string]func(*row) model.Value{
	createdTimeField: func(r *row) model.Value { return model.Int(r.createdTime) },
	"id":             func(r *row) model.Value { return model.String(r.id.String()) },
	"entityType":     func(r *row) model.Value { return model.String(r.entityType()) },
	"name":           func(r *row) model.Value { return model.String(r.name) },
	"title":          func(r *row) model.Value { return model.String(r.name) },
	"type":           func(r *row) model.Value { return model.String(r.group.Value().subtype) },
	"label":          func(r *row) model.Value { return model.String(r.label) },
	"displayName":    func(r *row) model.Value { return model.String(cmp.Or(r.label, r.name)) },
	"ownerType":      func(r *row) model.Value { return model.String(r.owner().EntityType) },
}

var fieldNames = func() []string {
	names := append(slices.Collect(maps.Keys(rowFields)), ownerNameField)
	for _, k := range kinds {
		names = slices.AppendSeq(names, maps.Keys(k.details))
	}
	slices.Sort(names)
	return slices.Compact(names)
}()

// checkDeciding is for a key to filter or sort by, where a misspelt field would quietly give a wrong answer.
func (k Key) checkDeciding(path string) error {
	if k.Type == EntityField && !slices.Contains(fieldNames, k.Key) {
		return notOneOf(path+".key", k.Key, fieldNames)
	}
	return k.check(path)
}

func (r *run) fillFields(ctx context.Context, rows []*row, named map[string]column) (err error) {
	for name, cells := range named {
		switch field := rowFields[name]; {
		case field != nil:
			for i, entity := range rows {
				cells[i] = cell{r.now, field(entity)}
			}
		case name == ownerNameField:
			err = r.fillOwnerNames(ctx, rows, cells)
		default:
			err = r.fillDetail(ctx, rows, name, cells)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *run) fillOwnerNames(ctx context.Context, rows []*row, cells column) error {
	ids := map[model.EntityID]bool{}
	for _, entity := range rows {
		ids[entity.owner()] = true
	}
	owners, err := r.inSet(ctx, ids)
	names := make(map[uuid.UUID]cell, len(owners))
	for _, owner := range owners {
		names[owner.id] = cell{r.now, model.String(owner.name)}
	}
	for i, entity := range rows {
		cells[i] = names[entity.owner().ID]
	}
	return err
}

// fillDetail reads a field from the database. It is missing where a type of entity has no such field.
func (r *run) fillDetail(ctx context.Context, rows []*row, name string, cells column) error {
	places, byKind := map[uuid.UUID][]int{}, map[*kind][]uuid.UUID{}
	for i, entity := range rows {
		if k := kinds[entity.entityType()]; k.details[name] != "" {
			places[entity.id], byKind[k] = append(places[entity.id], i), append(byKind[k], entity.id)
		}
	}
	var id uuid.UUID
	var text sql.NullString
	for k, ids := range byKind {
		for batch := range slices.Chunk(ids, batchSize) {
			query := r.sources.DB.Read(ctx).Table(k.table).Select("id, "+k.details[name]).Where("id IN ?", batch)
			err := scan(query, []any{&id, &text}, func() {
				if name == additionalInfoField && text.String == "null" {
					text.String = ""
				}
				for _, at := range places[id] { // an entity is there once for each of its alarms
					cells[at] = cell{r.now, model.String(text.String)}
				}
			})
			if err != nil {
				return fmt.Errorf("read %s from %s: %w", name, k.table, err)
			}
		}
	}
	return nil
}
