package series

import (
	"math"
	"math/bits"
	"strconv"

	"github.com/millrace/millrace/internal/model"
)

// Buckets sums up points that come in time order, holding none of them.
type Buckets struct {
	bounds []int64
	ended  []Summary
	open   tally
}

// NewBuckets takes at least two bounds, as Store.Summarize does.
func NewBuckets(bounds []int64) *Buckets {
	return &Buckets{bounds: bounds, ended: make([]Summary, 0, len(bounds)-1)}
}

// Add counts a point that lies within the bounds.
func (b *Buckets) Add(point Point) {
	for point.Time >= b.bounds[len(b.ended)+1] {
		b.endBucket()
	}
	b.open.add(point.Value)
}

// Summaries ends the adding.
func (b *Buckets) Summaries() []Summary {
	for len(b.ended) < len(b.bounds)-1 {
		b.endBucket()
	}
	return b.ended
}

func (b *Buckets) endBucket() { b.ended, b.open = append(b.ended, b.open.summary()), tally{} }

// tally adds up one bucket. Integers are kept apart from doubles, to stay exact.
type tally struct {
	count    int64
	integers extremes[int64]
	doubles  extremes[float64]
	texts    extremes[string]
	// sumHigh and sumLow are the 128-bit sum of the integers.
	sumHigh   int64
	sumLow    uint64
	sumDouble float64
}

type extremes[T int64 | float64 | string] struct {
	count       int64
	least, most T
}

func (e *extremes[T]) add(value T) {
	if e.count == 0 || value < e.least {
		e.least = value
	}
	if e.count == 0 || value > e.most {
		e.most = value
	}
	e.count++
}

func (t *tally) add(value model.Value) {
	t.count++
	switch value.Kind() {
	case model.KindInt:
		t.addInteger(value.Int())
	case model.KindFloat:
		t.addDouble(value.Float())
	case model.KindString:
		if number, ok := value.Number(); !ok {
			t.texts.add(value.String())
		} else if integer, err := strconv.ParseInt(value.String(), 10, 64); err == nil {
			t.addInteger(integer)
		} else {
			t.addDouble(number)
		}
	}
}

func (t *tally) addInteger(integer int64) {
	t.integers.add(integer)
	var carry uint64
	t.sumLow, carry = bits.Add64(t.sumLow, uint64(integer), 0)
	t.sumHigh += integer>>63 + int64(carry)
}

func (t *tally) addDouble(number float64) {
	t.doubles.add(number)
	t.sumDouble += number
}

func (t *tally) summary() Summary {
	s := Summary{Count: t.count, Numbers: t.integers.count + t.doubles.count, Sum: t.sum()}
	switch {
	case t.doubles.count > 0:
		all := t.doubles
		if t.integers.count > 0 {
			all.add(float64(t.integers.least))
			all.add(float64(t.integers.most))
		}
		s.Min, s.Max = model.Float(all.least), model.Float(all.most)
	case t.integers.count > 0:
		s.Min, s.Max = model.Int(t.integers.least), model.Int(t.integers.most)
	case t.texts.count > 0:
		s.Min, s.Max = model.String(t.texts.least), model.String(t.texts.most)
	}
	return s
}

func (t *tally) sum() model.Value {
	low := int64(t.sumLow)
	wraps := t.sumHigh - low>>63
	if t.doubles.count == 0 && wraps == 0 {
		return model.Int(low)
	}
	sum := t.sumDouble + (float64(wraps)*(1<<64) + float64(low))
	// A value is finite, so a sum that overflows stops at the greatest double.
	return model.Float(max(-math.MaxFloat64, min(sum, math.MaxFloat64)))
}
