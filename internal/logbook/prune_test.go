package logbook

import (
	"errors"
	"maps"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/db/dbtest"
)

func TestPruningKeepsTheNewestOfEachType(t *testing.T) {
	const excess = 2*pruneBatch + 1
	s := &Service{sources: Sources{DB: dbtest.Open(t)}}
	noisy, quiet := auth.Subject{ID: uuid.New()}, auth.Subject{ID: uuid.New()}
	err := s.sources.DB.Write(t.Context(), func(tx *db.Tx) error {
		err := Record(tx, quiet, Stats, nil)
		err = errors.Join(err, tx.Exec("UPDATE entity_event SET created_time = ?", time.Now().Add(-maxEventAge-time.Minute).UnixMilli()).Error)
		err = errors.Join(err, Record(tx, quiet, Lifecycle, nil), Record(tx, noisy, Error, nil))
		for i := range maxEventsOfType + excess {
			err = errors.Join(err, Record(tx, noisy, DebugRuleNode, map[string]any{"newest": i >= excess}))
		}
		return err
	})
	var left []Event
	if err := errors.Join(err, s.prune(t.Context(), 0), s.sources.DB.Read(t.Context()).Find(&left).Error); err != nil {
		t.Fatal(err)
	}
	got := map[string]int{}
	for _, e := range left {
		got[e.Type+e.Body]++
	}
	if want := map[string]int{"ERROR{}": 1, "LC_EVENT{}": 1, `DEBUG_RULE_NODE{"newest":true}`: maxEventsOfType}; !maps.Equal(got, want) {
		t.Errorf("left %v, want %v", got, want)
	}
}
