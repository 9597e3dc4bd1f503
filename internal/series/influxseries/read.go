package influxseries

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/series"
)

// Read implements series.Store.
func (s *Store) Read(ctx context.Context, query series.Query) (points []series.Point, err error) {
	err = s.call(ctx, readTimeout, func(ctx context.Context) error {
		// A point has a row for each device name that it was written under. Only a further point proves that it has no more.
		limit := 0
		if query.Limit > 0 {
			limit = min(query.Limit, math.MaxInt32) + 1
		}
		for ; ; limit *= 4 {
			points = points[:0]
			rows, err := s.scan(ctx, query, limit, func(point series.Point) { points = append(points, point) })
			if err != nil || limit == 0 || rows < limit || len(points) > query.Limit {
				return err
			}
		}
	})
	if err != nil {
		return nil, err
	}
	if query.Limit > 0 {
		points = points[:min(len(points), query.Limit)]
	}
	return points, nil
}

// scan yields the points in the first rows of a range, or with limit 0 in all of them.
func (s *Store) scan(ctx context.Context, query series.Query, limit int, yield func(series.Point)) (rows int, err error) {
	if clampTime(query.From) >= clampTime(query.To) {
		return 0, nil
	}
	order := "ASC"
	if query.NewestFirst {
		order = "DESC"
	}
	key := query.Key
	statement := fmt.Sprintf("SELECT %s, %s, %s, %s %s ORDER BY time %s LIMIT %d",
		field(key, ""), field(key, textSuffix), field(key, boolSuffix), field(key, markSuffix),
		source(query.Entity, query.From, query.To), order, limit)
	var (
		held      series.Point
		heldStamp int64
	)
	_, err = s.server.query(ctx, statement, func(part table) error {
		return part.eachRow(4, func(at int64, cells []any) error {
			value, stamp := decode(cells)
			if rows++; rows > 1 && at != held.Time {
				yield(held)
			}
			if rows == 1 || at != held.Time || stamp > heldStamp {
				held, heldStamp = series.Point{Time: at, Value: value}, stamp
			}
			return nil
		})
	})
	if err == nil && rows > 0 {
		yield(held)
	}
	return rows, err
}

// source selects an entity's points with start <= time < end.
func source(entity uuid.UUID, start, end int64) string {
	return fmt.Sprintf("FROM %s WHERE %s = '%s' AND time >= %d AND time <= %d", from, idTag, entity, clampTime(start), clampTime(end)-1)
}

func clampTime(bound int64) int64 { return max(bound, minTime) }

// decode takes a key's number, text, boolean and mark.
func decode(cells []any) (value model.Value, stamp int64) {
	number, hasNumber := asFloat(cells[0])
	text, hasText := cells[1].(string)
	flag, hasFlag := cells[2].(bool)
	mark, _ := asInteger(cells[3])
	kind, stamp := model.Kind(mark/kindUnit), mark%kindUnit
	unmarked := kind == model.KindNone
	switch {
	case kind == model.KindBool || (unmarked && hasFlag):
		return model.Bool(flag), stamp
	case kind == model.KindJSON && hasText:
		return model.JSON(text), stamp
	case kind == model.KindString || (unmarked && hasText) || !hasNumber:
		return model.String(text), stamp
	case kind == model.KindFloat || impliedKind(number) == model.KindFloat:
		return model.Float(number), stamp
	case math.Abs(number) < exactBelow:
		return model.Int(int64(number)), stamp
	}
	if integer, err := strconv.ParseInt(text, 10, 64); err == nil {
		return model.Int(integer), stamp
	}
	return model.Float(number), stamp
}

var errStrangeAnswer = errors.New("the answer to a query is not what was asked for")

// eachRow hands take each row's time and its other cells, of which there must be so many.
func (t table) eachRow(cells int, take func(at int64, cells []any) error) error {
	for _, row := range t.Values {
		if len(row) != 1+cells {
			return errStrangeAnswer
		}
		at, ok := asInteger(row[0])
		if !ok {
			return errStrangeAnswer
		}
		if err := take(at, row[1:]); err != nil {
			return err
		}
	}
	return nil
}

func asInteger(cell any) (int64, bool) {
	digits, ok := cell.(json.Number)
	if !ok {
		return 0, false
	}
	integer, err := digits.Int64()
	return integer, err == nil
}

func asFloat(cell any) (float64, bool) {
	digits, ok := cell.(json.Number)
	if !ok {
		return 0, false
	}
	number, err := digits.Float64()
	return number, err == nil
}
