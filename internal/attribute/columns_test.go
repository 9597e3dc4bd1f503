package attribute

import (
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/live"
	"github.com/millrace/millrace/internal/model"
)

func (c *columns) awaitCount(t *testing.T, want int) {
	t.Helper()
	for deadline := time.Now().Add(10 * time.Second); ; runtime.GC() {
		c.mu.Lock()
		count := len(c.inUse)
		c.mu.Unlock()
		if count == want {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("%d columns are in memory, want %d", count, want)
		}
	}
}

func TestUnusedColumnsAreDroppedAndHeldOnesStayCurrent(t *testing.T) {
	var c columns
	held := c.ask(columnName{key: "limit"})
	for i := range 3 * maxKept {
		c.ask(columnName{key: strconv.Itoa(i)})
	}
	c.awaitCount(t, maxKept+1)
	for i := range c.kept {
		c.kept[i].until = time.Now()
	}
	c.expire()
	c.awaitCount(t, 1)

	want := model.Datum{Key: "limit", Ts: 1, Value: model.Int(80)}
	c.apply(uuid.Nil, live.Update{Values: []model.Datum{want}})
	if got, _ := held.Get(uuid.Nil); got != want {
		t.Errorf("the column that is held has %v, want %v", got, want)
	}
}

func TestCommitsDuringALoadWinOverItsRows(t *testing.T) {
	changed, deleted, untouched := uuid.New(), uuid.New(), uuid.New()
	old, next := cell{1, model.Int(1)}, cell{2, model.Int(2)}
	column := newColumn(columnName{})
	column.set(changed, next)
	column.set(deleted, cell{})
	column.adopt(map[uuid.UUID]cell{changed: old, deleted: old, untouched: old})
	if got := column.cells; len(got) != 2 || got[changed] != next || got[untouched] != old {
		t.Errorf("the column has %v", got)
	}
}
