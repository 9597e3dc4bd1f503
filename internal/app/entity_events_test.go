package app_test

import (
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/app/apptest"
	"github.com/millrace/millrace/runtime"
)

type errorEvent struct {
	Body struct{ Error, TraceID string }
}

func (p *plant) awaitErrorEvents(device *apptest.Device, count int) (events []errorEvent) {
	p.T.Helper()
	apptest.Eventually(p.T, "the events are recorded", func() bool {
		events = apptest.Call[struct{ Data []errorEvent }](p.Server, "GET /api/events/DEVICE/"+device.ID+"/ERROR?pageSize=10&page=0&sortProperty=id", "").Data
		return len(events) >= count
	})
	expect(p.T, "the number of events", len(events), count)
	return events
}

func TestAFailedReportIsAnEventOfItsDevice(t *testing.T) {
	p := newPlant(t)
	pump, belt := p.AddDevice("pump", "default"), p.AddDevice("belt", "default")
	first := pump.Report(`{"rpm":`)
	pump.Report(`{"flow":`, `{"rpm":1480}`)
	// A report in another's name is the sender's failure.
	pump.Publish("v1/gateway/telemetry", `{"belt":[{"ts":1767268800000,"values":{"rpm":1}}]}`)

	events := p.awaitErrorEvents(pump, 2)
	expect(t, "the trace", events[0].Body.TraceID, first.TraceID)
	first.Has(runtime.ParsePayload, "FAILED", events[0].Body.Error)
	if !strings.HasPrefix(events[0].Body.Error, "bad_payload: ") || !strings.HasPrefix(events[1].Body.Error, "not_permitted: ") {
		t.Errorf("the events are %+v", events)
	}
	p.awaitErrorEvents(belt, 0)
}
