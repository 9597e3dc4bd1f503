package pebblelatest

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/latest"
	"github.com/millrace/millrace/internal/latest/latesttest"
	"github.com/millrace/millrace/internal/model"
)

func openOn(t testing.TB, fs vfs.FS) *Store {
	t.Helper()
	store, err := Open("latest", fs)
	check(t, err)
	t.Cleanup(func() {
		if err := store.Close(); !errors.Is(err, errClosed) {
			check(t, err)
		}
	})
	return store
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func sweepOf(keys int) latesttest.Values {
	values := latesttest.Values{}
	for k := range keys {
		values[fmt.Sprint("temperature.", k)] = latesttest.At(0, model.Float(float64(k)/10))
	}
	return values
}

func TestContract(t *testing.T) {
	for name, limit := range map[string]int{"in memory": cacheBytes, "evicted at each call": 0} {
		t.Run(name, func(t *testing.T) {
			latesttest.Run(t, func(t *testing.T) latest.Store {
				store := openOn(t, vfs.NewMem())
				store.cache.limit = limit
				return store
			})
		})
	}
}

func TestSyncedChangesSurvivePowerLoss(t *testing.T) {
	for _, limit := range []int{cacheBytes, 0} {
		fs, fibre, gone := vfs.NewCrashableMem(), uuid.New(), uuid.New()
		store, want := openOn(t, fs), sweepOf(300)
		store.cache.limit = limit
		latesttest.Write(t, store, fibre, want)
		latesttest.Write(t, store, gone, want)
		check(t, store.Delete(t.Context(), gone))
		latesttest.Expect(t, openOn(t, fs.CrashClone(vfs.CrashCloneCfg{})), gone, nil)

		want["temperature.200"] = latesttest.At(1, model.String("broken"))
		latesttest.Write(t, store, fibre, latesttest.Values{"temperature.200": want["temperature.200"]})
		latesttest.Expect(t, store, gone, nil)
		check(t, store.Sync(t.Context()))
		latesttest.Expect(t, openOn(t, fs.CrashClone(vfs.CrashCloneCfg{})), fibre, want)
	}
}

func TestEntitiesListsEachOnce(t *testing.T) {
	store, want := openOn(t, vfs.NewMem()), map[uuid.UUID]int{}
	for i := range 2*walkStep + 1 {
		id := uuid.New()
		latesttest.Write(t, store, id, sweepOf(1+i%2*pageEntries))
		if want[id] = 1; i == 7 {
			check(t, store.Delete(t.Context(), id))
			delete(want, id)
		}
	}
	got := map[uuid.UUID]int{}
	for id, err := range store.Entities(t.Context()) {
		check(t, err)
		got[id]++
		latesttest.Write(t, store, id, sweepOf(1))
	}
	if !maps.Equal(got, want) {
		t.Errorf("Entities() gave %d entities, or some twice; want %d", len(got), len(want))
	}
}

func TestCloseSaves(t *testing.T) {
	fs, pump := vfs.NewCrashableMem(), uuid.New()
	store := openOn(t, fs)
	latesttest.Write(t, store, pump, sweepOf(3))
	check(t, store.Close())
	if err := store.Sync(t.Context()); !errors.Is(err, errClosed) {
		t.Errorf("Sync() after Close() = %v", err)
	}
	latesttest.Expect(t, openOn(t, fs.CrashClone(vfs.CrashCloneCfg{})), pump, sweepOf(3))
}

func TestSyncCostsOneFsyncOrNone(t *testing.T) {
	var fsyncs atomic.Int64
	store := openOn(t, errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
		if (op.Kind == errorfs.OpFileSync || op.Kind == errorfs.OpFileSyncData) && strings.HasSuffix(op.Path, ".log") {
			fsyncs.Add(1)
		}
		return nil
	})))
	before := fsyncs.Load()
	for range 50 {
		latesttest.Write(t, store, uuid.New(), sweepOf(3))
	}
	for range 4 {
		check(t, store.Sync(t.Context()))
	}
	if got := fsyncs.Load() - before; got != 1 {
		t.Errorf("four Syncs made %d fsyncs; want 1", got)
	}
}

func TestIdleEntitiesLeaveMemory(t *testing.T) {
	store, idle, busy := openOn(t, vfs.NewMem()), uuid.New(), uuid.New()
	latesttest.Write(t, store, idle, sweepOf(3))
	check(t, store.Sync(t.Context()))
	latesttest.Write(t, store, busy, sweepOf(3))
	store.cache.sweep(time.Now().Add(sweepEvery))
	if c := &store.cache; len(c.entities) != 1 || c.entities[busy] == nil || c.bytes != c.entities[busy].bytes {
		t.Errorf("memory holds %v, counted as %d bytes; want only the busy entity", c.entities, c.bytes)
	}
	latesttest.Expect(t, store, idle, sweepOf(3))
}

// Stores in the field hold these bytes: a change needs a new format number.
const samplePage = "\x03rpm\x0a\x0c\x02\x0e" + "\x04mode\x00\x02\x04\x02on"

func TestFormatIsUnchanged(t *testing.T) {
	var e entity
	e.update([]latest.Entry{
		{Key: "rpm", Newest: model.Newest{Time: 5, Arrived: 6, Value: model.Int(7)}},
		{Key: "mode", Newest: model.Newest{Time: 5, Arrived: 7, Value: model.String("on")}},
	}, &news{})
	if got := string(e.appendPage(nil, 0)); got != samplePage {
		t.Errorf("page = %q; want %q", got, samplePage)
	}
}

func FuzzPage(f *testing.F) {
	f.Add([]byte(samplePage))
	f.Fuzz(func(t *testing.T, page []byte) {
		var e entity
		if e.addPage(page) == nil && len(e.entries) > len(page)/4 {
			t.Errorf("%d bytes gave %d entries", len(page), len(e.entries))
		}
	})
}

// BenchmarkWrite times a row, with a Sync after every million values.
func BenchmarkWrite(b *testing.B) {
	for _, c := range []struct{ devices, keys int }{{1000, 3}, {100_000, 3}, {200, 10_000}} {
		b.Run(fmt.Sprintf("%d devices of %d keys", c.devices, c.keys), func(b *testing.B) {
			b.Chdir(b.TempDir())
			store, rows := openOn(b, nil), make([]latest.Row, 1)
			for key, value := range sweepOf(c.keys) {
				rows[0].Values = append(rows[0].Values, latest.Entry{Key: key, Newest: value})
			}
			devices := make([]uuid.UUID, c.devices)
			for i := range devices {
				devices[i] = uuid.New()
			}
			for i := 1; b.Loop(); i++ {
				rows[0].Entity = devices[i%c.devices]
				err := store.Write(b.Context(), rows)
				if i%(1_000_000/c.keys) == 0 {
					err = errors.Join(err, store.Sync(b.Context()))
				}
				if err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
