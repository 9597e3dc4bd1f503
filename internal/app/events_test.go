package app_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/app/apptest"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/event"
	"github.com/millrace/millrace/orchestrator"
	"github.com/millrace/millrace/stages"
)

// scribe writes each event that it hears to a table, in the lane's commit.
type scribe struct{}

func (scribe) Run(context.Context, *stages.Batch) error { return nil }

func (scribe) Hear(_ context.Context, batch *stages.Batch, events []event.Event) error {
	for _, e := range events {
		batch.Changes = append(batch.Changes, func(tx *db.Tx) error {
			return tx.Exec("INSERT INTO heard SELECT COUNT(*), ?, ?, ? FROM heard", e.Type, e.Metadata["entityName"], e.Data).Error
		})
	}
	return nil
}

func newListeningPlant(t *testing.T) *plant {
	p := newPlant(t, func(p *plant) {
		p.Extend = func(steps []orchestrator.Step) []orchestrator.Step {
			return slices.Insert(steps, 3, orchestrator.Step{Node: "SCRIBE", Role: orchestrator.Effect, Stage: scribe{}})
		}
	})
	p.exec("CREATE TABLE heard (place INTEGER, type TEXT, name TEXT, data TEXT)")
	p.awaitEvents()
	return p
}

func (p *plant) awaitEvents() {
	p.T.Helper()
	apptest.Eventually(p.T, "the lanes have taken every event", func() bool { return len(p.column("SELECT type FROM pending_event")) == 0 })
}

func TestEachChangeIsHeardOnceAndInOrder(t *testing.T) {
	p := newListeningPlant(t)
	p.Expect("POST /workflow/runtime/stop/device_report", "", 200)
	id := apptest.Call[struct{ ID struct{ ID string } }](p.Server, "POST /api/device", `{"name":"kiln"}`).ID.ID
	p.Expect("POST /api/device", `{"name":"kiln"}`, 400)
	p.Expect("POST /api/device", fmt.Sprintf(`{"id":{"id":%q},"name":"kiln 2"}`, id), 200)
	p.Expect("DELETE /api/device/"+id, "", 200)
	p.expectColumn("SELECT type FROM heard WHERE name LIKE 'kiln%'")

	p.restart()
	refusals := make(chan error, 3)
	for range cap(refusals) {
		refusals <- errors.New("disk full")
	}
	close(refusals)
	refuse := func() error { return <-refusals }
	p.sqlFault.Store(&refuse)
	p.Expect("POST /workflow/runtime/start/device_report", "", 200)
	p.awaitEvents()
	p.expectColumn("SELECT type || ' ' || name FROM heard WHERE name LIKE 'kiln%' ORDER BY place",
		"ENTITY_CREATED kiln", "ENTITY_UPDATED kiln 2", "ENTITY_DELETED kiln 2")
	if data := p.column("SELECT data FROM heard WHERE name = 'kiln'")[0]; !strings.Contains(data, `"id":{"entityType":"DEVICE","id":"`+id+`"}`) {
		t.Errorf("the event holds %s", data)
	}
	apptest.Eventually(t, "the event is counted", func() bool {
		return strings.Contains(p.Send("GET /metrics", "").Body, `millrace_events_total{type="ENTITY_DELETED"} 1`)
	})
}

func TestAStageThatIsOffMissesEvents(t *testing.T) {
	p := newListeningPlant(t)
	p.Switch("SCRIBE", "disable")
	p.Expect("POST /api/device", `{"name":"unheard"}`, 200)
	p.awaitEvents()
	p.Switch("SCRIBE", "enable")
	p.Expect("POST /api/device", `{"name":"heard"}`, 200)
	p.awaitEvents()
	p.expectColumn("SELECT name FROM heard WHERE name LIKE '%heard'", "heard")
}
