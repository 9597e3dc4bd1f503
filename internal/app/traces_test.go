package app_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/app/apptest"
	"github.com/millrace/millrace/internal/payload"
	"github.com/millrace/millrace/orchestrator"
	"github.com/millrace/millrace/runtime"
	"github.com/millrace/millrace/stages"
	"github.com/millrace/millrace/tracelog"
)

func TestAddedStageMakesVersionTwo(t *testing.T) {
	p := newPlant(t)
	pump := p.AddDevice("pump", "default")
	p.Switch(runtime.ProcessAlarm, "disable")
	old := pump.Report(`{"rpm":1}`)
	p.restart()
	expect(t, "the version after a plain restart", p.State().Version, 1)

	withStage("ADD_SHIFT", orchestrator.Gate, func(batch *stages.Batch) { batch.Reports[0].Note("night shift") })(p)
	p.restart(pump)
	added := pump.Report(`{"rpm":2}`).Has("ADD_SHIFT", "SUCCESS", "night shift").Has(runtime.ProcessAlarm, "SKIPPED", "node_disabled")
	expect(t, "the versions", [3]int{p.State().Version, added.VersionNo, p.Trace(old.TraceID).VersionNo}, [3]int{2, 2, 1})
	expect(t, "the old trace", p.Trace(old.TraceID).Rows(), old.Rows())
	expect(t, "traces of both versions found by node", len(p.Traces("node=PROCESS_ALARM&status=SKIPPED")), 2)
	var sizes [][2]int
	for _, text := range p.column("SELECT graph_json FROM wf_version ORDER BY version_no") {
		var graph struct{ Nodes, Edges []any }
		expect(t, "the error of reading a graph", json.Unmarshal([]byte(text), &graph), nil)
		sizes = append(sizes, [2]int{len(graph.Nodes), len(graph.Edges)})
	}
	expect(t, "the nodes and edges of each version", fmt.Sprint(sizes), "[[9 8] [10 9]]")

	p.Switch("ADD_SHIFT", "disable")
	pump.Report(`{"rpm":3}`).Is("SUCCESS", "").Has("ADD_SHIFT", "SKIPPED", "node_disabled")
	p.Expect("POST /workflow/trace/"+old.TraceID+"/replay", "", 409, "ADD_SHIFT")

	// A release without the stage starts, although its switch is still stored.
	p.Extend = nil
	p.restart()
	expect(t, "the version without the stage", p.State().Version, 3)
	p.Trace(added.TraceID).Has("ADD_SHIFT", "SUCCESS")
}

func TestSearch(t *testing.T) {
	p := newPlant(t)
	pump, fan, ts := p.AddDevice("pump", "default"), p.AddDevice("fan", "default"), recently()
	span := pump.Report("[" + at(ts, `"rpm":1`) + "," + at(ts+10, `"rpm":2`) + "]")
	between, bad := pump.Report(at(ts+5, `"rpm":3`)), pump.Report("rubbish")
	untimed := fan.Report(`{"rpm":4}`)
	p.Expect("POST /workflow/runtime/stop/device_report", "", 200)
	pending := fan.Post(`{"rpm":5}`, 200).Header.Get("X-Trace-Id")

	for query, want := range map[string][]string{
		"":                   {pending, untimed.TraceID, bad.TraceID, between.TraceID, span.TraceID},
		"device=fan":         {pending, untimed.TraceID},
		"device=" + fan.ID:   {pending, untimed.TraceID},
		"device=fan'+OR+1--": nil,
		"status=failed":      {bad.TraceID},
		"node=PARSE_PAYLOAD": {bad.TraceID},
		"node=WRITE_INFLUX&status=SUCCESS&device=pump":         {between.TraceID, span.TraceID},
		fmt.Sprint("device=pump&readingTs=", ts+10):            {span.TraceID},
		fmt.Sprint("device=pump&readingTs=", ts+5):             {between.TraceID},
		fmt.Sprint("device=fan&readingTs=", untimed.StartedMs): {untimed.TraceID},
		"to=" + time.UnixMilli(ts).Format(time.RFC3339):        nil,
		fmt.Sprint("device=fan&from=", untimed.StartedMs):      {pending, untimed.TraceID},
		"from=99999999999999999":                               nil,
	} {
		var got []string
		for next := ""; ; {
			page := apptest.Call[tracelog.Page](p.Server, "GET /workflow/traces?limit=2&"+query+"&cursor="+next, "")
			for _, trace := range page.Data {
				got = append(got, trace.TraceID)
			}
			if page.Next == nil {
				break
			}
			next = *page.Next
		}
		expect(t, "the result of "+query, strings.Join(got, " "), strings.Join(want, " "))
	}
	for query, names := range map[string]string{"status=LOST": "LOST", "node=X": "PARSE_PAYLOAD", "from=noon": "from", "readingTs=5": "device", "cursor=x": "cursor"} {
		p.Expect("GET /workflow/traces?"+query, "", 400, names)
	}
	p.Expect("GET /workflow/trace/"+strings.Repeat("0a", 16), "", 404)
	p.Expect("GET /workflow/trace/42", "", 400, "32 hex digits")
}

func TestTenantSeesOnlyItsOwnReports(t *testing.T) {
	p := newPlant(t)
	brewery := p.addTenant("Brewery", false)
	quarryPump, breweryPump := p.AddDevice("pump", "default"), brewery.AddDevice("pump", "default")
	secret := quarryPump.Report(`{"secret":1}`).TraceID
	own := breweryPump.Post(`{"rpm":1}`, 200).Header.Get("X-Trace-Id")
	p.AwaitTraced()
	p.Expect("POST /workflow/archive/run", "", 200)
	p.Expect("POST /workflow/runtime/stop/device_report", "", 200)
	pending := quarryPump.Post(`{"secret":2}`, 200).Header.Get("X-Trace-Id")

	for _, line := range []string{"GET /workflow/trace/" + secret, "GET /workflow/trace/" + pending, "POST /workflow/trace/" + secret + "/replay"} {
		brewery.Expect(line, "", 404)
	}
	expect(t, "what the tenant finds", len(brewery.Traces("device=pump")), 1)
	expect(t, "what it finds by another's device id", len(brewery.Traces("device="+quarryPump.ID)), 0)
	expect(t, "its lines in the archive", strings.Count(brewery.Expect("GET /workflow/archive", "", 200, own).Body, "\n"), 1)
	expect(t, "what the operator finds", len(p.Traces("device=pump")), 3)
	p.Expect("POST /workflow/runtime/start/device_report", "", 200)
	brewery.Expect("POST /workflow/replay?from=0", "", 200, `"reports":1`)
}

func TestArchiveRunsOnScheduleAndTrimsTheJournal(t *testing.T) {
	p := newPlant(t, func(p *plant) { p.ArchiveEvery = 50 * time.Millisecond })
	journalled := func() (reports int64) {
		for lane := range p.stores.Journal.Lanes() {
			first, head := p.stores.Journal.Bounds(lane)
			reports += head - first
		}
		return reports
	}
	p.Switch(runtime.Archive, "disable")
	pump := p.AddDevice("pump", "default")
	good, bad := pump.Report(`{"rpm":1}`), pump.Report("rubbish")
	p.Expect("POST /workflow/archive/run", "", 409, "switched off")
	expect(t, "what the archive owes, and the journal holds", [2]int64{p.Node(runtime.Archive).Owed, journalled()}, [2]int64{2, 2})

	p.Switch(runtime.Archive, "enable")
	apptest.Eventually(t, "the journal is empty", func() bool { return journalled() == 0 })
	p.restart(pump)
	expect(t, "a payload from the archive", *p.Trace(bad.TraceID).Has(runtime.Archive, "SUCCESS").Text, "rubbish")
	p.Expect("POST /workflow/trace/"+good.TraceID+"/replay", "", 200, `"readings":1`)
	pump.Report(`{"rpm":2}`)
	pump.HasHistory("rpm", "1 2")
}

func TestFailuresOutliveSuccesses(t *testing.T) {
	p := newPlant(t)
	pump := p.AddDevice("pump", "default")
	bad, good := pump.Report("rubbish"), pump.Report(`{"rpm":1}`)
	reports, _ := apptest.Numbered(recently(), 0, 1000)
	pump.Report(reports...)
	newest := pump.Report(`{"rpm":2}`)
	p.Expect("POST /workflow/archive/run", "", 200)

	p.KeepTraces.Bytes = 40 << 10
	p.restart()
	apptest.Eventually(t, "the oldest success has gone", func() bool { return p.Trace(good.TraceID).Status == "ARCHIVED" })
	expect(t, "what the archive has", *p.Trace(good.TraceID).Is("ARCHIVED", "trace_expired").Text, `{"rpm":1}`)
	p.Trace(bad.TraceID).Is("FAILED", "stopped_at_parse")
	p.Trace(newest.TraceID).Is("SUCCESS", "")

	p.KeepTraces.Age = time.Millisecond
	p.restart()
	apptest.Eventually(t, "all have gone", func() bool {
		return p.column("SELECT (SELECT count(*) FROM wf_trace) + (SELECT count(*) FROM wf_run)")[0] == "0"
	})
	p.Expect("POST /workflow/replay?device=pump", "", 200, `"reports":1003`, `"failed":1`)
}

func TestReplayAfterMendingTheCause(t *testing.T) {
	p := newPlant(t)
	profile := p.AddProfile("belt", `{"noRegistration":true}`, apptest.Overheat)
	gateway := p.AddGateway("gateway")
	gateway.Publish(beltTopic, `{"deviceCode":"B-5","data":{"temperature":20}}`, `{"deviceCode":"B-5","data":{"temperature":99}}`)
	failed := p.LastTrace("B-5").Is("FAILED", "stopped_at_normalize").Has(runtime.NormalizeIdentity, "FAILED", "device_not_configured")
	gateway.Publish("site/belts", `{"deviceCode":"B-6","data":{"speed":1}}`)
	p.LastTrace("gateway").Has(runtime.ParsePayload, "FAILED", "unknown_topic")
	p.Expect("POST /workflow/archive/run", "", 200)
	p.SetPipeline(profile, `{"topics":["site/belts"]}`)

	p.Expect("POST /workflow/replay", "", 400, "from=0")
	p.Expect("POST /workflow/replay?status=FAILED", `{"dryrun ":true}`, 400, "dryrun")
	p.Expect("POST /workflow/replay", `{"status":"FAILED","dryRun":true,"alarms":true}`, 200, `"reports":3`, `"failed":0`, `"readings":3`, `"alarms":1`)
	p.Expect("GET /api/tenant/devices?deviceName=B-5", "", 404)
	expect(t, "the attempts after a dry run", p.Trace(failed.TraceID).Attempt, 1)

	p.Expect("POST /workflow/replay?status=FAILED", "", 200, `"reports":3`, `"alarms":0`)
	belt := p.Named("B-5")
	expect(t, "the time of a replayed point", belt.HasHistory("temperature", "20 99")[1].Ts, failed.StartedMs)
	belt.AwaitLatest("temperature", "99")
	belt.HasAlarms()
	p.Named("B-6").HasHistory("speed", "1")
	expect(t, "the attempts", p.Trace(failed.TraceID).Is("SUCCESS", "").Attempt, 2)
	expect(t, "the reports that still fail", len(p.Traces("status=FAILED")), 0)
}

func TestReplayOfWhatTheAlarmsMissed(t *testing.T) {
	p := newPlant(t)
	p.AddProfile("belts", "", apptest.Overheat)
	p.Expect("POST /api/action", `{"name":"stop","alarmType":"Overheat","on":"RAISED","lifetimeMs":5000,"rpc":{"method":"stop"}}`, 200)
	belt, ts := p.AddDevice("belt", "belts"), recently()
	p.Switch(runtime.ProcessAlarm, "disable")
	belt.Report(at(ts, `"temperature":90`), at(ts+1, `"temperature":91`))
	cool := belt.Report(at(ts+2, `"temperature":20`)).Is("SUCCESS", "").Has(runtime.ProcessAlarm, "SKIPPED", "node_disabled")
	p.Expect("POST /workflow/replay?device=belt&alarms=true", "", 409, "PROCESS_ALARM")
	p.Switch(runtime.ProcessAlarm, "enable")
	belt.HasAlarms()

	p.Expect("POST /workflow/replay?node=PROCESS_ALARM&status=SKIPPED", `{"alarms":true}`, 200, `"alarms":2`, `"commands":0`)
	p.Expect("POST /workflow/replay?device=belt", `{"commands":true}`, 200, `"alarms":0`)
	belt.HasAlarms("CLEARED_UNACK")

	p.Switch(runtime.ProcessAlarm, "disable")
	hot := belt.Report(at(ts+3, `"temperature":92`))
	p.Switch(runtime.ProcessAlarm, "enable")
	calls := belt.Listen()
	p.Expect("POST /workflow/trace/"+hot.TraceID+"/replay", `{"commands":true}`, 200, `"commands":1`)
	expect(t, "the call", strings.Contains(string((<-calls).Payload()), "stop"), true)
	// An old cool reading does not end the alarm of a newer hot one.
	p.Expect("POST /workflow/trace/"+cool.TraceID+"/replay", `{"commands":true}`, 200, `"alarms":0`)
	belt.Publish(payload.TopicTelemetry, at(ts+4, `"temperature":93`))
	p.AwaitTraced()
	belt.HasAlarms("CLEARED_UNACK", "ACTIVE_UNACK")
}

func TestReplayLeavesNoAlarmWhoseCauseHasGone(t *testing.T) {
	p := newPlant(t)
	p.AddProfile("belts", "", apptest.Overheat)
	belt := p.AddDevice("belt", "belts")
	p.Switch(runtime.ProcessAlarm, "disable")
	hot := belt.Report(`{"temperature":95}`)
	p.Switch(runtime.ProcessAlarm, "enable")
	belt.Report(`{"temperature":20}`)
	belt.AwaitLatest("temperature", "20")
	p.Expect("POST /workflow/trace/"+hot.TraceID+"/replay?alarms=true&dryrun=true", "", 400, "dryrun")
	p.Expect("POST /workflow/trace/"+hot.TraceID+"/replay?alarms=true", "", 200, `"reports":1`, `"alarms":2`)
	belt.HasAlarms("CLEARED_UNACK")
}
