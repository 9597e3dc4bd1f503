// Package latesttest is the contract that every latest.Store passes.
package latesttest

import (
	"fmt"
	"maps"
	"testing"
	"unsafe"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/millrace/millrace/internal/latest"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/series/seriestest"
)

const noon = int64(1_767_268_800_000_000_000)

// Values is the latest values of an entity.
type Values = map[string]model.Newest

// Run tests the contract. The stores that open returns may share data, since
// each case has entities of its own; closing them is open's to arrange.
func Run(t *testing.T, open func(*testing.T) latest.Store) {
	for name, test := range map[string]func(*testing.T, latest.Store){
		"values come back exactly":      valuesComeBackExactly,
		"reads select keys":             readsSelectKeys,
		"latest moves only forward":     latestMovesOnlyForward,
		"rows are not kept":             rowsAreNotKept,
		"delete forgets one entity":     deleteForgetsOneEntity,
		"wide entity":                   wideEntity,
		"concurrent writes":             concurrentWrites,
		"replace needs the old value":   replaceNeedsTheOldValue,
		"wide entity shrinks and grows": wideEntityShrinksAndGrows,
		"read key stays current":        readKeyStaysCurrent,
		"observer hears what moved":     observerHearsWhatMoved,
	} {
		t.Run(name, func(t *testing.T) { test(t, open(t)) })
	}
}

// At makes a value that arrived on time, some nanoseconds after a fixed moment.
func At(offset int64, value model.Value) model.Newest {
	return model.Newest{Time: noon + offset, Arrived: noon + offset, Value: value}
}

// Write stores values in one call, in no particular order.
func Write(t testing.TB, store latest.Store, entity uuid.UUID, values Values) {
	t.Helper()
	row := latest.Row{Entity: entity}
	for key, value := range values {
		row.Values = append(row.Values, latest.Entry{Key: key, Newest: value})
	}
	if err := store.Write(t.Context(), []latest.Row{row}); err != nil {
		t.Fatal(err)
	}
}

// Expect checks what the store holds for the keys; with no keys, for all.
func Expect(t testing.TB, store latest.Store, entity uuid.UUID, want Values, keys ...string) {
	t.Helper()
	if got, err := store.Read(t.Context(), entity, keys...); err != nil || !maps.Equal(got, want) {
		t.Fatalf("Read(%q) = %.500s, %v; want %.500s", keys, fmt.Sprint(got), err, fmt.Sprint(want))
	}
}

func valuesComeBackExactly(t *testing.T, store latest.Store) {
	pump, want := uuid.New(), Values{}
	for i, value := range seriestest.AwkwardValues() {
		want[fmt.Sprint("温度 \"", i)] = model.Newest{Time: noon + int64(i), Arrived: noon - int64(7*i), Value: value}
	}
	Write(t, store, pump, want)
	Expect(t, store, pump, want)
}

func readsSelectKeys(t *testing.T, store latest.Store) {
	pump, rpm := uuid.New(), At(0, model.Int(1450))
	Write(t, store, pump, Values{"rpm": rpm, "load": At(0, model.Float(0.5))})
	Expect(t, store, pump, Values{"rpm": rpm}, "RPM", "rpm", "missing")
	Expect(t, store, uuid.New(), Values{})
}

func latestMovesOnlyForward(t *testing.T, store latest.Store) {
	pump := uuid.New()
	var held model.Newest
	for i, step := range []struct {
		time, arrived int64
		wins          bool
	}{
		{10, 10, true},
		{9, 11, false},  // late
		{10, 12, true},  // the same time, written later
		{900, 13, true}, // dated ahead
		{14, 14, true},  // which did not freeze the key
		{900, 13, false},
	} {
		value := model.Newest{Time: noon + step.time, Arrived: noon + step.arrived, Value: model.Int(int64(i))}
		if Write(t, store, pump, Values{"rpm": value}); step.wins {
			held = value
		}
		Expect(t, store, pump, Values{"rpm": held})
	}
}

func rowsAreNotKept(t *testing.T, store latest.Store) {
	pump, buffer := uuid.New(), []byte("mode")
	text := unsafe.String(&buffer[0], len(buffer))
	Write(t, store, pump, Values{text: At(0, model.String(text))})
	clear(buffer)
	Expect(t, store, pump, Values{"mode": At(0, model.String("mode"))})
}

func deleteForgetsOneEntity(t *testing.T, store latest.Store) {
	pump, belt := uuid.New(), uuid.New()
	values, older := Values{"rpm": At(5, model.Int(1))}, Values{"rpm": At(1, model.Int(2))}
	Write(t, store, pump, values)
	Write(t, store, belt, values)
	for _, entity := range []uuid.UUID{pump, uuid.New()} {
		if err := store.Delete(t.Context(), entity); err != nil {
			t.Fatal(err)
		}
		Expect(t, store, entity, Values{})
	}
	Expect(t, store, belt, values)
	Write(t, store, pump, older)
	Expect(t, store, pump, older)
}

func wideEntity(t *testing.T, store latest.Store) {
	fibre, want := uuid.New(), Values{}
	for sweep := range int64(2) {
		for point := range 5000 * (sweep + 1) {
			want[fmt.Sprint("temperature.", point)] = At(sweep, model.Int(point+sweep))
		}
		Write(t, store, fibre, want)
	}
	Expect(t, store, fibre, want)
	Expect(t, store, fibre, Values{"temperature.7000": At(1, model.Int(7001))}, "temperature.7000")
}

func concurrentWrites(t *testing.T, store latest.Store) {
	pump := uuid.New()
	var lanes errgroup.Group
	for lane := range int64(4) {
		lanes.Go(func() error {
			for i := lane; i < 200; i += 4 {
				row := latest.Row{Entity: pump, Values: []latest.Entry{{Key: "count", Newest: At(i, model.Int(i))}}}
				if err := store.Write(t.Context(), []latest.Row{row}); err != nil {
					return err
				}
				if err := store.Sync(t.Context()); err != nil {
					return err
				}
			}
			return nil
		})
	}
	if err := lanes.Wait(); err != nil {
		t.Fatal(err)
	}
	Expect(t, store, pump, Values{"count": At(199, model.Int(199))})
}
