package app_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/app/apptest"
	"github.com/millrace/millrace/runtime"
)

func (p *plant) serverAttribute(device *apptest.Device, key string) any {
	p.T.Helper()
	path := "GET /api/plugins/telemetry/DEVICE/" + device.ID + "/values/attributes/SERVER_SCOPE?keys=" + key
	for _, found := range apptest.Call[[]struct{ Value any }](p.Server, path, "") {
		return found.Value
	}
	return nil
}

func (p *plant) awaitActive(device *apptest.Device, active bool) {
	p.T.Helper()
	apptest.Eventually(p.T, "the activity of "+device.Name+" has changed", func() bool { return p.serverAttribute(device, "active") == active })
}

func TestSilenceIsNotJudgedWhileReportsAreUnseen(t *testing.T) {
	const control = "POST /workflow/runtime/"
	node := func(code, verb string) string { return control + "node/device_report/" + code + "/" + verb }
	for name, pause := range map[string]struct{ begin, body, end string }{
		"stopped":     {control + "stop/device_report", "", control + "start/device_report"},
		"n1 off":      {node(runtime.ParsePayload, "disable"), "", node(runtime.ParsePayload, "enable")},
		"n5 off":      {node(runtime.WriteLatest, "disable"), "", node(runtime.WriteLatest, "enable")},
		"n5 given up": {node(runtime.WriteLatest, "disable"), `{"catchUp":false}`, node(runtime.WriteLatest, "enable")},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPlant(t)
			p.Expect(pause.begin, pause.body, http.StatusOK)
			p.AddDevice("busy", "default").Post(`{"rpm":1}`, http.StatusOK)
			silent := p.AddDevice("silent", "default")
			p.Expect("POST /api/plugins/telemetry/DEVICE/"+silent.ID+"/SERVER_SCOPE", `{"inactivityTimeout":1}`, http.StatusOK)
			// The second of these turns active in a tick that began after the timeout had passed.
			for _, name := range []string{"first", "second"} {
				witness := p.AddDevice(name, "default")
				p.app.Activity.Seen(uuid.MustParse(witness.ID), time.Now().UnixNano())
				p.awaitActive(witness, true)
			}
			expect(t, "active of the silent device", p.serverAttribute(silent, "active"), nil)

			p.Expect(pause.end, "", http.StatusOK)
			p.awaitActive(silent, false)
		})
	}
}

func TestAReportMakesItsDeviceActiveAcrossARestart(t *testing.T) {
	p := newPlant(t)
	gateway := p.AddGateway("gateway")
	gateway.Publish("v1/gateway/telemetry", `{"meter":[{"kwh":1}]}`)
	p.AwaitStored()
	meter := p.Named("meter")
	p.awaitActive(meter, true)
	p.restart()
	expect(t, "active after a restart", p.serverAttribute(meter, "active"), true)
	p.Expect("GET /api/device/info/"+meter.ID, "", http.StatusOK, `"active":true`)
}

func TestAReportCountsAsActivityAtItsArrival(t *testing.T) {
	p := newPlant(t)
	pump := p.AddDevice("pump", "default")
	lastSeen := func() int64 { return p.app.Activity.LastSeen(uuid.MustParse(pump.ID)) / int64(time.Millisecond) }
	p.Switch(runtime.WriteLatest, "disable")
	receipt := must(p.senderOf(pump).Submit(t.Context(), "v2/t", at(recently(), `"rpm":1`)))
	expect(t, "the commit's error", receipt.Commit.Err(), nil)
	p.AwaitTraced()
	expect(t, "the activity while n5 is off", lastSeen(), 0)
	p.Switch(runtime.WriteLatest, "enable")
	p.AwaitStored()
	expect(t, "the activity after the catch-up", lastSeen(), receipt.Trace.Arrived/int64(time.Millisecond))
}
