package query

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"strings"

	"github.com/millrace/millrace/internal/model"
)

// The classes of value, in ascending order.
const (
	booleanClass = iota
	numberClass
	textClass
	missingClass
)

// rank is a value made ready for comparison, and the place of its row.
type rank struct {
	number float64
	text   string
	at     int32
	// excess is what rounding took from a large integer.
	excess int16
	class  int8
}

// rankOf counts digits that are kept as text as a number, unless they are asText.
func rankOf(value model.Value, asText bool) rank {
	switch kind := value.Kind(); {
	case kind == model.KindNone:
		return rank{class: missingClass}
	case kind == model.KindBool:
		return rank{class: booleanClass, number: float64(value.Int())}
	case kind == model.KindInt:
		return rankOfInteger(value.Int())
	case !asText:
		if number, ok := value.Number(); ok {
			return rank{class: numberClass, number: number}
		}
	}
	return rank{class: textClass, text: value.String()}
}

func rankOfInteger(whole int64) rank {
	r := rank{class: numberClass, number: float64(whole)}
	if math.Abs(r.number) >= 1<<53 {
		// Such a double is even, and halving it keeps 2^63 in range.
		r.excess = int16(whole - int64(r.number/2) - int64(r.number/2))
	}
	return r
}

// ascending is a total order, as rows are in the order of their ids.
func ascending(a, b *rank) int {
	switch {
	case a.class != b.class:
		return cmp.Compare(a.class, b.class)
	case a.number != b.number:
		return cmp.Compare(a.number, b.number)
	}
	return cmp.Or(strings.Compare(a.text, b.text), int(a.excess-b.excess), int(a.at-b.at))
}

// descending keeps missing values last.
func descending(a, b *rank) int {
	if (a.class == missingClass) != (b.class == missingClass) {
		return ascending(a, b)
	}
	return ascending(b, a)
}

func (o *SortOrder) descends() bool { return strings.EqualFold(o.Direction, "DESC") }

func (o *SortOrder) checkDirection() error {
	if o.Direction != "" && !o.descends() && !strings.EqualFold(o.Direction, "ASC") {
		return notOneOf("pageLink.sortOrder.direction", o.Direction, []string{"ASC", "DESC"})
	}
	return nil
}

// window gives the matches that would be at from up to to, if all were sorted.
func (r *run) window(ctx context.Context, m *matches, order *SortOrder, from, to int) (matches, error) {
	if order == nil || from == to {
		places := make([]int, to-from)
		for i := range places {
			places[i] = from + i
		}
		return m.pick(places), nil
	}
	cells, err := r.held(ctx, m, order.Key)
	if err != nil {
		return matches{}, err
	}
	return m.pick(order.places(cells, from, to)), nil
}

// places tells which cells would be at from up to to, if all were sorted.
func (o *SortOrder) places(cells column, from, to int) []int {
	ranks, asText := make([]rank, len(cells)), o.Key.Type == EntityField || o.Key.Type == AlarmField
	for at, c := range cells {
		ranks[at] = rankOf(c.value, asText)
		ranks[at].at = int32(at)
	}
	compare := ascending
	if o.descends() {
		compare = descending
	}
	sortWindow(ranks, from, to, compare)
	places := make([]int, to-from)
	for i := range places {
		places[i] = int(ranks[from+i].at)
	}
	return places
}

// sortWindow puts ranks[from:to] as a full sort would. It is a quicksort that
// leaves out the parts beside the window, so any one page takes linear time.
func sortWindow(ranks []rank, from, to int, compare func(a, b *rank) int) {
	if to <= 0 || from >= len(ranks) || len(ranks) < 2 {
		return
	}
	last, chosen := len(ranks)-1, rand.IntN(len(ranks))
	ranks[chosen], ranks[last] = ranks[last], ranks[chosen]
	split := 0
	for i := range last {
		if compare(&ranks[i], &ranks[last]) < 0 {
			ranks[i], ranks[split] = ranks[split], ranks[i]
			split++
		}
	}
	ranks[split], ranks[last] = ranks[last], ranks[split]
	sortWindow(ranks[:split], from, to, compare)
	sortWindow(ranks[split+1:], from-split-1, to-split-1, compare)
}
