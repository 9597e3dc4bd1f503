package app_test

import (
	"errors"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/app/apptest"
	"github.com/millrace/millrace/internal/payload"
	"github.com/millrace/millrace/runtime"
)

func TestStoppedWorkflowKeepsReportsInOrder(t *testing.T) {
	p := newPlant(t)
	pump, ts := p.AddDevice("pump", "default"), recently()
	p.Expect("POST /workflow/runtime/stop/device_report", "", 200, `"status":"STOPPED"`)
	pump.Publish(payload.TopicTelemetry, at(ts, `"rpm":1`), at(ts, `"rpm":2`))
	id := pump.Post(at(ts, `"rpm":3`), 200).Header.Get("X-Trace-Id")
	p.restart()

	expect(t, "the backlog", p.State().Backlog, 3)
	expect(t, "the payload", *p.Trace(id).Is("PENDING", "workflow_stopped").Text, at(ts, `"rpm":3`))
	expect(t, "the newest pending report", p.Traces("status=PENDING&device=pump")[0].TraceID, id)
	p.Expect("POST /workflow/trace/"+id+"/replay", "", 409, "waiting")
	pump.HasHistory("rpm", "")

	p.Expect("POST /workflow/runtime/start/device_report", "", 200)
	p.AwaitTraced()
	pump.HasHistory("rpm", "3")
	pump.AwaitLatest("rpm", "3")
}

func TestSwitchCallsAreChecked(t *testing.T) {
	p := newPlant(t)
	const node = "POST /workflow/runtime/node/device_report/"
	p.Expect(node+"MQTT_INGRESS/disable", "", 400, "no switch")
	p.Expect(node+"ALARMS/disable", "", 404, "PROCESS_ALARM", "ARCHIVE_MONGO")
	p.Expect("POST /workflow/runtime/stop/reports", "", 404, "device_report")
	p.Expect(node+"PROCESS_ALARM/disable", `{"for":"a while"}`, 400, "for is")
	p.Expect(node+"PROCESS_ALARM/disable", `{"fro":"2h"}`, 400, "fro")
	p.Expect(node+"PROCESS_ALARM/disable?for=1s", "", 400, "for")
	p.Expect("POST /workflow/runtime/stop/device_report", `{"for":"1s"}`, 400, "for")
	p.Expect(node+"PROCESS_ALARM/disable", `{"reason":"a\u0000"}`, 400, "NUL")
	tenant := p.addTenant("Brewery", false)
	for _, line := range []string{node + "PROCESS_ALARM/disable", "GET /workflow/runtime/state", "POST /workflow/archive/run", "GET /metrics"} {
		tenant.Expect(line, "", 403)
	}
	expect(t, "the switch", p.State().Switches[runtime.ProcessAlarm], true)

	p.Switch(runtime.ProcessAlarm, "disable", `{"reason":"flapping"}`)
	p.restart()
	expect(t, "the reason after a restart", p.Node(runtime.ProcessAlarm).Reason, "flapping")
	p.expectColumn("SELECT user_name FROM audit_log WHERE entity_type = 'WORKFLOW' AND action_data LIKE '%flapping%'", "Quarry@example.com")
}

func TestSwitchGoesBackByItself(t *testing.T) {
	p := newPlant(t)
	p.Switch(runtime.ProcessAlarm, "disable", `{"for":"50ms"}`)
	p.Switch(runtime.Dispatch, "disable", `{"reason":"rewiring"}`)
	p.Switch(runtime.Dispatch, "enable", `{"for":"50ms"}`)
	apptest.Eventually(t, "both are back", func() bool {
		return p.Node(runtime.ProcessAlarm).Enabled && p.Node(runtime.Dispatch).Reason == "rewiring"
	})
}

func TestSwitchChangedWithSQL(t *testing.T) {
	p := newPlant(t)
	p.exec("UPDATE wf_runtime_state SET switches_json = " + map[string]string{
		"sqlite":   `json_set(switches_json, '$.PROCESS_ALARM', false)`,
		"postgres": `switches_json::jsonb || '{"PROCESS_ALARM":false}'`,
	}[p.stores.DB.Read(t.Context()).Name()])
	apptest.Eventually(t, "the switch holds", func() bool { return !p.Node(runtime.ProcessAlarm).Enabled })

	p.exec(`UPDATE wf_runtime_state SET switches_json = '{"PROCESS_ALARMS":false}'`)
	apptest.Eventually(t, "the typing error shows", func() bool { return p.State().Error != nil })
	expect(t, "the switch meanwhile", p.Node(runtime.ProcessAlarm).Enabled, false)
	p.Switch(runtime.ProcessAlarm, "enable")
	apptest.Eventually(t, "the error is gone", func() bool { return p.State().Error == nil })
}

func TestParseOffThenStorageCatchesUp(t *testing.T) {
	p := newPlant(t)
	p.AddProfile("kilns", "", apptest.Overheat)
	kiln := p.AddDevice("kiln", "kilns")
	p.Switch(runtime.ParsePayload, "disable")
	rubbish, hot := kiln.Report("rubbish"), kiln.Report(`{"temperature":99}`).Is("SKIPPED", "not_parsed")
	expect(t, "what the series owes", p.Node(runtime.WriteSeries).Owed, 2)

	p.Switch(runtime.ParsePayload, "enable")
	p.AwaitStored()
	kiln.HasHistory("temperature", "99")
	kiln.AwaitLatest("temperature", "99")
	kiln.HasAlarms()
	p.Trace(rubbish.TraceID).Is("FAILED", "stopped_at_parse")
	expect(t, "the trace", p.Trace(hot.TraceID).Is("SUCCESS", "").Rows(), `1 MQTT_INGRESS SUCCESS
1 PARSE_PAYLOAD SKIPPED node_disabled
1 VALIDATE_REPORT SKIPPED not_parsed
1 NORMALIZE_IDENTITY SKIPPED not_parsed
1 WRITE_INFLUX SKIPPED not_parsed
1 WRITE_REALTIME_REDIS SKIPPED not_parsed
1 PROCESS_ALARM SKIPPED not_parsed
1 DISPATCH_SERIALPORT SKIPPED not_parsed
2 PARSE_PAYLOAD SUCCESS
2 VALIDATE_REPORT SUCCESS
2 NORMALIZE_IDENTITY SUCCESS
2 WRITE_INFLUX SUCCESS
2 WRITE_REALTIME_REDIS SUCCESS`)
}

func TestValidateAndNormalizeOff(t *testing.T) {
	p := newPlant(t)
	p.AddProfile("belt", `{"keys":{"v":{"max":10,"rename":"speed"}}}`)
	gateway, belt := p.AddGateway("gateway"), p.AddDevice("B-1", "belt")
	p.Switch(runtime.ValidateReport, "disable")
	p.Switch(runtime.NormalizeIdentity, "disable")
	gateway.Publish(beltTopic, `{"deviceCode":"B-1","data":{"v":11}}`, `{"deviceCode":"b-1","data":{"v":2}}`, `{"deviceCode":"B-9","data":{"v":3}}`)
	p.LastTrace("B-1").Is("SUCCESS", "").Has(runtime.ValidateReport, "SKIPPED", "node_disabled").Has(runtime.NormalizeIdentity, "SKIPPED", "node_disabled")
	p.LastTrace("b-1").Has(runtime.NormalizeIdentity, "FAILED", "device_not_configured")
	p.LastTrace("B-9").Has(runtime.NormalizeIdentity, "FAILED", "device_not_configured")
	belt.HasHistory("v", "11")
}

func TestStoringNodesOweWhatTheyMiss(t *testing.T) {
	p := newPlant(t)
	p.AddProfile("kilns", "", apptest.Overheat)
	kiln, ts := p.AddDevice("kiln", "kilns"), recently()
	p.Switch(runtime.WriteSeries, "disable")
	first := kiln.Report(at(ts, `"temperature":70`)).Has(runtime.WriteSeries, "SKIPPED", "node_disabled")
	kiln.AwaitLatest("temperature", "70")
	p.Switch(runtime.WriteLatest, "disable")
	rubbish := kiln.Report("rubbish")
	reports, history := apptest.Numbered(ts, 0, 9000)
	kiln.Report(append(reports, at(ts, `"temperature":90`))...).Has(runtime.WriteLatest, "SKIPPED", "node_disabled")
	kiln.HasAlarms("ACTIVE_UNACK")
	expect(t, "the debts", [2]int64{p.Node(runtime.WriteSeries).Owed, p.Node(runtime.WriteLatest).Owed}, [2]int64{9003, 9002})

	// Neither the archive's trimming nor a restart may take what is owed.
	p.Expect("POST /workflow/archive/run", "", 200, `"reports":9003`)
	p.restart(kiln)
	p.Switch(runtime.WriteLatest, "enable")
	p.Switch(runtime.WriteSeries, "enable")
	kiln.Report(at(ts, `"temperature":91`))
	p.AwaitStored()
	kiln.HasHistory("seq", history)
	kiln.HasHistory("temperature", "91")
	kiln.AwaitLatest("temperature", "91")
	kiln.AwaitLatest("seq", "8999")
	expect(t, "the attempts", p.Trace(first.TraceID).Has(runtime.WriteSeries, "SUCCESS").Attempt, 2)
	expect(t, "the attempts at a rejected report", p.Trace(rubbish.TraceID).Attempt, 1)
}

func TestNodeThatIsNotWantedOwesNothing(t *testing.T) {
	p := newPlant(t)
	pump := p.AddDevice("pump", "default")
	p.Switch(runtime.WriteSeries, "disable", `{"catchUp":false}`)
	pump.Report(`{"rpm":1}`)
	expect(t, "the debt", p.Node(runtime.WriteSeries).Owed, 0)
	p.Switch(runtime.WriteSeries, "enable")
	pump.Report(`{"rpm":2}`).Has(runtime.WriteSeries, "SUCCESS")
	pump.HasHistory("rpm", "2")
}

func TestDispatchOffSkipsNewCommandsAndHoldsWaitingOnes(t *testing.T) {
	p := newPlant(t)
	p.AddProfile("belts", "", apptest.Overheat)
	p.Expect("POST /api/action", `{"name":"stop","alarmType":"Overheat","on":"RAISED","rpc":{"method":"stop","params":"${value.temperature}"}}`, 200)
	belt := p.AddDevice("belt", "belts")
	belt.Report(`{"temperature":81}`, `{"temperature":20}`)
	p.Switch(runtime.Dispatch, "disable")
	calls := belt.Listen()
	belt.Report(`{"temperature":82}`).Has(runtime.Dispatch, "SKIPPED", "node_disabled")
	belt.HasAlarms("CLEARED_UNACK", "ACTIVE_UNACK")
	select {
	case call := <-calls:
		t.Fatalf("%s was sent while the node was off", call.Payload())
	case <-time.After(500 * time.Millisecond):
	}
	p.Switch(runtime.Dispatch, "enable")
	expect(t, "the call", string((<-calls).Payload()), `{"method":"stop","params":"81"}`)
	p.expectColumn("SELECT count(*) FROM command", "1")
}

func TestPerDeviceLimit(t *testing.T) {
	p := newPlant(t)
	p.AddProfile("slow", `{"limitMs":1500}`, apptest.Overheat)
	p.AddProfile("limited", `{"limitMs":60000,"limitAlarms":true}`, apptest.Overheat)
	slow, limited := p.AddDevice("slow", "slow"), p.AddDevice("limited", "limited")
	reports := []string{`[{"temperature":20},{"temperature":21}]`, `{"temperature":99}`, `{"temperature":22,"extra":1}`, `{"temperature":23}`}

	slow.Report(reports...).Is("SUCCESS", "").Has(runtime.WriteLatest, "SKIPPED", "rate_limited").Has(runtime.ProcessAlarm, "SUCCESS")
	slow.HasHistory("temperature", "20 21 99 22 23")
	slow.HasAlarms("CLEARED_UNACK")
	slow.AwaitLatest("temperature", "23")
	slow.AwaitLatest("extra", "1")

	limited.Report(reports...).Has(runtime.ProcessAlarm, "SKIPPED", "rate_limited")
	limited.HasAlarms()
	expect(t, "the latest value within the interval", string(limited.Latest("temperature").Value), "21")
	// What is held back when the process ends is taken from the journal again, and traced no second time.
	p.restart()
	limited.AwaitLatest("temperature", "23")
	p.expectColumn("SELECT DISTINCT attempt FROM wf_node_log", "1")
}

func TestLatestStoreOutage(t *testing.T) {
	p := newPlant(t)
	p.AddProfile("kilns", `{"limitMs":0}`, apptest.Overheat)
	kiln := p.AddDevice("kiln", "kilns")
	p.latestFault.Store(new(func() error { return errors.New("connection refused") }))
	kiln.Report(`{"temperature":99}`).Is("DEFERRED", "deferred_at_write_realtime_redis").Has(runtime.WriteLatest, "DEFERRED", "connection refused")
	kiln.HasAlarms("ACTIVE_UNACK")
	expect(t, "the deferred reports", len(p.Traces("status=DEFERRED")), 1)
	p.latestFault.Store(nil)
	kiln.AwaitLatest("temperature", "99")
	p.AwaitStored()
	p.LastTrace("kiln").Is("SUCCESS", "")
}

func TestLanesWaitForTheDatabase(t *testing.T) {
	p := newPlant(t)
	p.AddProfile("kilns", "", apptest.Overheat)
	kiln, ts := p.AddDevice("kiln", "kilns"), recently()
	kiln.Report(at(ts, `"temperature":20`))
	p.sqlFault.Store(new(func() error { return errors.New("database is locked") }))
	kiln.Publish(payload.TopicTelemetry, at(ts+1, `"temperature":99`), at(ts+2, `"temperature":20`))
	apptest.Eventually(t, "the state shows the error", func() bool { return p.State().Error != nil })
	kiln.HasAlarms()
	p.sqlFault.Store(nil)
	p.AwaitStored()
	kiln.HasAlarms("CLEARED_UNACK")
	p.expectColumn("SELECT count(*) FROM wf_instance_log", "3")
}

func TestOwedReportIsStoredAsItsFirstRunMadeIt(t *testing.T) {
	p := newPlant(t)
	profile := p.AddProfile("belts", `{"topics":["site/belts"],"keys":{"v":{"max":10,"rename":"speed"}}}`)
	belt := p.AddDevice("belt", "belts")
	p.Switch(runtime.WriteSeries, "disable")
	belt.Publish("site/belts", `{"deviceCode":"belt","data":{"v":1}}`)
	p.AwaitTraced()
	p.Switch(runtime.ValidateReport, "disable")
	unchecked := belt.Report(`{"v":50}`)
	p.Switch(runtime.ValidateReport, "enable")
	p.Switch(runtime.NormalizeIdentity, "disable")
	belt.Report(`{"v":2}`)
	p.SetPipeline(profile, `{"keys":{"v":{"min":3}}}`)
	p.Expect("POST /api/deviceProfile", `{"id":{"id":"`+profile+`"},"name":"conveyors"}`, 200)
	belt.Report(`{"v":60}`)
	p.restart()

	p.Switch(runtime.WriteSeries, "enable")
	p.AwaitStored()
	belt.HasHistory("speed", "1 50")
	belt.HasHistory("v", "2 60")
	p.Trace(unchecked.TraceID).Is("SUCCESS", "").Has(runtime.ValidateReport, "SKIPPED")
}

func TestHangingStoreHoldsUpNothingElse(t *testing.T) {
	p := newPlant(t)
	p.AddProfile("kilns", "", apptest.Overheat)
	kiln := p.AddDevice("kiln", "kilns")
	p.seriesHangs.Store(true)
	kiln.Report(`{"temperature":99}`).Has(runtime.WriteSeries, "DEFERRED", "deadline")
	// Catch-up now hangs, for longer than these may take.
	for range 20 {
		kiln.Report(`{"temperature":20}`, `{"temperature":99}`).Has(runtime.WriteSeries, "DEFERRED")
	}
	expect(t, "the alarms", len(kiln.Alarms()), 21)
	p.stop()
	p.seriesHangs.Store(false)
	p.start()
	p.AwaitStored()
	expect(t, "the points", len(kiln.History("temperature")), 41)
}
