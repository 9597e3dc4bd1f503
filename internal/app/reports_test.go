package app_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/app/apptest"
	"github.com/millrace/millrace/runtime"
)

const (
	beltTopic  = "client/device/belt"
	fibreTopic = "client/device/opticalFiber"
)

func TestReportPassesAllNineStages(t *testing.T) {
	p := newPlant(t)
	kiln := p.AddDevice("kiln", "default")
	trace := kiln.Report(`{"temperature":41.5}`).Is("SUCCESS", "")
	kiln.HasHistory("temperature", "41.5")
	expect(t, "the latest value", string(kiln.Latest("temperature").Value), "41.5")
	expect(t, "the payload", *trace.Text, `{"temperature":41.5}`)

	query := "SELECT node_code || ' ' || status || message FROM wf_node_log WHERE trace_id = '" + trace.TraceID + "' AND cost_ms >= 0 ORDER BY id"
	rows := []string{
		"MQTT_INGRESS SUCCESS", "PARSE_PAYLOAD SUCCESS", "VALIDATE_REPORT SUCCESS", "NORMALIZE_IDENTITY SUCCESS", "WRITE_INFLUX SUCCESS",
		"WRITE_REALTIME_REDIS SUCCESS", "PROCESS_ALARM SUCCESS", "DISPATCH_SERIALPORT SUCCESS",
	}
	p.expectColumn(query, rows...)
	p.Expect("POST /workflow/archive/run", "", 200, `"reports":1`)
	p.expectColumn(query, append(rows, "ARCHIVE_MONGO SUCCESS")...)
	p.expectColumn("SELECT workflow_code || version_no || device_code || topic || status FROM wf_instance_log WHERE cost_ms > 0 AND started_at IS NOT NULL",
		"device_report1kilnv1/devices/me/telemetrySUCCESS")
}

func TestHTTPIngest(t *testing.T) {
	p := newPlant(t)
	pump := p.AddDevice("pump", "default")
	good := pump.Post(`{"rpm":900}`, 200).Header.Get("X-Trace-Id")
	refused := pump.Post(`{"rpm":9`, 400, "byte", "trace id")
	pump.Post(`{}`, 200)
	p.Expect("POST /api/v1/no-such-token/telemetry", `{"rpm":1}`, 401)
	p.AwaitTraced()

	pump.HasHistory("rpm", "900")
	expect(t, "the topic", p.Trace(good).Is("SUCCESS", "").Topic, "api/v1/telemetry")
	bad := p.Trace(refused.Header.Get("X-Trace-Id")).Is("FAILED", "stopped_at_parse")
	expect(t, "the kept bytes", *bad.Text, `{"rpm":9`)
	expect(t, "the id is in the message", strings.Contains(refused.Body, bad.TraceID), true)
}

func TestSyntaxAndNumbers(t *testing.T) {
	p := newPlant(t)
	meter := p.AddDevice("meter", "default")
	meter.Report("{a:25}", "\uFEFF{\"a\":9223372036854775807}\r\n", "{'a':2e3}\x00", `{"a":1.0}`).Is("SUCCESS", "")
	meter.Report(`{"a":NaN,"b":-Infinity,"c":1}`).Is("SUCCESS", "").Has(runtime.ParsePayload, "SUCCESS", `"a"`, `"b"`)
	meter.HasHistory("a", "25 9223372036854775807 2000.0 1.0")
	meter.HasHistory("b", "")
	meter.HasHistory("c", "1")
}

func TestQuotedNumbersCountAsNumbers(t *testing.T) {
	p := newPlant(t)
	p.AddProfile("ovens", "", apptest.Overheat)
	oven, ts := p.AddDevice("oven", "ovens"), recently()
	oven.Report(at(ts, `"temperature":"60.5"`), at(ts+1, `"temperature":"090.50"`))
	oven.HasHistory("temperature", `60.5 "090.50"`)
	oven.HasAlarms("ACTIVE_UNACK")
	expect(t, "the mean", string(oven.Query("temperature", fmt.Sprintf("&startTs=%d&endTs=%d&interval=1000&agg=AVG", ts, ts+1000))[0].Value), "75.5")
}

func TestTimes(t *testing.T) {
	p := newPlant(t)
	clock, second := p.AddDevice("clock", "default"), recently()/1000*1000
	for key, ts := range map[string]any{
		"ms": second, "us": second * 1e3, "ns": second * 1e6, "text": `"` + time.UnixMilli(second).Format(time.RFC3339) + `"`,
	} {
		clock.Report(fmt.Sprintf(`{"ts":%v,"values":{%q:1}}`, ts, key))
		expect(t, "the time of "+key, clock.HasHistory(key, "1")[0].Ts, second)
	}

	clock.Report(fmt.Sprintf(`{"ts":%d,"flat":1}`, second), fmt.Sprintf(`{"ts":%d,"values":{"in":1},"beside":2}`, second), `{"ts":7,"flat":2}`)
	expect(t, "the time of a flat report", clock.HasHistory("flat", "1 2")[0].Ts, second)
	expect(t, "the time of a member beside values", clock.HasHistory("beside", "2")[0].Ts, second)
	clock.HasHistory("ts", "7")

	broken := clock.Report(at(1000, `"reset":1`)).Is("SUCCESS", "").Has(runtime.ParsePayload, "SUCCESS", "arrival time")
	expect(t, "the time under a broken clock", clock.HasHistory("reset", "1")[0].Ts, broken.StartedMs)
	clock.Report(`{"ts":"soon","values":{"never":1}}`).Is("FAILED", "stopped_at_validate").Has(runtime.ValidateReport, "FAILED", "soon")
	clock.HasHistory("never", "")

	p.AddProfile("strict", `{"rejectBrokenClock":true}`)
	p.AddDevice("strict clock", "strict").Report(at(1000, `"reset":1`)).Has(runtime.ValidateReport, "FAILED", "broken_clock")
}

func TestUntimedReadingsNeverOverwrite(t *testing.T) {
	p := newPlant(t)
	counter := p.AddDevice("counter", "default")
	var reports, want []string
	for n := 0; n < 600; n += 3 {
		reports = append(reports, fmt.Sprintf(`[{"n":%d},{"n":%d},{"n":%d}]`, n, n+1, n+2))
		want = append(want, fmt.Sprint(n, n+1, n+2))
	}
	counter.Report(reports...)
	counter.HasHistory("n", strings.Join(want, " "))
	counter.AwaitLatest("n", "599")
}

func TestPlantPayloads(t *testing.T) {
	p := newPlant(t)
	gateway, ts := p.AddGateway("gateway"), recently()
	gateway.Publish(fibreTopic+"/north", fmt.Sprintf(`{"deviceCode":"FO-7","ts":%d,"mode":"run","data":[{"point":"3","t":20.5},{"point":4,"t":21.5}]}`, ts))
	p.LastTrace("FO-7").Is("SUCCESS", "").Has(runtime.NormalizeIdentity, "SUCCESS", "registered")
	p.Expect("GET /api/tenant/devices?deviceName=FO-7", "", 200, `"type":"opticalFiber"`)
	fibre := p.Named("FO-7")
	expect(t, "the time", fibre.HasHistory("t.3", "20.5")[0].Ts, ts)
	fibre.HasHistory("t.4", "21.5")
	fibre.HasHistory("mode", `"run"`)

	gateway.Publish(beltTopic, `[{"deviceCode":"B-1","data":{"speed":2}},{"deviceCode":"B-2","data":[]},{"deviceCode":"B-3","data":[{"v":1},{"v":2}]}]`)
	p.LastTrace("B-2").Is("FAILED", "stopped_at_parse")
	p.Named("B-1").HasHistory("speed", "2")
	p.Named("B-3").HasHistory("v.1", "2")

	for _, nameless := range []string{`{"data":{"v":1}}`, `{"deviceCode":"  ","data":{"v":1}}`} {
		gateway.Publish(beltTopic, nameless)
		p.LastTrace("gateway").Is("FAILED", "stopped_at_validate").Has(runtime.ValidateReport, "FAILED", "deviceCode")
	}
	gateway.Publish(beltTopic, `{"deviceCode":"<script>","data":{"v":1}}`)
	p.LastTrace("<script>").Has(runtime.NormalizeIdentity, "FAILED", "bad_device_code")

	gateway.Publish("v1/gateway/telemetry", `{"M-1":[{"kwh":5}],"M-2":[7]}`)
	p.LastTrace("M-2").Is("FAILED", "stopped_at_parse")
	p.Named("M-1").HasHistory("kwh", "5")
}

func TestDeviceReportsOnlyAsItself(t *testing.T) {
	p := newPlant(t)
	own, other := p.AddDevice("B-1", "belt", `{"aliases":["first"]}`), p.AddDevice("B-2", "belt")
	own.Publish(beltTopic, `{"deviceCode":"B-1","data":{"v":1}}`, `{"deviceCode":" b-1","data":{"v":2}}`, `{"deviceCode":"first","data":{"v":3}}`)
	for _, validation := range []string{"enable", "disable"} {
		p.Switch(runtime.ValidateReport, validation)
		for _, code := range []string{"B-2", "unheard-of"} {
			own.Publish(beltTopic, `{"deviceCode":"`+code+`","data":{"v":9}}`)
			p.LastTrace(code).Is("FAILED", "stopped_at_validate").Has(runtime.ValidateReport, "FAILED", "not_permitted")
		}
	}
	own.HasHistory("v", "1 2 3")
	other.HasHistory("v", "")
	p.Expect("GET /api/tenant/devices?deviceName=unheard-of", "", 404)

	// Another tenant's gateway makes a device of its own.
	p.addTenant("Brewery", false).AddGateway("gateway").Publish(beltTopic, `{"deviceCode":"B-2","data":{"v":9}}`)
	p.AwaitTraced()
	other.HasHistory("v", "")
}

func TestProfileRenamesScalesAndAddsTopics(t *testing.T) {
	p := newPlant(t)
	p.AddProfile("kilns", `{"topics":["site/+/kiln"],"pointMember":"zone","keys":{"t.*":{"max":2000,"rename":"temperature","scale":0.1}}}`)
	p.AddGateway("gateway").Publish("site/4/kiln", `{"deviceCode":"K-4","data":[{"zone":"a","t":3},{"zone":"b","t":2001}]}`)
	p.LastTrace("K-4").Is("SUCCESS", "").Has(runtime.ValidateReport, "SUCCESS", `"t.b"`, "maximum 2000")
	p.Expect("GET /api/tenant/devices?deviceName=K-4", "", 200, `"type":"kilns"`)
	p.Named("K-4").HasHistory("temperature.a", "0.3")
	p.Named("K-4").HasHistory("temperature.b", "")
}

func TestRenameCannotMisfileTheBacklog(t *testing.T) {
	p := newPlant(t)
	gateway, old := p.AddGateway("gateway"), p.AddDevice("B-1", "belt")
	p.Expect("POST /workflow/runtime/stop/device_report", "", 200)
	gateway.Publish(beltTopic, `{"deviceCode":"B-1","data":{"v":1}}`)
	old.Publish(beltTopic, `{"deviceCode":"B-1","data":{"v":2}}`)
	p.Expect("POST /api/device", `{"id":{"id":"`+old.ID+`"},"name":"B-1 (retired)","type":"belt"}`, 200)
	successor := p.AddDevice("B-1", "belt")
	p.Expect("POST /workflow/runtime/start/device_report", "", 200)
	p.AwaitTraced()
	old.HasHistory("v", "1 2")
	successor.HasHistory("v", "")
}

func TestLimits(t *testing.T) {
	p := newPlant(t, func(p *plant) { p.Limits.KeysPerDevice = 4 })
	probe := p.AddDevice("probe", "default")
	nested := func(levels int) string {
		return `{"deep":` + strings.Repeat("[", levels-1) + strings.Repeat("]", levels-1) + "}"
	}
	probe.Report(nested(32)).Is("SUCCESS", "")
	probe.Report(nested(33)).Is("FAILED", "stopped_at_parse").Has(runtime.ParsePayload, "FAILED", "32")

	longest := strings.Repeat("k", 255)
	probe.Report(`{"`+longest+`":1,"`+longest+`k":2}`).Has(runtime.ParsePayload, "SUCCESS", "255")
	probe.HasHistory(longest, "1")
	probe.Report(`{"`+longest+`k":2}`).Is("FAILED", "stopped_at_parse")

	probe.Report(`{"a":1,"b":1,"c":1}`).Has(runtime.NormalizeIdentity, "SUCCESS", `"c"`, "limit of 4 keys")
	probe.AwaitLatest("b", "1")
	p.restart(probe)
	p.Switch(runtime.NormalizeIdentity, "disable")
	probe.Report(`{"d":1}`).Has(runtime.NormalizeIdentity, "FAILED", "too_many_keys")
	probe.Report(`{"b":2}`).Is("SUCCESS", "")
	probe.HasHistory("c", "")
}

func TestAnyBytesAreKeptAndTraced(t *testing.T) {
	p := newPlant(t)
	odd := p.AddDevice("odd", "default")
	odd.Publish("it's/\"unknown\"", "\xff\x00\x1b")
	trace := p.LastTrace("odd").Has(runtime.ParsePayload, "FAILED", "unknown_topic")
	expect(t, "the exact bytes", trace.Base64, "/wAb")
	expect(t, "the topic", trace.Topic, `it's/"unknown"`)
	p.Expect("POST /workflow/archive/run", "", 200)
	p.Expect("GET /workflow/archive?device=odd", "", 200, `"payloadBase64":"/wAb"`, trace.TraceID)
}
