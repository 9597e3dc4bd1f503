// Package series is the contract of the time-series store. Backends are in
// its subpackages, and each passes seriestest.
package series

import (
	"context"
	"fmt"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/model"
)

// Store keeps points. A point is (entity, key, time); writing one again
// replaces it. All times are Unix nanoseconds. Methods may run concurrently.
type Store interface {
	// Write stores the rows, later ones over earlier ones. When it returns nil
	// they are on disk and readable, and so are all but those named by a Refusals
	// error. It keeps no reference to rows.
	Write(ctx context.Context, rows []Row) error
	// Read returns the points of a range in time order.
	Read(ctx context.Context, query Query) ([]Point, error)
	// Summarize returns one Summary for each bucket [bounds[i], bounds[i+1]).
	Summarize(ctx context.Context, entity uuid.UUID, key string, bounds []int64) ([]Summary, error)
	// Delete removes points for good. A point that is written meanwhile may stay or go. After
	// an error some of the selected points may be gone, and no others.
	Delete(ctx context.Context, entity uuid.UUID, selection Selection) error
	// Drop removes all points of the entities for good. Nothing may write them meanwhile.
	Drop(ctx context.Context, entities ...uuid.UUID) error
	Close() error
}

// Row is the readings of one report.
type Row struct {
	Entity   uuid.UUID
	Readings []model.Reading
	// Name, Label and Profile are for stores that other programs read. Profile may be nil.
	Name, Label string
	Profile     *model.Profile
}

// Refusals says, by index, why a store will never take some rows, or a part of each.
type Refusals map[int]string

func (r Refusals) Error() string { return fmt.Sprintf("the store refuses %d rows", len(r)) }

// Query selects the points of one key with From <= time < To.
type Query struct {
	Entity      uuid.UUID
	Key         string
	From, To    int64
	NewestFirst bool
	// Limit cuts the result after ordering. Zero means no limit.
	Limit int
}

// Point is one stored value.
type Point struct {
	Time  int64
	Value model.Value
}

// Summary holds what every aggregate of one bucket needs.
type Summary struct {
	// Count is all points; Numbers, those that model.Value.Number counts.
	Count, Numbers int64
	// Min, Max and Sum are exact integers if every number in the bucket is one
	// (and, for Sum, the total fits), else doubles. Without numbers, Sum is the
	// integer 0, and Min and Max are the least and greatest string, if any.
	Min, Max, Sum model.Value
}
