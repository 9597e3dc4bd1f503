package latesttest

import (
	"fmt"
	"slices"
	"testing"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/latest"
	"github.com/millrace/millrace/internal/model"
)

// Replace makes replacements, and fails the test if it cannot.
func Replace(t testing.TB, store latest.Store, entity uuid.UUID, replacements ...latest.Replacement) {
	t.Helper()
	if err := store.Replace(t.Context(), entity, replacements); err != nil {
		t.Fatal(err)
	}
}

func replaceNeedsTheOldValue(t *testing.T, store latest.Store) {
	pump, held, earlier := uuid.New(), At(5, model.Int(1)), At(1, model.String("earlier"))
	Write(t, store, pump, Values{"gone": held, "back": held, "overtaken": held})
	Replace(t, store, pump,
		latest.Replacement{Key: "gone", Old: held}, latest.Replacement{Key: "back", Old: held, New: earlier},
		latest.Replacement{Key: "overtaken", Old: earlier}, latest.Replacement{Key: "absent", Old: held, New: earlier})
	Expect(t, store, pump, Values{"back": earlier, "overtaken": held})
	Write(t, store, pump, Values{"gone": earlier})
	Expect(t, store, pump, Values{"gone": earlier, "back": earlier, "overtaken": held})
}

func wideEntityShrinksAndGrows(t *testing.T, store latest.Store) {
	fibre, all, left := uuid.New(), Values{}, Values{}
	var deletions []latest.Replacement
	for point := range int64(700) {
		key := fmt.Sprint("temperature.", point)
		if all[key] = At(0, model.Int(point)); point%7 == 0 {
			left[key] = all[key]
		} else {
			deletions = append(deletions, latest.Replacement{Key: key, Old: all[key]})
		}
	}
	Write(t, store, fibre, all)
	Replace(t, store, fibre, deletions...)
	Expect(t, store, fibre, left)
	Write(t, store, fibre, all)
	Expect(t, store, fibre, all)
}

func readKeyStaysCurrent(t *testing.T, store latest.Store) {
	fleet, want := make([]uuid.UUID, 300), make([]model.Newest, 300)
	for i := range fleet {
		if fleet[i] = uuid.New(); i%10 != 0 {
			want[i] = At(1, model.Int(int64(i)))
			Write(t, store, fleet[i], Values{"rpm": want[i], "load": At(1, model.Bool(true))})
		}
	}
	expect := func(count int) {
		t.Helper()
		if got, err := store.ReadKey(t.Context(), fleet[:count], "rpm"); err != nil || !slices.Equal(got, want[:count]) {
			t.Fatalf("ReadKey() = %.300s, %v; want %.300s", fmt.Sprint(got), err, fmt.Sprint(want[:count]))
		}
	}
	expect(5)
	expect(280)
	want[0], want[1], want[290] = At(2, model.String("first")), At(2, model.Int(-1)), At(2, model.Int(-2))
	for _, i := range []int{0, 1, 290} {
		Write(t, store, fleet[i], Values{"rpm": want[i]})
	}
	Write(t, store, fleet[2], Values{"rpm": At(0, model.String("late"))})
	Replace(t, store, fleet[3], latest.Replacement{Key: "rpm", Old: want[3]})
	if err := store.Delete(t.Context(), fleet[4]); err != nil {
		t.Fatal(err)
	}
	clear(want[3:5])
	expect(len(fleet))
}

// watcher notes the changes of one entity.
type watcher struct {
	entity  uuid.UUID
	changes []latest.Entry
}

func (w *watcher) Watches(entity uuid.UUID) bool { return entity == w.entity }

func (w *watcher) Changed(_ uuid.UUID, changes []latest.Entry) {
	w.changes = append(w.changes, changes...)
}

func observerHearsWhatMoved(t *testing.T, store latest.Store) {
	w, first, second := &watcher{entity: uuid.New()}, At(5, model.Int(1)), At(5, model.Int(2))
	store.Observe(w)
	repeat := first
	repeat.Arrived++
	for _, value := range []model.Newest{first, repeat, At(4, model.String("late")), second} {
		Write(t, store, w.entity, Values{"rpm": value})
		Write(t, store, uuid.New(), Values{"rpm": value})
	}
	Replace(t, store, w.entity, latest.Replacement{Key: "rpm", Old: second, New: first})
	if err := store.Delete(t.Context(), w.entity); err != nil {
		t.Fatal(err)
	}
	want := []latest.Entry{{Key: "rpm", Newest: first}, {Key: "rpm", Newest: second}, {Key: "rpm", Newest: first}, {Key: "rpm"}}
	if !slices.Equal(w.changes, want) {
		t.Errorf("the observer heard %v; want %v", w.changes, want)
	}
}
