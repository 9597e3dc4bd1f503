package series

import (
	"math"
	"sort"
)

// Span is the times with From <= time < To.
type Span struct{ From, To int64 }

// Holds tells whether time lies in the span.
func (s Span) Holds(time int64) bool { return s.From <= time && time < s.To }

// Spans are in time order and do not overlap.
type Spans []Span

// Holds tells whether time lies in one of the spans.
func (s Spans) Holds(time int64) bool { return s.Touches(time, time) }

// Touches tells whether one of the spans has a time from first to last.
func (s Spans) Touches(first, last int64) bool {
	next := sort.Search(len(s), func(i int) bool { return s[i].To > first })
	return next < len(s) && s[next].From <= last
}

// Selection names points of one entity, by key.
type Selection map[string]Spans

// Bounds is the least span around the selection. For an empty one, From is not before To.
func (s Selection) Bounds() Span {
	bounds := Span{From: math.MaxInt64, To: math.MinInt64}
	for _, spans := range s {
		if len(spans) > 0 {
			bounds = Span{min(bounds.From, spans[0].From), max(bounds.To, spans[len(spans)-1].To)}
		}
	}
	return bounds
}
