package seriestest

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/series"
)

// Always is all times.
var Always = series.Spans{{From: math.MinInt64, To: math.MaxInt64}}

// Delete removes points, and fails the test if it cannot.
func Delete(t testing.TB, store series.Store, entity uuid.UUID, selection series.Selection) {
	t.Helper()
	if err := store.Delete(t.Context(), entity, selection); err != nil {
		t.Fatal(err)
	}
}

func deleteTakesOnlyTheSelection(t *testing.T, store series.Store) {
	pump, belt, points := uuid.New(), uuid.New(), ticks(AwkwardValues()...)
	neighbours := []string{"load", "time", `a b,c="d"\'~`, "rpm~kind", "count_rpm"}
	for _, key := range append(neighbours, "rpm") {
		Write(t, store, pump, key, points...)
	}
	Write(t, store, belt, "rpm", points...)

	Delete(t, store, pump, series.Selection{"rpm": {{From: noon + 1, To: noon + 3}, {From: noon + 4, To: noon + 5}}, "absent": Always})
	Expect(t, store, Everything(pump, "rpm"), slices.Concat(points[:1], points[3:4], points[5:])...)
	Delete(t, store, pump, series.Selection{"rpm": Always})
	Delete(t, store, pump, series.Selection{})
	Expect(t, store, Everything(pump, "rpm"))
	expectSummaries(t, store, pump, "rpm", []int64{noon, noon + 1000}, series.Summary{Sum: model.Int(0)})
	for _, key := range neighbours {
		Expect(t, store, Everything(pump, key), points...)
	}
	Expect(t, store, Everything(belt, "rpm"), points...)

	again := ticks(model.String("again"))
	Write(t, store, pump, "rpm", again...)
	Expect(t, store, Everything(pump, "rpm"), again...)
}

func deleteFollowsARename(t *testing.T, store series.Store) {
	pump := uuid.New()
	for i, name := range []string{"Pump 2", `Pump\1, 'east'="x" ~`, ""} {
		row := series.Row{Entity: pump, Name: name, Readings: []model.Reading{
			{Key: "rpm", Time: noon, Value: model.Int(int64(i))}, {Key: "load", Time: noon, Value: model.Int(int64(i))},
		}}
		if err := store.Write(t.Context(), []series.Row{row}); err != nil {
			t.Fatal(err)
		}
	}
	Delete(t, store, pump, series.Selection{"rpm": Always})
	Expect(t, store, Everything(pump, "rpm"))
	Expect(t, store, Everything(pump, "load"), ticks(model.Int(2))...)
}

func dropForgetsWholeEntities(t *testing.T, store series.Store) {
	pump, fan, belt := uuid.New(), uuid.New(), uuid.New()
	points := []series.Point{{Time: -noon, Value: model.Int(1)}, {Time: 3 * noon, Value: model.Int(2)}}
	for _, entity := range []uuid.UUID{pump, fan, belt} {
		Write(t, store, entity, "rpm", points...)
	}
	if err := store.Drop(t.Context(), pump, uuid.New(), fan); err != nil {
		t.Fatal(err)
	}
	Write(t, store, pump, "load", points[0])
	Expect(t, store, Everything(pump, "load"), points[0])
	Expect(t, store, Everything(pump, "rpm"))
	Expect(t, store, Everything(fan, "rpm"))
	Expect(t, store, Everything(belt, "rpm"), points...)
}

func deleteLosesNoConcurrentWrite(t *testing.T, store series.Store) {
	const rounds = 10
	pump, points := uuid.New(), ticks(slices.Repeat([]model.Value{model.Int(7)}, 10*rounds)...)
	var writer errgroup.Group
	writer.Go(func() (err error) {
		for i := 0; err == nil && i < len(points); i++ {
			err = store.Write(t.Context(), []series.Row{{Entity: pump, Readings: []model.Reading{{Key: "load", Time: points[i].Time, Value: points[i].Value}}}})
		}
		return err
	})
	for range rounds {
		Write(t, store, pump, "rpm", points...)
		Delete(t, store, pump, series.Selection{"rpm": Always})
		Expect(t, store, Everything(pump, "rpm"))
	}
	if err := writer.Wait(); err != nil {
		t.Fatal(err)
	}
	Expect(t, store, Everything(pump, "load"), points...)
}

func randomDeletesMatchAMap(t *testing.T, store series.Store) {
	naive := NewNaive(rand.New(rand.NewPCG(5, 6)))
	for range 12 {
		naive.Write(t, store)
		naive.Delete(t, store)
	}
	naive.Check(t, store)
}
