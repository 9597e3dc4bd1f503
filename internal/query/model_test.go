package query_test

import (
	"bytes"
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/predicate"
	"github.com/millrace/millrace/internal/query"
)

var (
	nameKey    = query.Key{Type: query.EntityField, Key: "name"}
	numberKeys = []query.Key{{Type: query.TimeSeries, Key: "rpm"}, {Type: query.Attribute, Key: "floor"}}
	subtypes   = []string{"pump", "fan", "belt"}
)

// twin is what the naive model knows of a device.
type twin struct {
	entity.Device
	numbers map[query.Key]int
}

// twins changes a plant and its model alike.
type twins struct {
	*plant
	random  *rand.Rand
	devices []*twin
}

func pickOne[T any](random *rand.Rand, items ...T) T { return items[random.IntN(len(items))] }

func (w *twins) save(d *twin) {
	d.Name, d.Type, d.ProfileID = fmt.Sprintf("%s%d", pickOne(w.random, "A", "a", "B"), w.random.Uint32()), pickOne(w.random, subtypes...), uuid.Nil
	d.CustomerID = pickOne(w.random, uuid.Nil, w.customer)
	d.Device = must(w.Entities.Devices.Save(w.t.Context(), w.admin, d.Device))
	if key, number := numberKeys[0], w.random.IntN(30); w.random.IntN(4) > 0 {
		d.numbers[key] = number
		w.setLatest(d.ID, key.Key, pickOne(w.random, model.Int(int64(number)), model.String(fmt.Sprint(number))))
	}
	if key, number := numberKeys[1], w.random.IntN(30); w.random.IntN(4) > 0 {
		d.numbers[key] = number
		datum := model.Datum{Key: key.Key, Ts: d.Version, Value: model.Int(int64(number))}
		w.setAttribute(pickOne(w.random, model.Scopes...), datum, d.ID)
	}
}

func (w *twins) add() {
	w.devices = append(w.devices, &twin{numbers: map[query.Key]int{}})
	w.save(w.devices[len(w.devices)-1])
}

func (w *twins) change() {
	switch at := w.random.IntN(len(w.devices)); w.random.IntN(3) {
	case 0:
		w.add()
	case 1:
		w.save(w.devices[at])
	default:
		check(w.Entities.Devices.Delete(w.t.Context(), w.admin, w.devices[at].ID))
		w.devices = slices.Delete(w.devices, at, at+1)
	}
}

func (w *twins) question() query.EntityQuery {
	q := query.EntityQuery{
		EntityFilter: query.EntityFilter{Type: "deviceType", DeviceTypes: subtypes[w.random.IntN(2):], DeviceNameFilter: pickOne(w.random, "", "", "a")},
		PageLink:     query.PageLink{PageSize: pickOne(w.random, 1, 7, 500), Page: pickOne(w.random, 0, 0, 1, 5), TextSearch: pickOne(w.random, "", "", "12")},
		EntityFields: []query.Key{nameKey}, LatestValues: numberKeys,
	}
	for range w.random.IntN(3) {
		q.KeyFilters = append(q.KeyFilters, query.KeyFilter{Key: pickOne(w.random, numberKeys...), Predicate: predicate.Predicate{
			Type: "NUMERIC", Operation: "GREATER", Value: predicate.Operand{DefaultValue: float64(w.random.IntN(15))},
		}})
	}
	if w.random.IntN(5) > 0 {
		q.PageLink.SortOrder = &query.SortOrder{Key: pickOne(w.random, nameKey, numberKeys[0], numberKeys[1]), Direction: pickOne(w.random, "ASC", "DESC")}
	}
	return q
}

func (d *twin) texts() []string {
	texts := []string{d.Name, "", ""}
	for i, key := range numberKeys {
		if number, ok := d.numbers[key]; ok {
			texts[i+1] = fmt.Sprint(number)
		}
	}
	return texts
}

func (d *twin) matches(caller auth.Caller, q query.EntityQuery) bool {
	return (caller.CustomerID == uuid.Nil || caller.CustomerID == d.CustomerID) &&
		slices.Contains(q.EntityFilter.DeviceTypes, d.Type) && strings.HasPrefix(strings.ToLower(d.Name), q.EntityFilter.DeviceNameFilter) &&
		strings.Contains(strings.Join(d.texts(), " "), q.PageLink.TextSearch) &&
		!slices.ContainsFunc(q.KeyFilters, func(f query.KeyFilter) bool {
			return float64(d.numbers[f.Key]) <= f.Predicate.Value.DefaultValue.(float64)
		})
}

func (d *twin) compare(other *twin, order *query.SortOrder) int {
	result := bytes.Compare(d.ID[:], other.ID[:])
	if order == nil {
		return result
	}
	mine, has := d.numbers[order.Key]
	theirs, otherHas := other.numbers[order.Key]
	switch {
	case order.Key == nameKey:
		result = strings.Compare(d.Name, other.Name)
	case has && !otherHas:
		return -1
	case !has && otherHas:
		return 1
	}
	if result = cmp.Or(mine-theirs, result); order.Direction == "DESC" {
		return -result
	}
	return result
}

func TestAnswersAreThoseOfANaiveModel(t *testing.T) {
	w := &twins{plant: newPlant(t), random: rand.New(rand.NewPCG(4, 10))}
	for range 130 { // so that attributes are read both for few entities and for many
		w.add()
	}
	for range 150 {
		for range w.random.IntN(3) {
			w.change()
		}
		caller, q := pickOne(w.random, w.admin, w.admin, w.driver), w.question()
		matching := slices.DeleteFunc(slices.Clone(w.devices), func(d *twin) bool { return !d.matches(caller, q) })
		slices.SortFunc(matching, func(a, b *twin) int { return a.compare(b, q.PageLink.SortOrder) })
		pages := slices.Collect(slices.Chunk(matching, q.PageLink.PageSize))
		wanted := []any{len(matching), len(pages), q.PageLink.Page+1 < len(pages)}
		if q.PageLink.Page < len(pages) {
			for _, d := range pages[q.PageLink.Page] {
				wanted = append(wanted, d.ID, d.texts())
			}
		}

		page := must(w.Queries.Find(t.Context(), caller, q))
		got := []any{page.TotalElements, page.TotalPages, page.HasNext}
		for _, found := range page.Data {
			text := func(key query.Key) string { return found.Latest[key.Type][key.Key].Value }
			got = append(got, found.EntityID.ID, []string{text(nameKey), text(numberKeys[0]), text(numberKeys[1])})
		}
		if encode(got) != encode(wanted) {
			t.Fatalf("%s asks %s:\n got %v\nwant %v", caller.Email, encode(q), got, wanted)
		}
	}
}
