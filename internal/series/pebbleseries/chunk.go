package pebbleseries

import (
	"encoding/binary"
	"slices"

	"github.com/millrace/millrace/internal/series"
	"github.com/millrace/millrace/internal/wire"
)

// chunk is the stored form of a table: its times once, then a column a key.
// The slices point into the stored bytes.
type chunk struct {
	first, last int64
	points      uint64
	times       []byte
	columns     []byte
}

// chunkEncoder reuses its buffers from chunk to chunk.
type chunkEncoder struct{ out, part []byte }

// encode packs a table and its times. The result is valid until the next call.
func (e *chunkEncoder) encode(t *table, times []int64) []byte {
	first, last := times[0], times[len(times)-1]
	e.out = binary.LittleEndian.AppendUint64(e.out[:0], uint64(first))
	e.out = binary.AppendUvarint(e.out, uint64(last-first))
	e.out = binary.AppendUvarint(e.out, uint64(t.points()))
	e.part = appendTimes(e.part[:0], times)
	e.out = wire.AppendText(e.out, e.part)
	for slot, column := range t {
		if len(column) > 0 {
			e.part = appendColumn(e.part[:0], column, times)
			e.out = wire.AppendText(append(e.out, byte(slot)), e.part)
		}
	}
	return e.out
}

// appendTimes writes the greatest unit that divides every step, then how each
// step differs from the one before. All arithmetic wraps around.
func appendTimes(out []byte, times []int64) []byte {
	var unit, previous uint64
	for i := 1; i < len(times); i++ {
		unit = gcd(uint64(times[i]-times[i-1]), unit)
	}
	out = binary.AppendUvarint(out, unit)
	for i := 1; i < len(times); i++ {
		step := uint64(times[i]-times[i-1]) / unit
		out = binary.AppendVarint(out, int64(step-previous))
		previous = step
	}
	return out
}

func gcd(a, b uint64) uint64 {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

// appendColumn writes a count and the values. Unless the column has every time
// of the chunk, each value follows the number of times that it skips.
func appendColumn(out []byte, column []series.Point, times []int64) []byte {
	out = binary.AppendUvarint(out, uint64(len(column)))
	var values valueCoder
	row := 0
	for _, point := range column {
		if len(column) < len(times) {
			skipped := slices.Index(times[row:], point.Time)
			out = binary.AppendUvarint(out, uint64(skipped))
			row += skipped + 1
		}
		out = values.append(out, point.Value)
	}
	return out
}

func parseChunk(data []byte) (chunk, error) {
	in := wire.NewReader(data)
	c := chunk{first: int64(in.Uint64())}
	c.last = c.first + int64(in.Uvarint())
	c.points = in.Uvarint()
	c.times = in.Text()
	c.columns = in.Bytes(uint64(in.Len()))
	return c, in.Err()
}

// chunkDecoder reuses its buffer of times from chunk to chunk.
type chunkDecoder struct{ times []int64 }

// appendSlot appends the points of one key, if the chunk has any.
func (d *chunkDecoder) appendSlot(points []series.Point, c chunk, slot byte) ([]series.Point, error) {
	in := wire.NewReader(c.columns)
	for in.Len() > 0 {
		if found, column := in.Byte(), in.Text(); found == slot {
			if err := d.readTimes(c); err != nil {
				return nil, err
			}
			return d.appendPoints(points, column)
		}
	}
	return points, in.Err()
}

// appendAll appends every point to its column of t.
func (d *chunkDecoder) appendAll(t *table, c chunk) error {
	want := uint64(t.points()) + c.points
	err := d.readTimes(c)
	in := wire.NewReader(c.columns)
	for err == nil && in.Len() > 0 {
		slot, column := in.Byte(), in.Text()
		if slot >= groupKeys {
			return wire.ErrDamaged
		}
		t[slot], err = d.appendPoints(t[slot], column)
	}
	if err == nil && uint64(t.points()) != want {
		return wire.ErrDamaged
	}
	return err
}

func (d *chunkDecoder) readTimes(c chunk) error {
	in := wire.NewReader(c.times)
	unit, step, time := in.Uvarint(), uint64(0), c.first
	d.times = append(d.times[:0], time)
	for in.Len() > 0 {
		step += uint64(in.Varint())
		next := time + int64(step*unit)
		if next <= time {
			return wire.ErrDamaged
		}
		time = next
		d.times = append(d.times, time)
	}
	if time != c.last {
		return wire.ErrDamaged
	}
	return in.Err()
}

func (d *chunkDecoder) appendPoints(points []series.Point, column []byte) ([]series.Point, error) {
	in := wire.NewReader(column)
	count, rows := in.Uvarint(), uint64(len(d.times))
	if count > rows {
		return nil, wire.ErrDamaged
	}
	points = slices.Grow(points, int(count))
	var values valueCoder
	var row uint64
	for range count {
		if count < rows {
			row += min(in.Uvarint(), rows)
		}
		if row >= rows {
			return nil, wire.ErrDamaged
		}
		points = append(points, series.Point{Time: d.times[row], Value: values.read(&in)})
		row++
	}
	return points, in.Err()
}
