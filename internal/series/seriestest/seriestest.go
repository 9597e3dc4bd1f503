// Package seriestest is the contract that every series.Store passes.
package seriestest

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/series"
)

const noon = int64(1_767_268_800_000_000_000)

// Run tests the contract. The stores that open returns may share data, since
// each case has entities of its own; closing them is open's to arrange.
func Run(t *testing.T, open func(*testing.T) series.Store) {
	for name, test := range map[string]func(*testing.T, series.Store){
		"values come back exactly":         valuesComeBackExactly,
		"keys and entities stay apart":     keysAndEntitiesStayApart,
		"ranges, order and limits":         rangesOrderAndLimits,
		"the later write wins":             laterWriteWins,
		"every kind replaces every kind":   everyKindReplacesEveryKind,
		"rows are not kept":                rowsAreNotKept,
		"summaries":                        summaries,
		"summaries match the points":       summariesMatchThePoints,
		"a rename keeps the history":       renameKeepsTheHistory,
		"buckets are half open":            bucketsAreHalfOpen,
		"concurrent writes are visible":    concurrentWritesAreVisible,
		"random writes match a map":        randomWritesMatchAMap,
		"delete takes only the selection":  deleteTakesOnlyTheSelection,
		"delete follows a rename":          deleteFollowsARename,
		"delete loses no concurrent write": deleteLosesNoConcurrentWrite,
		"random deletes match a map":       randomDeletesMatchAMap,
		"drop forgets whole entities":      dropForgetsWholeEntities,
	} {
		t.Run(name, func(t *testing.T) { test(t, open(t)) })
	}
}

// Write stores the points of one key in one call.
func Write(t testing.TB, store series.Store, entity uuid.UUID, key string, points ...series.Point) {
	t.Helper()
	row := series.Row{Entity: entity}
	for _, point := range points {
		row.Readings = append(row.Readings, model.Reading{Key: key, Time: point.Time, Value: point.Value})
	}
	if err := store.Write(t.Context(), []series.Row{row}); err != nil {
		t.Fatal(err)
	}
}

// Everything selects all points of a key.
func Everything(entity uuid.UUID, key string) series.Query {
	return series.Query{Entity: entity, Key: key, From: math.MinInt64, To: math.MaxInt64}
}

// Expect checks the result of a query.
func Expect(t testing.TB, store series.Store, query series.Query, want ...series.Point) {
	t.Helper()
	got, err := store.Read(t.Context(), query)
	if err != nil {
		t.Fatal(err)
	}
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			t.Fatalf("Read(%+v)[%d] = %.80v; want %.80v", query, i, fmt.Sprint(got[i]), fmt.Sprint(want[i]))
		}
	}
	if len(got) != len(want) {
		t.Fatalf("Read(%+v) has %d points; want %d", query, len(got), len(want))
	}
}

// ticks puts values a nanosecond apart, from noon.
func ticks(values ...model.Value) []series.Point {
	points := make([]series.Point, len(values))
	for i, value := range values {
		points[i] = series.Point{Time: noon + int64(i), Value: value}
	}
	return points
}

// AwkwardValues is the values that encodings tend to get wrong.
func AwkwardValues() []model.Value {
	return []model.Value{
		model.Int(0), model.Float(0), model.Float(math.Copysign(0, -1)), model.Bool(false), model.Bool(true),
		model.Int(math.MaxInt64), model.Int(math.MinInt64), model.Int(1<<53 + 1), model.Int(21), model.Float(21),
		model.Float(21.4), model.Float(-0.00000001), model.Float(0.30000000000000004), model.Float(float64(float32(21.4))),
		model.Float(math.MaxFloat64), model.Float(math.SmallestNonzeroFloat64), model.Float(1 << 53),
		model.String(""), model.String("007"), model.String("21.50"), model.String("true"), model.String("温度 \"a\\b\",\n\t=c"),
		model.String(`{"a":1}`), model.JSON(`{"a":1}`), model.JSON(`[]`),
	}
}

func valuesComeBackExactly(t *testing.T, store series.Store) {
	pump := uuid.New()
	want := ticks(append(AwkwardValues(), model.String(strings.Repeat("long ", 12_000)))...)
	Write(t, store, pump, "any", want...)
	Expect(t, store, Everything(pump, "any"), want...)
}

func keysAndEntitiesStayApart(t *testing.T, store series.Store) {
	entities := []uuid.UUID{uuid.New(), uuid.New()}
	keys := []string{
		"rpm", "RPM", "rpm.1", "time", "a b,c=d", `back\slash"'`, "温度", strings.Repeat("k", 255),
		"Time", "time~", "device", "device_id", "_name", "_field", "rpm~text", "rpm~kind", "~ahead", "#!~#", "#", "*", "/r.m/", "rpm::tag", "$p",
		"two\nlines", "two~0Alines", "\x00", "\xff", "\ufffd", `\`, `\ `, " ", `"`, `rpm" FROM "telemetry"; --`,
	}
	for e, entity := range entities {
		for k, key := range keys {
			Write(t, store, entity, key, ticks(model.Int(int64(100*e+k)))...)
		}
	}
	for e, entity := range entities {
		for k, key := range keys {
			Expect(t, store, Everything(entity, key), ticks(model.Int(int64(100*e+k)))...)
		}
	}
	Expect(t, store, Everything(entities[0], "rp"))
	Expect(t, store, Everything(uuid.New(), "rpm"))
}

func rangesOrderAndLimits(t *testing.T, store series.Store) {
	pump := uuid.New()
	p := ticks(model.Int(10), model.Int(11), model.Int(12), model.Int(13))
	Write(t, store, pump, "rpm", p[3], p[1])
	Write(t, store, pump, "rpm", p[0], p[2])
	Expect(t, store, series.Query{Entity: pump, Key: "rpm", From: noon + 1, To: noon + 3}, p[1], p[2])
	Expect(t, store, series.Query{Entity: pump, Key: "rpm", From: noon, To: noon + 9, Limit: 2}, p[0], p[1])
	Expect(t, store, series.Query{Entity: pump, Key: "rpm", From: noon, To: noon + 3, Limit: 2, NewestFirst: true}, p[2], p[1])
	Expect(t, store, series.Query{Entity: pump, Key: "rpm", From: noon + 1, To: noon + 1})
	Expect(t, store, series.Query{Entity: pump, Key: "rpm", From: noon + 3, To: noon})
}

func laterWriteWins(t *testing.T, store series.Store) {
	pump := uuid.New()
	Write(t, store, pump, "load", ticks(model.Int(1))...)
	Write(t, store, pump, "rpm", ticks(model.String("off"), model.Int(2))...)
	Write(t, store, pump, "rpm", slices.Concat(ticks(model.Float(9.5)), ticks(model.Int(3)))...)
	Expect(t, store, Everything(pump, "rpm"), ticks(model.Int(3), model.Int(2))...)
	Expect(t, store, Everything(pump, "load"), ticks(model.Int(1))...)
	expectSummaries(t, store, pump, "rpm", []int64{noon, noon + 9},
		series.Summary{Count: 2, Numbers: 2, Min: model.Int(2), Max: model.Int(3), Sum: model.Int(5)})
}

func everyKindReplacesEveryKind(t *testing.T, store series.Store) {
	var first, second []model.Value
	for _, one := range awkward {
		for _, other := range awkward {
			first, second = append(first, one), append(second, other)
		}
	}
	pump := uuid.New()
	for _, values := range [][]model.Value{first, second, first} {
		Write(t, store, pump, "any", ticks(values...)...)
		Expect(t, store, Everything(pump, "any"), ticks(values...)...)
	}
}

func rowsAreNotKept(t *testing.T, store series.Store) {
	pump, buffer := uuid.New(), []byte("mode")
	text := unsafe.String(&buffer[0], len(buffer))
	Write(t, store, pump, text, ticks(model.String(text))...)
	clear(buffer)
	Expect(t, store, Everything(pump, "mode"), ticks(model.String("mode"))...)
}

func expectSummaries(t testing.TB, store series.Store, entity uuid.UUID, key string, bounds []int64, want ...series.Summary) {
	t.Helper()
	if got, err := store.Summarize(t.Context(), entity, key, bounds); err != nil || !slices.Equal(got, want) {
		t.Errorf("Summarize(%q, %v) = %v, %v; want %v", key, bounds, got, err, want)
	}
}

func summaries(t *testing.T, store series.Store) {
	integer, double, text := model.Int, model.Float, model.String
	const most = math.MaxInt64
	for key, c := range map[string]struct {
		values        []model.Value
		numbers       int64
		min, max, sum model.Value
	}{
		"integers":         {[]model.Value{integer(1<<53 + 1), integer(-4), integer(6)}, 3, integer(-4), integer(1<<53 + 1), integer(1<<53 + 3)},
		"mixed":            {[]model.Value{integer(-3), double(-1.5), text("off")}, 2, double(-3), double(-1.5), double(-4.5)},
		"inner fractions":  {[]model.Value{integer(1), double(1.5), double(2.5), integer(3)}, 4, double(1), double(3), double(8)},
		"sum past 2^53":    {[]model.Value{integer(1<<53 - 1), integer(2)}, 2, integer(2), integer(1<<53 - 1), integer(1<<53 + 1)},
		"sum past doubles": {[]model.Value{double(math.MaxFloat64), double(math.MaxFloat64)}, 2, double(math.MaxFloat64), double(math.MaxFloat64), double(math.MaxFloat64)},
		"whole doubles":    {[]model.Value{double(2), integer(1)}, 2, double(1), double(2), double(3)},
		"integer text":     {[]model.Value{text("007"), integer(2)}, 2, integer(2), integer(7), integer(9)},
		"decimal text":     {[]model.Value{text("21.50"), integer(2)}, 2, double(2), double(21.5), double(23.5)},
		"sum too large":    {[]model.Value{integer(most), integer(most)}, 2, integer(most), integer(most), double(1 << 64)},
		"sum too small":    {[]model.Value{integer(-most), integer(-most)}, 2, integer(-most), integer(-most), double(-1 << 64)},
		"sum fits again":   {[]model.Value{integer(most), integer(5), integer(-most)}, 3, integer(-most), integer(most), integer(5)},
		"strings":          {[]model.Value{text("run"), model.JSON("{}"), text("idle"), model.Bool(true)}, 0, text("idle"), text("run"), integer(0)},
		"booleans":         {[]model.Value{model.Bool(true)}, 0, model.Value{}, model.Value{}, integer(0)},
	} {
		pump := uuid.New()
		Write(t, store, pump, key, ticks(c.values...)...)
		expectSummaries(t, store, pump, key, []int64{noon, noon + 9},
			series.Summary{Count: int64(len(c.values)), Numbers: c.numbers, Min: c.min, Max: c.max, Sum: c.sum})
	}
}

func bucketsAreHalfOpen(t *testing.T, store series.Store) {
	pump, empty := uuid.New(), series.Summary{Sum: model.Int(0)}
	Write(t, store, pump, "rpm", ticks(model.Int(1), model.Int(2), model.Int(4), model.Int(8), model.Int(16))...)
	expectSummaries(t, store, pump, "rpm", []int64{noon + 1, noon + 3, noon + 3, noon + 4},
		series.Summary{Count: 2, Numbers: 2, Min: model.Int(2), Max: model.Int(4), Sum: model.Int(6)},
		empty,
		series.Summary{Count: 1, Numbers: 1, Min: model.Int(8), Max: model.Int(8), Sum: model.Int(8)})
	expectSummaries(t, store, pump, "unknown", []int64{math.MinInt64, noon, math.MaxInt64}, empty, empty)
}

func concurrentWritesAreVisible(t *testing.T, store series.Store) {
	shared := uuid.New()
	var lanes errgroup.Group
	for lane := range 4 {
		key := fmt.Sprint("lane", lane)
		lanes.Go(func() error {
			for i := range 100 {
				row := series.Row{Entity: shared, Readings: []model.Reading{{Key: key, Time: noon + int64(i), Value: model.Int(int64(lane))}}}
				if err := store.Write(t.Context(), []series.Row{row}); err != nil {
					return err
				}
				got, err := store.Read(t.Context(), Everything(shared, key))
				if err != nil {
					return err
				}
				if len(got) != i+1 || got[i].Value != model.Int(int64(lane)) {
					return fmt.Errorf("after %d writes, %s holds %v", i+1, key, got)
				}
			}
			return nil
		})
	}
	if err := lanes.Wait(); err != nil {
		t.Error(err)
	}
}

func randomWritesMatchAMap(t *testing.T, store series.Store) {
	naive := NewNaive(rand.New(rand.NewPCG(1, 2)))
	for range 20 {
		naive.Write(t, store)
	}
	naive.Check(t, store)
}
