package pebbleseries

import (
	"encoding/hex"
	"math"
	"slices"
	"testing"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/series"
	"github.com/millrace/millrace/internal/series/seriestest"
)

func sampleChunk(values ...model.Value) []byte {
	var t table
	for i, value := range values {
		t[0] = append(t[0], series.Point{Time: int64(1000 * i * (i + 1)), Value: value})
	}
	t[5] = []series.Point{{Time: 2000, Value: model.Bool(true)}}
	return new(chunkEncoder).encode(&t, t.appendTimes(nil))
}

func sampleRecord(values ...model.Value) []byte {
	row := series.Row{Entity: uuid.UUID{15: 1}}
	for i, value := range values {
		row.Readings = append(row.Readings, model.Reading{Key: string(rune('a' + i%2)), Time: int64(i / 2), Value: value})
	}
	return newHead(nil).add([]series.Row{row})
}

// Stores in the field hold these bytes: a change needs a new format number.
func TestFormatIsUnchanged(t *testing.T) {
	values := []model.Value{
		model.Int(7), model.Int(6), model.Float(21.4), model.Float(21.5), model.Float(math.Pi), model.String("on"), model.String("on"),
	}
	for name, c := range map[string]struct {
		got  []byte
		want string
	}{
		"chunk": {sampleChunk(values...), "000000000000000090c8020808d00f02020202020200190701020e090201ac030a0307182d4454fba13c0104026f6e0005050101010101"},
		"log record": {sampleRecord(values...), "00016100016201000000000000000000000000000000014bff0000000000000000400e410cff0100000000000000" +
			"606666666666663540610000000000803540ff020000000000000060182d4454fb21094081026f6eff030000000000000080026f6e"},
		"chunk key": {groupID{uuid.UUID{15: 1}, 2}.chunkKey(3), "6300000000000000000000000000000001000000028000000000000003"},
		"name key":  {nameKey(uuid.UUID{15: 1}, "a"), "6e0000000000000000000000000000000161"},
	} {
		if got := hex.EncodeToString(c.got); got != c.want {
			t.Errorf("%s = %s; want %s", name, got, c.want)
		}
	}
}

func FuzzChunk(f *testing.F) {
	f.Add(sampleChunk(seriestest.AwkwardValues()...))
	f.Fuzz(func(t *testing.T, data []byte) {
		stored, err := parseChunk(data)
		if err != nil {
			return
		}
		var decoder chunkDecoder
		points, _ := decoder.appendSlot(nil, stored, 0)
		if len(points) > len(data) || !slices.Equal(points, settle(slices.Clone(points))) {
			t.Errorf("%d bytes gave the points %v", len(data), points)
		}
		_ = decoder.appendAll(new(table), stored)
	})
}

func FuzzLogRecord(f *testing.F) {
	f.Add(sampleRecord(seriestest.AwkwardValues()...))
	f.Fuzz(func(_ *testing.T, data []byte) {
		h := newHead(nil)
		_ = h.replay(data)
		for _, run := range h.runs {
			_ = scanRun(*run, 0x5555_5555, func(byte, series.Point) {})
		}
	})
}

func FuzzValuesRoundTrip(f *testing.F) {
	f.Add(21.4, 21.45, int64(5), int64(math.MinInt64))
	f.Fuzz(func(t *testing.T, x, y float64, i, j int64) {
		want := []model.Value{model.Float(x), model.Float(y), model.Int(i), model.Int(j), model.Float(y), model.Float(float64(i) / 100), model.Float(x)}
		stored, err := parseChunk(sampleChunk(want...))
		check(t, err)
		got, err := new(chunkDecoder).appendSlot(nil, stored, 0)
		if err != nil || !slices.EqualFunc(got, want, func(p series.Point, v model.Value) bool { return p.Value == v }) {
			t.Errorf("decoded %v, %v; want %v", got, err, want)
		}
	})
}

func TestTruncatedChunkIsAnError(t *testing.T) {
	values := seriestest.AwkwardValues()
	whole := sampleChunk(values...)
	for size := range whole {
		var got table
		stored, err := parseChunk(whole[:size])
		if err == nil {
			err = new(chunkDecoder).appendAll(&got, stored)
		}
		if err == nil {
			t.Errorf("%d of %d bytes decoded to %d points", size, len(whole), got.points())
		}
	}
}
