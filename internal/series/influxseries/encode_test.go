package influxseries

import (
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/series"
)

// The layout is a stored format, and other people's panels depend on it.
func TestLayout(t *testing.T) {
	row := series.Row{Entity: uuid.MustParse("0192f0c1-7a2b-7c3d-8e4f-5a6b7c8d9e0f"), Name: `Kiln 1\`}
	for _, c := range []struct {
		key   string
		value model.Value
		stamp int64
		want  string
	}{
		{"rpm", model.Int(12), 0, "rpm=12"},
		{"rpm", model.Int(12), 77, "rpm=12,rpm~kind=2000000000000000077i"},
		{"rpm", model.Float(12), 0, "rpm=12,rpm~kind=3000000000000000000i"},
		{"n", model.Int(1 << 53), 0, `n=9007199254740992,n~text="9007199254740992",n~kind=2000000000000000000i`},
		{"deg C", model.Float(21.5), 0, `deg\ C=21.5`},
		{"time", model.String("021.50"), 0, `time~=21.5,time~~text="021.50"`},
		{"a~\n", model.Bool(true), 0, "a~7E~0A~bool=true"},
		{"j", model.JSON(`["\\"]`), 0, `j~text="[\"\\\\\"]",j~kind=5000000000000000000i`},
	} {
		e := newEncoder()
		e.now = 9
		e.addLines(0, &row, []model.Reading{{Key: c.key, Time: 9, Value: c.value}}, c.stamp)
		if want := `telemetry,device=Kiln\ 1~5C,device_id=` + row.Entity.String() + " " + c.want + " 9\n"; string(e.body) != want {
			t.Errorf("got  %swant %s", e.body, want)
		}
	}
}

func FuzzFieldsStayApart(f *testing.F) {
	f.Add("a", "a~text")
	f.Add("time", "time~")
	f.Add("_\n", "_~0A")
	f.Add(`a\ `, "a ")
	f.Fuzz(func(t *testing.T, one, other string) {
		names := map[string]bool{quoteName(aheadField): true, quoteName(nameTag): true, quoteName(idTag): true}
		for key := range map[string]bool{one: true, other: true} {
			for _, suffix := range []string{"", textSuffix, boolSuffix, markSuffix} {
				name := field(key, suffix)
				if names[name] || strings.ContainsAny(strings.ReplaceAll(name[1:len(name)-1], `\"`, ""), "\"\\\n\x00") {
					t.Fatalf("key %q has the field %s", key, name)
				}
				names[name] = true
			}
		}
	})
}

// reports gives ten three-value reports for each device.
func reports(devices []uuid.UUID) []series.Row {
	rows, now := make([]series.Row, 10*len(devices)), time.Now().UnixNano()
	for i := range rows {
		at := now - int64(len(rows)-i)
		rows[i] = series.Row{Entity: devices[i%len(devices)], Name: "bench-0123", Readings: []model.Reading{
			{Key: "temperature", Time: at, Value: model.Float(float64(2000+i%997) / 100)},
			{Key: "humidity", Time: at, Value: model.Float(float64(5000+i%499) / 100)}, {Key: "seq", Time: at, Value: model.Int(int64(i))},
		}}
	}
	return rows
}

func newIDs(count int) []uuid.UUID {
	ids := make([]uuid.UUID, count)
	for i := range ids {
		ids[i] = uuid.New()
	}
	return ids
}

// BenchmarkWrite takes 2,000 reports at a time, from a fifth of 1,000 devices.
func BenchmarkWrite(b *testing.B) {
	store, devices := open(b, anyServer(b)), newIDs(1000)
	for i := 0; b.Loop(); i++ {
		must(b, store.Write(b.Context(), reports(devices[i%5*200:][:200])))
	}
}

// BenchmarkSummarize adds up a million points in 500 buckets.
func BenchmarkSummarize(b *testing.B) {
	store, pump, start := open(b, anyServer(b)), uuid.New(), time.Now().UnixNano()
	bounds, rows := []int64{start}, make([]series.Row, 2000)
	for bucket := range 500 {
		for i := range rows {
			at := bounds[bucket] + int64(i)
			rows[i] = series.Row{Entity: pump, Readings: []model.Reading{
				{Key: "integers", Time: at, Value: model.Int(int64(i))}, {Key: "floats", Time: at, Value: model.Float(float64(i) / 100)},
				{Key: "texts", Time: at, Value: model.String("21.50")},
			}}
		}
		must(b, store.Write(b.Context(), rows))
		bounds = append(bounds, bounds[bucket]+int64(len(rows)))
	}
	for _, key := range []string{"integers", "floats", "texts"} {
		b.Run(key, func(b *testing.B) {
			for b.Loop() {
				_, err := store.Summarize(b.Context(), pump, key, bounds)
				must(b, err)
			}
		})
	}
}
