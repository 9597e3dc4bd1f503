package pebbleseries

import (
	"fmt"
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/google/uuid"
	"github.com/shirou/gopsutil/v4/process"

	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/series"
	"github.com/millrace/millrace/internal/series/seriestest"
)

const fleetStart = int64(1_767_268_800_000_000_000)

// fleet makes slowly changing readings: one key in three an integer, the others
// with one decimal. Devices report in turn, up to half a period late, to the microsecond.
type fleet struct {
	random  *rand.Rand
	devices []uuid.UUID
	keys    []string
	period  time.Duration
	levels  []int32
	reports int

	rows     []series.Row
	readings []model.Reading
}

func newFleet(devices, keys int, period time.Duration) *fleet {
	f := &fleet{random: rand.New(rand.NewPCG(1, 1)), period: period, levels: make([]int32, devices*keys)}
	for range devices {
		f.devices = append(f.devices, uuid.New())
	}
	for k := range keys {
		f.keys = append(f.keys, fmt.Sprint("temperature.", k))
	}
	return f
}

func (f *fleet) write(t testing.TB, store *Store, reports int) {
	for ; reports > 0; reports -= len(f.rows) {
		f.rows, f.readings = f.rows[:0], f.readings[:0]
		for len(f.rows) < reports && len(f.readings) < 6000 {
			f.report()
		}
		check(t, store.Write(t.Context(), f.rows))
	}
}

func (f *fleet) report() {
	device, round := f.reports%len(f.devices), f.reports/len(f.devices)
	f.reports++
	at := fleetStart + int64(round)*int64(f.period) + f.random.Int64N(f.period.Microseconds()/2)*1000
	start := len(f.readings)
	for k, key := range f.keys {
		level := &f.levels[device*len(f.keys)+k]
		*level += f.random.Int32N(5) - 2
		value := model.Float(float64(214+*level) / 10)
		if k%3 == 2 {
			value = model.Int(int64(1450 + *level))
		}
		f.readings = append(f.readings, model.Reading{Key: key, Time: at, Value: value})
	}
	f.rows = append(f.rows, series.Row{Entity: f.devices[device], Readings: f.readings[start:]})
}

// bytesPerPoint counts every file of a closed store.
func (f *fleet) bytesPerPoint(t testing.TB, fs vfs.FS, dir string) float64 {
	names, err := fs.List(dir)
	check(t, err)
	var size int64
	for _, name := range names {
		info, err := fs.Stat(fs.PathJoin(dir, name))
		check(t, err)
		size += info.Size()
	}
	return float64(size) / float64(f.reports*len(f.keys))
}

func TestSlowReadingsTakeAtMostEightBytesAPoint(t *testing.T) {
	for name, c := range map[string]struct {
		fleet            *fleet
		restarts, rounds int
	}{
		"three keys each second":               {newFleet(100, 3, time.Second), 2, 400},
		"one key each minute":                  {newFleet(100, 1, time.Minute), 2, 400},
		"one key, restart every three reports": {newFleet(100, 1, time.Minute), 100, 3},
		"fibre":                                {newFleet(1, 2000, 10*time.Second), 20, 5},
	} {
		t.Run(name, func(t *testing.T) {
			fs := vfs.NewMem()
			for range c.restarts {
				store := openAt(t, dir, fs)
				c.fleet.write(t, store, c.rounds*len(c.fleet.devices))
				check(t, store.Close())
			}
			size := c.fleet.bytesPerPoint(t, fs, dir)
			if t.Logf("%.2f bytes a point", size); size > 8 {
				t.Error("want at most 8")
			}
		})
	}
}

func cpuSeconds(b *testing.B) float64 {
	times, err := (&process.Process{Pid: int32(os.Getpid())}).Times()
	check(b, err)
	return times.User + times.System
}

// BenchmarkWrite counts the whole process's CPU, from making the readings to the last seal.
func BenchmarkWrite(b *testing.B) {
	for _, c := range []struct {
		devices, keys, rounds int
		period                time.Duration
	}{{1000, 3, 5000, 5 * time.Millisecond}, {100_000, 3, 40, time.Minute}, {200, 10_000, 20, 10 * time.Second}} {
		b.Run(fmt.Sprintf("%d devices of %d keys", c.devices, c.keys), func(b *testing.B) {
			for b.Loop() {
				f, dir, before := newFleet(c.devices, c.keys, c.period), b.TempDir(), cpuSeconds(b)
				store := openAt(b, dir, nil)
				f.write(b, store, c.rounds*c.devices)
				check(b, store.Close())
				b.ReportMetric((cpuSeconds(b)-before)*1e9/float64(f.reports), "cpu-ns/row")
				b.ReportMetric(f.bytesPerPoint(b, vfs.Default, dir), "disk-B/point")
			}
		})
	}
}

func BenchmarkMillionPoints(b *testing.B) {
	const points = 1_000_000
	f, store := newFleet(1, 3, time.Second), openAt(b, b.TempDir(), nil)
	f.write(b, store, points)
	for _, buckets := range []int64{1, 10_000} {
		var bounds []int64
		for i := range buckets + 1 {
			bounds = append(bounds, fleetStart+i*(points/buckets)*int64(time.Second))
		}
		b.Run(fmt.Sprint("summarize into ", buckets), func(b *testing.B) {
			for b.Loop() {
				got, err := store.Summarize(b.Context(), f.devices[0], f.keys[0], bounds)
				if err != nil || got[0].Count != points/buckets {
					b.Fatal(got[0], err)
				}
			}
		})
	}
	query := seriestest.Everything(f.devices[0], f.keys[0])
	query.NewestFirst, query.Limit = true, 100
	readNewest := func(b *testing.B) {
		for b.Loop() {
			_, err := store.Read(b.Context(), query)
			check(b, err)
		}
	}
	b.Run("newest 100", readNewest)
	sealNow(b, store)
	b.Run("newest 100 sealed", readNewest)
}

func BenchmarkOpenAfterCrash(b *testing.B) {
	fs := vfs.NewCrashableMem()
	newFleet(1000, 3, time.Second).write(b, openAt(b, dir, fs), 650_000)
	for b.Loop() {
		b.StopTimer()
		crashed := fs.CrashClone(vfs.CrashCloneCfg{})
		b.StartTimer()
		store := openAt(b, dir, crashed)
		b.StopTimer()
		check(b, store.Close())
		b.StartTimer()
	}
}
