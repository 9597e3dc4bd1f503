package app_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	paho "github.com/eclipse/paho.mqtt.golang"

	"github.com/millrace/millrace/internal/app/apptest"
	"github.com/millrace/millrace/internal/fieldbus"
	"github.com/millrace/millrace/internal/fieldbus/fieldbustest"
	"github.com/millrace/millrace/internal/payload"
	"github.com/millrace/millrace/internal/series"
	"github.com/millrace/millrace/runtime"
)

func TestBurstIntoASlowStore(t *testing.T) {
	p := newPlant(t)
	p.seriesFault.Store(new(func([]series.Row) error { time.Sleep(300 * time.Millisecond); return nil }))
	apptest.BurstIsStoredOnce(p.Server)
}

func TestStoreOutageAcrossARestart(t *testing.T) {
	p := newPlant(t)
	apptest.OutageIsCaughtUp(p.Server, apptest.Outage{
		Begin:   func() { p.seriesFault.Store(new(func([]series.Row) error { return errors.New("connection refused") })) },
		Restart: func() { p.restart() },
		End:     func() { p.seriesFault.Store(nil) },
	})
}

func TestLongRunOfRubbish(t *testing.T) {
	p := newPlant(t)
	mixer := p.AddDevice("mixer", "default")
	var messages []string
	for range 375 {
		messages = append(messages, "", "warming up", `{"torque":3`, "{}")
	}
	mixer.Report(append(messages, `{"torque":31}`)...).Is("SUCCESS", "")
	mixer.HasHistory("torque", "31")
	p.expectColumn("SELECT status || ' ' || count(*) FROM wf_instance_log GROUP BY status ORDER BY status", "FAILED 1125", "SUCCESS 376")
	p.expectColumn("SELECT count(*) FROM wf_node_log WHERE node_code = 'PARSE_PAYLOAD' AND message LIKE 'empty%'", "375")
	p.Expect("GET /metrics", "", 200, `millrace_node_reports_total{node="PARSE_PAYLOAD",status="FAILED"} 1125`)
}

func TestOneFailedProbeAmongHealthyOnes(t *testing.T) {
	p := newPlant(t)
	p.AddProfile("exchangers", `{"keys":{"return":{"type":"number"}}}`, apptest.Rule("Hot return", "return", 60, 50))
	exchanger := p.AddDevice("exchanger", "exchangers")
	exchanger.Report(`{"supply":11.0,"return":64.5}`)
	good := exchanger.AwaitLatest("return", "64.5")

	exchanger.Report(`{"supply":11.1,"return":"NaN"}`).Is("SUCCESS", "").Has(runtime.ValidateReport, "SUCCESS", `"return"`, "NaN", "number")
	exchanger.Report(`{"supply":11.2,"return":null}`).Is("SUCCESS", "").Has(runtime.ParsePayload, "SUCCESS", `"return"`, "null")
	exchanger.Report(`{"supply":11.3,"return":nan}`).Is("SUCCESS", "").Has(runtime.ParsePayload, "SUCCESS", `"return"`)
	exchanger.AwaitLatest("supply", "11.3")
	exchanger.HasHistory("supply", "11.0 11.1 11.2 11.3")
	exchanger.HasHistory("return", "64.5")
	expect(t, "the time of the last good value", exchanger.AwaitLatest("return", "64.5").Ts, good.Ts)
	exchanger.HasAlarms("ACTIVE_UNACK")
}

func TestReportOverTheSizeLimit(t *testing.T) {
	p := newPlant(t)
	logger, limit, ts := p.AddDevice("logger", "default"), p.Limits.ReportBytes, recently()
	const samples = 20_000
	batch := func(key string, size int) string {
		var elements []string
		for i := range samples {
			elements = append(elements, at(ts+int64(i), `%q:%d`, key, i))
		}
		text := "[" + strings.Join(elements, ",") + "]"
		return text + strings.Repeat(" ", size-len(text))
	}
	logger.Report(batch("under", limit)).Is("SUCCESS", "")
	expect(t, "the number of points", len(logger.History("under")), samples)

	size, stated := fmt.Sprint(limit+1), fmt.Sprint(limit)
	logger.Report(batch("over", limit+1)).Is("FAILED", "stopped_at_ingress").Has(runtime.Ingress, "FAILED", size, stated)
	logger.Post(batch("over", limit+1), 413, size, stated)
	p.LastTrace("logger").Has(runtime.Ingress, "FAILED", size)
	logger.Report(`{"small":1}`).Is("SUCCESS", "")
	logger.HasHistory("over", "")
}

func TestKeyChangesType(t *testing.T) { apptest.KeyMayChangeType(newPlant(t).Server) }

func TestDigitsInQuotes(t *testing.T) {
	p := newPlant(t)
	p.AddProfile("fillers", `{"keys":{"temperature":{"type":"number"},"order":{"type":"string"}}}`, apptest.Overheat)
	filler := p.AddDevice("filler", "fillers")
	filler.Report(`{"batch":"000420","firmware":"2.10","order":"77","temperature":"84.5"}`).Has(runtime.ValidateReport, "SUCCESS", `"temperature" converted to number`)
	filler.Report(`{"temperature":"84.50"}`)
	filler.HasHistory("batch", `"000420"`)
	filler.HasHistory("firmware", `"2.10"`)
	filler.HasHistory("order", `"77"`)
	filler.HasHistory("temperature", "84.5 84.5")
	filler.HasAlarms("ACTIVE_UNACK")
}

func TestSecondsWhereMillisecondsBelong(t *testing.T) {
	p := newPlant(t)
	p.AddProfile("declared", `{"timeUnit":"ms"}`)
	guessed, declared, second := p.AddDevice("guessed", "default"), p.AddDevice("declared", "declared"), recently()/1000
	guessed.Report(at(second, `"flow":3.4`)).Has(runtime.ParsePayload, "SUCCESS", "inferred")
	expect(t, "the time", guessed.HasHistory("flow", "3.4")[0].Ts, second*1000)
	declared.Report(at(second, `"flow":3.4`)).Is("FAILED", "stopped_at_validate")
	declared.HasHistory("flow", "")
}

func TestClockYearsAhead(t *testing.T) {
	p := newPlant(t)
	p.AddProfile("dryers", "", apptest.Overheat)
	dryer := p.AddDevice("dryer", "dryers")
	far := dryer.Report(at(time.Now().AddDate(9, 0, 0).UnixMilli(), `"temperature":40`)).Has(runtime.ParsePayload, "SUCCESS", "arrival time")
	dryer.Report(at(far.StartedMs+1, `"temperature":95`))
	expect(t, "the first point's time", dryer.HasHistory("temperature", "40 95")[0].Ts, far.StartedMs)
	dryer.AwaitLatest("temperature", "95")
	dryer.HasAlarms("ACTIVE_UNACK")

	// A clock that is only a little fast is believed, but cannot freeze the key.
	fast, ahead := p.AddDevice("fast", "dryers"), time.Now().Add(time.Hour).UnixMilli()
	fast.Report(at(ahead, `"temperature":95`))
	expect(t, "the time", fast.AwaitLatest("temperature", "95").Ts, ahead)
	fast.Report(`{"temperature":30}`)
	fast.AwaitLatest("temperature", "30")
	fast.HasAlarms("CLEARED_UNACK")
}

func TestLateBacklog(t *testing.T) {
	p := newPlant(t)
	p.AddProfile("fans", `{"limitMs":0}`, apptest.Overheat)
	fan, ts := p.AddDevice("fan", "fans"), recently()
	fan.Report(at(ts, `"temperature":90`))
	p.restart(fan)
	fan.Report(at(ts-3_600_000, `"temperature":20`)).Is("SUCCESS", "").Has(runtime.ProcessAlarm, "SUCCESS", "late")
	fan.HasHistory("temperature", "20 90")
	expect(t, "the latest time", fan.AwaitLatest("temperature", "90").Ts, ts)
	fan.HasAlarms("ACTIVE_UNACK")

	// A reading that the rules never saw still makes older ones late.
	p.Switch(runtime.ProcessAlarm, "disable")
	fan.Report(at(ts+2000, `"temperature":91`))
	p.Switch(runtime.ProcessAlarm, "enable")
	fan.Report(at(ts+1000, `"temperature":20`))
	fan.HasAlarms("ACTIVE_UNACK")
}

func TestSameReportAgain(t *testing.T) { apptest.RepeatCausesNothingNew(newPlant(t).Server) }

func TestHoveringAtTheThreshold(t *testing.T) {
	cable := fieldbustest.NewCable(t)
	cable.Plug()
	p := newPlant(t, func(p *plant) { p.ports = []fieldbus.PortConfig{{Name: "siren", Path: cable.Path, Baud: 9600}} })
	p.AddProfile("belts", "", apptest.Overheat)
	p.Expect("POST /api/action", `{"name":"on","alarmType":"Overheat","on":"RAISED","serial":{"port":"siren","text":"ON ${deviceName}\r\n"}}`, 200)
	p.Expect("POST /api/action", `{"name":"off","alarmType":"Overheat","on":"CLEARED","serial":{"port":"siren","text":"OFF\r\n"}}`, 200)
	p.Expect("POST /api/action", `{"name":"stop","alarmType":"Overheat","on":"RAISED","rpc":{"method":"stop","params":{}}}`, 200)
	belt, ts := p.AddDevice("belt", "belts"), recently()
	calls := belt.Listen()
	for i, reading := range []string{"79.6", "80.4", "79.1", "80.9", "78.2", "80.1"} {
		belt.Publish(payload.TopicTelemetry, at(ts+int64(i), `"temperature":%s`, reading))
	}
	belt.Report(at(ts+6, `"speed":0`))
	belt.HasAlarms("ACTIVE_UNACK")
	clearing := belt.Report(at(ts+7, `"temperature":77.5`))

	alarm := belt.HasAlarms("CLEARED_UNACK")[0]
	expect(t, "the span", [2]int64{alarm.StartTs, alarm.EndTs}, [2]int64{ts + 1, ts + 5})
	expect(t, "the details", alarm.Details.Data, "at 80.1")
	expect(t, "the clearing trace", alarm.ClearTraceID, clearing.TraceID)
	raising := p.Trace(alarm.TraceID).Has(runtime.ProcessAlarm, "SUCCESS", "RAISED CRITICAL Overheat")
	expect(t, "what the report caused", [2]int{len(raising.Alarms), len(raising.Commands)}, [2]int{1, 2})
	cable.Expect("ON belt\r\nOFF\r\n")
	expect(t, "the call", string((<-calls).Payload()), `{"method":"stop","params":{}}`)
	p.expectColumn("SELECT name FROM command ORDER BY name", "off", "on", "stop")
}

func TestTwoAtOnceThenAManualClear(t *testing.T) {
	p := newPlant(t)
	p.AddProfile("belts", "", apptest.Overheat)
	belt := p.AddDevice("belt", "belts")
	belt.Report(`{"temperature":88}`, `{"temperature":88}`)
	first := belt.HasAlarms("ACTIVE_UNACK")[0].ID.ID
	p.Expect("POST /api/alarm/"+first+"/ack", "", 200, `"status":"ACTIVE_ACK"`)
	belt.Report(`{"temperature":89}`)
	belt.HasAlarms("ACTIVE_ACK")
	p.Expect("POST /api/alarm/"+first+"/clear", "", 200)
	p.Expect("POST /api/alarm/"+first+"/clear", "", 400, "already cleared")
	belt.Report(`{"temperature":88}`)
	belt.HasAlarms("CLEARED_ACK", "ACTIVE_UNACK")

	p.Expect("GET /api/alarms?pageSize=5&searchStatus=ACTIVE", "", 200, `"totalElements":1`, `"originatorName":"belt"`)
	stranger := p.addTenant("Brewery", false)
	stranger.Expect("GET /api/alarms?pageSize=5", "", 200, `"totalElements":0`)
	stranger.Expect("GET /api/alarm/DEVICE/"+belt.ID+"?pageSize=5", "", 403)
	stranger.Expect("GET /api/alarm/"+first, "", 403)
}

func TestRuleCannotOverwriteAManualClear(t *testing.T) {
	p := newPlant(t)
	p.AddProfile("belts", "", apptest.Overheat)
	belt := p.AddDevice("belt", "belts")
	belt.Report(`{"temperature":88}`)
	alarm := belt.Alarms()[0].ID.ID
	// The clear lands after the rule has run, and before its commit.
	committing, cleared := make(chan struct{}), make(chan struct{})
	p.seriesFault.Store(new(func([]series.Row) error {
		p.seriesFault.Store(nil)
		p.sqlFault.Store(new(func() error {
			p.sqlFault.Store(nil)
			close(committing)
			<-cleared
			return nil
		}))
		return nil
	}))
	belt.Publish(payload.TopicTelemetry, `{"temperature":89}`)
	<-committing
	p.Expect("POST /api/alarm/"+alarm+"/clear", "", 200)
	close(cleared)
	p.LastTrace("belt").Is("SUCCESS", "")
	belt.HasAlarms("CLEARED_UNACK", "ACTIVE_UNACK")
}

func TestManualClearTurnsTheOutputOff(t *testing.T) {
	p := newPlant(t)
	p.AddProfile("belt", "", apptest.Overheat)
	p.Expect("POST /api/action", `{"name":"off","alarmType":"Overheat","on":"CLEARED","rpc":{"method":"quiet"}}`, 200)
	gateway, calls := p.AddGateway("gateway"), make(chan string, 1)
	gateway.Await(gateway.Connect().Subscribe("v1/gateway/rpc", 1, func(_ paho.Client, call paho.Message) { calls <- string(call.Payload()) }))
	gateway.Publish(beltTopic, `{"deviceCode":"B-1","data":{"temperature":99}}`)
	p.Expect("POST /api/alarm/"+p.LastTrace("B-1").Alarms[0].ID.ID+"/clear", "", 200)
	if call := <-calls; !strings.Contains(call, `"device":"B-1"`) || !strings.Contains(call, `"method":"quiet"`) {
		t.Errorf("the gateway got %s", call)
	}
}
