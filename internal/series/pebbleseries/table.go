package pebbleseries

import (
	"cmp"
	"slices"
	"sort"

	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/series"
)

// groupKeys is how many keys share a chunk and its times. It is part of the format.
const groupKeys = 32

// table is the points of one group of keys, a column for each.
type table [groupKeys][]series.Point

func (t *table) points() (count int) {
	for _, column := range t {
		count += len(column)
	}
	return count
}

func (t *table) textBytes() (size int) {
	for _, column := range t {
		for i := range column {
			if value := &column[i].Value; value.Kind() == model.KindString || value.Kind() == model.KindJSON {
				size += len(value.String())
			}
		}
	}
	return size
}

// reset empties the table and keeps its memory.
func (t *table) reset() {
	for slot := range t {
		t[slot] = t[slot][:0]
	}
}

// span gives the first and last time of a settled table that is not empty.
func (t *table) span() (first, last int64) {
	found := false
	for _, column := range t {
		if len(column) == 0 {
			continue
		}
		from, to := column[0].Time, column[len(column)-1].Time
		if !found {
			first, last, found = from, to, true
		}
		first, last = min(first, from), max(last, to)
	}
	return first, last
}

// cut divides a settled table at a time. Both parts share its memory.
func (t *table) cut(at int64) (before, from table) {
	for slot, column := range t {
		split := countBefore(column, at)
		before[slot], from[slot] = column[:split], column[split:]
	}
	return before, from
}

// appendTimes appends, to an empty slice, the distinct times of a settled table in order.
func (t *table) appendTimes(times []int64) []int64 {
	var previous []series.Point
	for _, column := range t {
		if len(column) == 0 || slices.EqualFunc(column, previous, sameTime) {
			continue
		}
		for i := range column {
			times = append(times, column[i].Time)
		}
		previous = column
	}
	if len(times) == len(previous) {
		return times
	}
	slices.Sort(times)
	return slices.Compact(times)
}

func sameTime(a, b series.Point) bool { return a.Time == b.Time }

// countBefore counts the settled points that are earlier than a time.
func countBefore(points []series.Point, time int64) int {
	return sort.Search(len(points), func(i int) bool { return points[i].Time >= time })
}

// settle takes points in the order of writing, and returns them in time order
// with only the last one written at each time. It works in place.
func settle(points []series.Point) []series.Point {
	settled := min(1, len(points))
	for settled < len(points) && points[settled-1].Time < points[settled].Time {
		settled++
	}
	if settled == len(points) {
		return points
	}
	slices.SortStableFunc(points, func(a, b series.Point) int { return cmp.Compare(a.Time, b.Time) })
	kept := points[:0]
	for i, point := range points {
		if i == len(points)-1 || points[i+1].Time != point.Time {
			kept = append(kept, point)
		}
	}
	return kept
}

// appendMerged appends the union of two settled lists. At equal times, later wins.
func appendMerged(out, earlier, later []series.Point) []series.Point {
	for len(earlier) > 0 && len(later) > 0 {
		switch {
		case earlier[0].Time < later[0].Time:
			out, earlier = append(out, earlier[0]), earlier[1:]
		case earlier[0].Time == later[0].Time:
			earlier = earlier[1:]
		default:
			out, later = append(out, later[0]), later[1:]
		}
	}
	return append(append(out, earlier...), later...)
}
