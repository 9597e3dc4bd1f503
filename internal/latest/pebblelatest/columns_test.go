package pebblelatest

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/millrace/millrace/internal/latest"
	"github.com/millrace/millrace/internal/latest/latesttest"
	"github.com/millrace/millrace/internal/model"
)

func newFleet(size int) []uuid.UUID {
	fleet := make([]uuid.UUID, size)
	for i := range fleet {
		fleet[i] = uuid.Must(uuid.NewV7())
	}
	return fleet
}

// report has each device send three values, in batches as a lane does.
func report(ctx context.Context, store *Store, fleet []uuid.UUID, round int64) error {
	value := latesttest.At(round, model.Int(round))
	values := []latest.Entry{{Key: "rpm", Newest: value}, {Key: "load", Newest: value}, {Key: "heat", Newest: value}}
	for batch := range slices.Chunk(fleet, 2000) {
		rows := make([]latest.Row, len(batch))
		for i, device := range batch {
			rows[i] = latest.Row{Entity: device, Values: values}
		}
		if err := store.Write(ctx, rows); err != nil {
			return err
		}
	}
	return store.Sync(ctx)
}

func TestColumnsKeepToTheirLimitAndEndWhenIdle(t *testing.T) {
	store, fleet := openOn(t, vfs.NewMem()), newFleet(fleetEntities)
	store.columns.limit = fleetEntities * cellBytes * 3 / 2
	check(t, report(t.Context(), store, fleet, 1))
	for _, key := range []string{"rpm", "load", "heat"} {
		values, err := store.ReadKey(t.Context(), fleet, key)
		if check(t, err); values[len(fleet)-1].Value != model.Int(1) || len(store.columns.byKey) != 1 {
			t.Errorf("%s: the last value is %v, with %d columns; want 1 and 1", key, values[len(fleet)-1], len(store.columns.byKey))
		}
	}
	if store.columns.sweep(time.Now().Add(2 * columnIdle)); store.columns.bytes != 0 || store.columns.inUse.Load() {
		t.Errorf("idle columns still count %d bytes", store.columns.bytes)
	}
}

func TestDeletedKeysSurvivePowerLoss(t *testing.T) {
	fs, fibre, want := vfs.NewCrashableMem(), uuid.New(), sweepOf(pageEntries+1)
	store := openOn(t, fs)
	latesttest.Write(t, store, fibre, want)
	check(t, store.Sync(t.Context()))
	latesttest.Replace(t, store, fibre, latest.Replacement{Key: "temperature.7", Old: want["temperature.7"]})
	delete(want, "temperature.7")
	latesttest.Expect(t, openOn(t, fs.CrashClone(vfs.CrashCloneCfg{})), fibre, want)
}

// BenchmarkReadKey reads one key of 100,000 devices, of which the cache holds a third, while all of them report without pause.
func BenchmarkReadKey(b *testing.B) {
	b.Chdir(b.TempDir())
	store, fleet := openOn(b, nil), newFleet(100_000)
	store.cache.limit = cacheBytes / 3
	check(b, report(b.Context(), store, fleet, 0))
	read := func() time.Duration {
		began := time.Now()
		_, err := store.ReadKey(b.Context(), fleet, "load")
		check(b, err)
		return time.Since(began)
	}
	first := read()
	ctx, stop := context.WithCancel(b.Context())
	var ingest errgroup.Group
	ingest.Go(func() (err error) {
		for round := int64(1); err == nil && ctx.Err() == nil; round++ {
			err = report(ctx, store, fleet, round)
		}
		return err
	})
	var times []time.Duration
	for b.Loop() {
		times = append(times, read())
	}
	stop()
	check(b, ingest.Wait())
	slices.Sort(times)
	b.ReportMetric(first.Seconds()*1e3, "first-ms")
	b.ReportMetric(times[len(times)*95/100].Seconds()*1e3, "p95-ms")
}
