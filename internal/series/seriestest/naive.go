package seriestest

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/series"
)

// Naive makes random writes and keeps them in a map, to compare a store with.
type Naive struct {
	random   *rand.Rand
	entities []uuid.UUID
	points   map[seriesName]map[int64]model.Value
	// clock counts milliseconds from noon.
	clock int64
}

type seriesName struct {
	entity uuid.UUID
	key    string
}

// NewNaive starts with no points.
func NewNaive(random *rand.Rand) *Naive {
	return &Naive{
		random: random, entities: []uuid.UUID{uuid.New(), uuid.New(), uuid.New()},
		points: map[seriesName]map[int64]model.Value{}, clock: 1,
	}
}

// Write makes one call of up to 200 rows: new, late and rewritten points of every kind.
func (n *Naive) Write(t testing.TB, store series.Store) {
	t.Helper()
	rows := make([]series.Row, 1+n.random.IntN(1+n.random.IntN(200)))
	lateOneIn := []int{2, 30, 10_000}[n.random.IntN(3)]
	for i := range rows {
		rows[i] = n.row(lateOneIn)
	}
	if err := store.Write(t.Context(), rows); err != nil {
		t.Fatal(err)
	}
}

// Delete makes one call: a random range of each of a few keys of one entity.
func (n *Naive) Delete(t testing.TB, store series.Store) {
	t.Helper()
	entity, selection := n.entities[n.random.IntN(len(n.entities))], series.Selection{}
	for _, key := range []string{"k0", fmt.Sprint("k", 1+n.random.IntN(69))} {
		one, other := n.pastTime(), n.pastTime()
		span := series.Span{From: min(one, other), To: max(one, other) + 1}
		selection[key] = series.Spans{span}
		maps.DeleteFunc(n.points[seriesName{entity, key}], func(time int64, _ model.Value) bool { return span.From <= time && time < span.To })
	}
	Delete(t, store, entity, selection)
}

func (n *Naive) row(lateOneIn int) series.Row {
	which := n.random.IntN(len(n.entities))
	row, keys := series.Row{Entity: n.entities[which]}, []int{1, 4, 70}[which]
	n.clock++
	for range 1 + n.random.IntN(keys) {
		reading := model.Reading{Key: fmt.Sprint("k", n.random.IntN(keys)), Time: noon + n.clock*1e6, Value: n.value()}
		if n.random.IntN(lateOneIn) == 0 {
			reading.Time = n.pastTime()
		}
		row.Readings = append(row.Readings, reading)
		name := seriesName{row.Entity, reading.Key}
		if n.points[name] == nil {
			n.points[name] = map[int64]model.Value{}
		}
		n.points[name][reading.Time] = reading.Value
	}
	return row
}

func (n *Naive) pastTime() int64 {
	return noon + (n.random.Int64N(n.clock+20)-10)*1e6 + n.random.Int64N(20)/19
}

var awkward = AwkwardValues()

func (n *Naive) value() model.Value {
	switch roll := n.random.IntN(400); {
	case roll == 0:
		return model.String(strings.Repeat("x", n.random.IntN(20_000)))
	case roll < 60:
		return awkward[n.random.IntN(len(awkward))]
	case roll < 100:
		return model.Float(n.random.NormFloat64())
	case roll < 250:
		return model.Float(float64(n.random.IntN(600)-300) / 10)
	default:
		return model.Int(n.random.Int64N(100) - 50)
	}
}

// Check compares every key with the store: whole, and in a random range.
func (n *Naive) Check(t testing.TB, store series.Store) {
	t.Helper()
	names := slices.SortedFunc(maps.Keys(n.points), func(a, b seriesName) int {
		return cmp.Or(slices.Index(n.entities, a.entity)-slices.Index(n.entities, b.entity), cmp.Compare(a.key, b.key))
	})
	for _, name := range names {
		whole := Everything(name.entity, name.key)
		Expect(t, store, whole, n.read(whole)...)

		part, one, other := whole, n.pastTime(), n.pastTime()
		part.From, part.To = min(one, other), max(one, other)
		got, err := store.Summarize(t.Context(), name.entity, name.key, []int64{part.From, part.To})
		if want := int64(len(n.read(part))); err != nil || got[0].Count != want {
			t.Fatalf("Summarize(%+v) = %v, %v; want a count of %d", part, got, err, want)
		}
		part.NewestFirst, part.Limit = n.random.IntN(2) == 0, n.random.IntN(2)*n.random.IntN(100)
		Expect(t, store, part, n.read(part)...)
	}
}

func (n *Naive) read(query series.Query) []series.Point {
	var points []series.Point
	values := n.points[seriesName{query.Entity, query.Key}]
	for _, time := range slices.Sorted(maps.Keys(values)) {
		if query.From <= time && time < query.To {
			points = append(points, series.Point{Time: time, Value: values[time]})
		}
	}
	if query.NewestFirst {
		slices.Reverse(points)
	}
	if query.Limit > 0 {
		points = points[:min(len(points), query.Limit)]
	}
	return points
}
