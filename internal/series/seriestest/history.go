package seriestest

import (
	"math/rand/v2"
	"testing"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/series"
)

func renameKeepsTheHistory(t *testing.T, store series.Store) {
	pump, namesake := uuid.New(), uuid.New()
	write := func(entity uuid.UUID, name string, values ...model.Value) {
		t.Helper()
		row := series.Row{Entity: entity, Name: name}
		for _, point := range ticks(values...) {
			row.Readings = append(row.Readings, model.Reading{Key: "rpm", Time: point.Time, Value: point.Value})
		}
		if err := store.Write(t.Context(), []series.Row{row}); err != nil {
			t.Fatal(err)
		}
	}
	write(pump, "Pump 2", model.Int(1), model.Int(2), model.Int(3), model.Int(4))
	write(pump, `Pump\1, "east"=#!~#\`, model.Int(10), model.Float(20), model.Int(30))
	write(pump, "Pump 3", model.Int(100), model.Int(200))
	write(pump, "Pump 2", model.Int(1000))
	write(namesake, "Pump 2", model.Int(7))

	want, query := ticks(model.Int(1000), model.Int(200), model.Int(30), model.Int(4)), Everything(pump, "rpm")
	for query.Limit = 1; query.Limit <= len(want); query.Limit++ {
		Expect(t, store, query, want[:query.Limit]...)
	}
	query.NewestFirst, query.Limit = true, 3
	Expect(t, store, query, want[3], want[2], want[1])
	expectSummaries(t, store, pump, "rpm", []int64{noon, noon + 9},
		series.Summary{Count: 4, Numbers: 4, Min: model.Int(4), Max: model.Int(1000), Sum: model.Int(1234)})
	Expect(t, store, Everything(namesake, "rpm"), ticks(model.Int(7))...)
}

// The points span weeks on both sides of their origin, and their sums are exact in any order.
func summariesMatchThePoints(t *testing.T, store series.Store) {
	const hour, span = int64(3600e9), 400
	random := rand.New(rand.NewPCG(3, 4))
	rare := []model.Value{model.Float(2), model.Float(-0.25), model.Bool(true), model.String("off"), model.String("12")}
	for _, origin := range []int64{noon, -span / 2 * hour} {
		pump, points := uuid.New(), make([]series.Point, span)
		for i := range points {
			points[i] = series.Point{Time: origin + int64(i)*hour + random.Int64N(2), Value: model.Int(random.Int64N(9) - 4)}
			if random.IntN(10) == 0 {
				points[i].Value = rare[random.IntN(len(rare))]
			}
		}
		Write(t, store, pump, "rpm", points...)
		for range 10 {
			bounds := []int64{origin - random.Int64N(9)*hour}
			for bounds[len(bounds)-1] <= origin+span*hour {
				width := random.Int64N(20)*hour + random.Int64N(2)
				for range random.IntN(12) {
					bounds = append(bounds, bounds[len(bounds)-1]+width)
				}
			}
			want := series.NewBuckets(bounds)
			for _, point := range points {
				want.Add(point)
			}
			expectSummaries(t, store, pump, "rpm", bounds, want.Summaries()...)
		}
	}
}
