package attribute

import (
	"database/sql"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"
	"gorm.io/gorm"

	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
)

const (
	table = "attribute"
	// batchSize keeps a statement's parameters few.
	batchSize = 500
)

func inScope(handle *gorm.DB, entity uuid.UUID, scope model.Scope) *gorm.DB {
	return handle.Table(table).Where("entity_id = ? AND scope = ?", entity, scope)
}

func read(handle *gorm.DB, entity uuid.UUID, scope model.Scope, keys []string) (found []model.Datum, err error) {
	collect := func(key string, held cell) { found = append(found, held.named(key)) }
	if len(keys) == 0 {
		err = scan(inScope(handle, entity, scope), "key", collect)
	}
	for batch := range slices.Chunk(possibleKeys(keys), batchSize) {
		if err = scan(inScope(handle, entity, scope).Where("key IN ?", batch), "key", collect); err != nil {
			break
		}
	}
	if err != nil {
		return nil, fmt.Errorf("read the attributes of %s: %w", entity, err)
	}
	slices.SortFunc(found, byKey)
	return found, nil
}

func byKey(a, b model.Datum) int { return strings.Compare(a.Key, b.Key) }

// possibleKeys gives each key once, without those that no row can have.
func possibleKeys(keys []string) []string {
	return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(keys))), func(key string) bool { return !db.Storable(key) })
}

// cell is a value with its time. The zero cell stands for none.
type cell struct {
	ts    int64
	value model.Value
}

func (c cell) named(key string) model.Datum { return model.Datum{Key: key, Ts: c.ts, Value: c.value} }

// scan visits each row of query with one more column as its label. It goes around GORM's reflection, for a fleet's sake.
func scan[L string | uuid.UUID](query *gorm.DB, column string, visit func(L, cell)) error {
	rows, err := query.Select(column + ", ts, kind, value").Rows()
	if err != nil {
		return err
	}
	defer rows.Close()
	var (
		label L
		kind  int64
		text  sql.RawBytes
		held  cell
	)
	targets := []any{&label, &held.ts, &kind, &text}
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return err
		}
		if held.value, err = decode(model.Kind(kind), string(text)); err != nil {
			return err
		}
		visit(label, held)
	}
	return rows.Err()
}

// decode is the inverse of model.Value.String.
func decode(kind model.Kind, text string) (model.Value, error) {
	switch kind {
	case model.KindBool:
		return model.Bool(text == "true"), nil
	case model.KindInt:
		number, err := strconv.ParseInt(text, 10, 64)
		return model.Int(number), err
	case model.KindFloat:
		number, err := strconv.ParseFloat(text, 64)
		return model.Float(number), err
	case model.KindJSON:
		return model.JSON(text), nil
	default:
		return model.String(text), nil
	}
}
