package pebbleseries

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/series"
	"github.com/millrace/millrace/internal/series/seriestest"
)

const dir = "series"

func openAt(t testing.TB, dir string, fs vfs.FS) *Store {
	t.Helper()
	store, err := Open(dir, fs)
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

// sealNow returns once nothing is left in memory.
func sealNow(t testing.TB, s *Store) {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.freeze(); len(s.frozen) > 0; {
		check(t, s.awaitSeal(t.Context()))
		check(t, s.sealErr)
	}
}

// sealing seals after every write.
type sealing struct {
	*Store
	t testing.TB
}

func (s sealing) Write(ctx context.Context, rows []series.Row) error {
	defer sealNow(s.t, s.Store)
	return s.Store.Write(ctx, rows)
}

func TestContract(t *testing.T) {
	t.Run("in the head", func(t *testing.T) {
		seriestest.Run(t, func(t *testing.T) series.Store { return openAt(t, t.TempDir(), nil) })
	})
	t.Run("in chunks", func(t *testing.T) {
		seriestest.Run(t, func(t *testing.T) series.Store { return sealing{openAt(t, dir, vfs.NewMem()), t} })
	})
	t.Run("under back-pressure", func(t *testing.T) {
		seriestest.Run(t, func(t *testing.T) series.Store {
			store := openAt(t, dir, vfs.NewMem())
			store.headLimit = 1
			return store
		})
	})
}

func TestMatchesAMapThroughSealsRestartsAndPowerLoss(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 7))
			naive, fs := seriestest.NewNaive(random), vfs.NewCrashableMem()
			store := openAt(t, dir, fs)
			for step := range 90 {
				store.headLimit = 20_000 << (2 * seed)
				if naive.Write(t, store); step%8 == 7 {
					naive.Delete(t, store)
				}
				switch random.IntN(20) {
				case 0, 1, 2:
					sealNow(t, store)
				case 3:
					check(t, store.Close())
					store = openAt(t, dir, fs)
				case 4, 5:
					fs = fs.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 50 * random.IntN(3), RNG: rand.New(rand.NewPCG(seed, 1))})
					check(t, store.Close())
					store = openAt(t, dir, fs)
				}
				if step%15 == 14 {
					naive.Check(t, store)
				}
			}
		})
	}
}

func TestPowerLossAtEverySyncKeepsWhatWasWritten(t *testing.T) {
	type crash struct {
		fs      *vfs.MemFS
		written int64
	}
	var written atomic.Int64
	fs, pump, crashes := vfs.NewCrashableMem(), uuid.New(), make(chan crash, 1000)
	store := openAt(t, dir, errorfs.Wrap(fs, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if done := written.Load(); done > 0 && (op.Kind == errorfs.OpFileSync || op.Kind == errorfs.OpFileSyncData) {
			crashes <- crash{fs.CrashClone(vfs.CrashCloneCfg{}), done}
		}
		return nil
	})))
	store.headLimit = 1
	for round := int64(1); round <= 8; round++ {
		value := model.Int(round)
		seriestest.Write(t, store, pump, "rpm", series.Point{Time: 0, Value: value}, series.Point{Time: round, Value: value})
		written.Store(round)
	}
	check(t, store.Close())
	close(crashes)
	for c := range crashes {
		got, err := openAt(t, dir, c.fs).Read(t.Context(), seriestest.Everything(pump, "rpm"))
		if last := int64(len(got) - 1); err != nil || last < c.written || got[0].Value != model.Int(last) {
			t.Fatalf("after %d writes the store holds %v, %v", c.written, got, err)
		}
	}
}

func TestTornLogKeepsEarlierWrites(t *testing.T) {
	fs, pump := vfs.NewCrashableMem(), uuid.New()
	store, want := openAt(t, dir, fs), series.Point{Time: 1, Value: model.Int(1450)}
	seriestest.Write(t, store, pump, "rpm", want)
	_, err := store.active.log.file.Write([]byte("half of a record"))
	check(t, errors.Join(err, store.active.log.file.Sync()))
	seriestest.Expect(t, openAt(t, dir, fs.CrashClone(vfs.CrashCloneCfg{})), seriestest.Everything(pump, "rpm"), want)
}

func TestWriteFailsWithItsLogAndRecovers(t *testing.T) {
	for _, kind := range []errorfs.OpKind{errorfs.OpFileWrite, errorfs.OpFileSyncData} {
		var broken atomic.Bool
		fs, pump := vfs.NewCrashableMem(), uuid.New()
		store := openAt(t, dir, errorfs.Wrap(fs, errorfs.InjectorFunc(func(op errorfs.Op) error {
			if op.Kind == kind && strings.HasSuffix(op.Path, logSuffix) && broken.CompareAndSwap(true, false) {
				return errorfs.ErrInjected
			}
			return nil
		})))
		first, second := series.Point{Time: 1, Value: model.Int(1)}, series.Point{Time: 2, Value: model.Int(2)}
		seriestest.Write(t, store, pump, "rpm", first)
		broken.Store(true)
		rows := []series.Row{{Entity: pump, Readings: []model.Reading{{Key: "rpm", Time: 2, Value: model.Int(0)}}}}
		if err := store.Write(t.Context(), rows); !errors.Is(err, errorfs.ErrInjected) {
			t.Fatalf("Write() on a failing disk = %v", err)
		}
		seriestest.Write(t, store, pump, "rpm", second)
		seriestest.Expect(t, openAt(t, dir, fs.CrashClone(vfs.CrashCloneCfg{})), seriestest.Everything(pump, "rpm"), first, second)
	}
}

func TestFullHeadsHoldWritersUntilTheyGiveUp(t *testing.T) {
	var stalled atomic.Bool
	release, pump := make(chan struct{}), uuid.New()
	defer close(release)
	store := openAt(t, dir, errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
		if stalled.Load() && op.Kind == errorfs.OpCreate && strings.HasSuffix(op.Path, ".sst") {
			<-release
		}
		return nil
	})))
	store.headLimit = 1
	stalled.Store(true)
	points := []series.Point{{Time: 1, Value: model.Int(1)}, {Time: 2, Value: model.Int(2)}}
	for _, point := range points {
		seriestest.Write(t, store, pump, "rpm", point)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := store.Write(ctx, []series.Row{{Entity: pump}}); !errors.Is(err, context.Canceled) {
		t.Errorf("Write() with both heads full = %v; want it to wait for its context", err)
	}
	seriestest.Expect(t, store, seriestest.Everything(pump, "rpm"), points...)
}

func TestHeadIsSealedOnceWritesPause(t *testing.T) {
	store, pump := openAt(t, dir, vfs.NewMem()), uuid.New()
	big := series.Point{Time: 1, Value: model.String(strings.Repeat("x", smallHeadBytes))}
	seriestest.Write(t, store, pump, "dump", big)
	seen := store.freezeIfDue(logPosition{})
	if store.active == nil {
		t.Fatal("the head was frozen right after a write")
	}
	if store.freezeIfDue(seen); store.active != nil {
		t.Error("the head is still active after a tick without writes")
	}
	seriestest.Expect(t, store, seriestest.Everything(pump, "dump"), big)
}

func TestAnyTimeRoundTrips(t *testing.T) {
	store, pump := openAt(t, dir, vfs.NewMem()), uuid.New()
	var want []series.Point
	for _, time := range []int64{math.MinInt64, math.MinInt64 + 1, -1, 0, 1_767_268_800_000_000_001, math.MaxInt64 - 1} {
		want = append(want, series.Point{Time: time, Value: model.Int(time)})
	}
	seriestest.Write(t, sealing{store, t}, pump, "at", want[0], want[5])
	seriestest.Expect(t, store, seriestest.Everything(pump, "at"), want[0], want[5])
	seriestest.Write(t, sealing{store, t}, pump, "at", want[1:5]...)
	seriestest.Expect(t, store, seriestest.Everything(pump, "at"), want...)
}

func TestWideEntityKeepsItsKeysWhenTheirOrderChanges(t *testing.T) {
	store, fibre := openAt(t, dir, vfs.NewMem()), uuid.New()
	const keys, sweeps = 5000, 8
	random := rand.New(rand.NewPCG(3, 4))
	for sweep := range int64(sweeps) {
		row := series.Row{Entity: fibre}
		for _, k := range random.Perm(keys) {
			row.Readings = append(row.Readings, model.Reading{Key: fmt.Sprint("temperature.", k), Time: sweep, Value: model.Int(int64(k) * sweep)})
		}
		check(t, store.Write(t.Context(), []series.Row{row}))
		if sweep == 0 || sweep == sweeps-1 {
			sealNow(t, store)
		}
	}
	for k := range int64(keys) {
		var want []series.Point
		for sweep := range int64(sweeps) {
			want = append(want, series.Point{Time: sweep, Value: model.Int(k * sweep)})
		}
		seriestest.Expect(t, store, seriestest.Everything(fibre, fmt.Sprint("temperature.", k)), want...)
	}
}

func TestClosedStoreGivesErrors(t *testing.T) {
	store := openAt(t, dir, vfs.NewMem())
	check(t, store.Close())
	_, err := store.Read(t.Context(), seriestest.Everything(uuid.New(), "rpm"))
	if writeErr := store.Write(t.Context(), make([]series.Row, 1)); !errors.Is(err, errClosed) || !errors.Is(writeErr, errClosed) {
		t.Errorf("Read() = %v and Write() = %v; want %v", err, writeErr, errClosed)
	}
}
