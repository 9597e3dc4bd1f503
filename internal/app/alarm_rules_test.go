package app_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/app/apptest"
	"github.com/millrace/millrace/internal/fieldbus"
	"github.com/millrace/millrace/internal/fieldbus/fieldbustest"
	"github.com/millrace/millrace/internal/payload"
	"github.com/millrace/millrace/runtime"
)

const (
	hotFilter = `{"key":{"type":"TIME_SERIES","key":"t"},"predicate":{"type":"NUMERIC","operation":"GREATER",
		"value":{"defaultValue":80,"dynamicValue":{"sourceType":"CURRENT_DEVICE","sourceAttribute":"limit","inherit":true}}}}`
	coolFilter   = `{"key":{"type":"TIME_SERIES","key":"t"},"predicate":{"type":"NUMERIC","operation":"LESS","value":{"defaultValue":50}}}`
	silentFilter = `{"key":{"type":"TIME_SERIES","key":"t"},"predicate":{"type":"NO_DATA","unit":"SECONDS","duration":{"defaultValue":2}}}`
	atOnce       = `{"type":"SIMPLE"}`
	afterAWhile  = `{"type":"DURATION","unit":"MILLISECONDS","predicate":{"defaultValue":300}}`
)

func doorFilter(state string) string {
	return fmt.Sprintf(`{"key":{"type":"ATTRIBUTE","key":"door"},"predicate":{"type":"STRING","operation":"EQUAL","value":{"defaultValue":%q}}}`, state)
}

// faultRule has one spec for raising and for clearing.
func faultRule(spec, raise, end string) string {
	return fmt.Sprintf(`{"alarmType":"Fault","createRules":{"MAJOR":{"condition":{"spec":%s,"condition":[%s]}}},
		"clearRule":{"condition":{"spec":%[1]s,"condition":[%[3]s]}}}`, spec, raise, end)
}

func awaitAlarms(p *plant, device *apptest.Device, statuses ...string) []apptest.Alarm {
	p.T.Helper()
	apptest.Eventually(p.T, fmt.Sprint("the alarms of ", device.Name, " are ", statuses), func() bool {
		return slices.EqualFunc(device.Alarms(), statuses, func(alarm apptest.Alarm, status string) bool { return alarm.Status == status })
	})
	return device.Alarms()
}

func newPlantWithSiren(t *testing.T, text string) (*plant, *fieldbustest.Cable) {
	cable := fieldbustest.NewCable(t)
	cable.Plug()
	p := newPlant(t, func(p *plant) { p.ports = []fieldbus.PortConfig{{Name: "siren", Path: cable.Path, Baud: 9600}} })
	for _, on := range []string{"RAISED", "CLEARED"} {
		p.Expect("POST /api/action", fmt.Sprintf(`{"name":%q,"alarmType":"Fault","on":%[1]q,"serial":{"port":"siren","text":"%[1]s %s;"}}`, on, text), 200)
	}
	return p, cable
}

func TestDurationRunsOutInSilenceAndStartsActions(t *testing.T) {
	p, cable := newPlantWithSiren(t, "${value.t}")
	p.AddProfile("kilns", "", faultRule(afterAWhile, hotFilter, coolFilter))
	kiln := p.AddDevice("kiln", "kilns")
	kiln.Report(`{"t":90}`)
	cable.Expect("RAISED 90;")
	raised := kiln.HasAlarms("ACTIVE_UNACK")[0]
	expect(t, "the start", raised.StartTs, kiln.AwaitLatest("t", "90").Ts+300)
	expect(t, "the trace", raised.TraceID, p.Traces("")[0].TraceID)

	p.Switch(runtime.Dispatch, "disable")
	kiln.Report(`{"t":20}`)
	awaitAlarms(p, kiln, "CLEARED_UNACK")
	p.expectColumn("SELECT name || ' ' || trace_id FROM command", "RAISED "+raised.TraceID)
}

func TestCountSurvivesARestartAndBeginsAgainAfterAManualClear(t *testing.T) {
	p := newPlant(t)
	p.AddProfile("kilns", "", faultRule(`{"type":"REPEATING","predicate":{"defaultValue":3}}`, hotFilter, coolFilter))
	kiln := p.AddDevice("kiln", "kilns")
	customer := apptest.Call[struct{ ID struct{ ID string } }](p.Server, "POST /api/customer", `{"title":"Brickworks"}`).ID.ID
	p.Expect("POST /api/customer/"+customer+"/device/"+kiln.ID, "", 200)
	p.Expect("POST /api/plugins/telemetry/CUSTOMER/"+customer+"/SERVER_SCOPE", `{"limit":60}`, 200)
	kiln.Report(`{"t":61}`, `{"t":62}`)
	p.restart(kiln)
	kiln.HasAlarms()
	kiln.Report(`{"t":63}`)
	p.Expect("POST /api/alarm/"+kiln.HasAlarms("ACTIVE_UNACK")[0].ID.ID+"/clear", "", 200)
	kiln.Report(`{"t":64}`, `{"t":65}`)
	kiln.HasAlarms("CLEARED_UNACK")
	kiln.Report(`{"t":66}`)
	kiln.HasAlarms("CLEARED_UNACK", "ACTIVE_UNACK")
}

func TestAttributesRaiseAndClear(t *testing.T) {
	p, cable := newPlantWithSiren(t, "${deviceName}")
	p.AddProfile("cabinets", "", faultRule(atOnce, doorFilter("open"), doorFilter("shut")))
	cabinet := p.AddDevice("cabinet", "cabinets")
	p.Expect("POST /workflow/runtime/stop/device_report", "", 200)
	cabinet.Publish(payload.TopicAttributes, `{"door":"open"}`, `{"door":"shut"}`)
	p.Expect("POST /workflow/runtime/start/device_report", "", 200)
	cable.Expect("RAISED cabinet;CLEARED cabinet;")

	path := "/api/plugins/telemetry/DEVICE/" + cabinet.ID + "/SERVER_SCOPE"
	p.Expect("POST "+path, `{"door":"open"}`, 200)
	cable.Expect("RAISED cabinet;")
	p.Expect("DELETE "+path+"?keys=door", "", 200)
	cable.Expect("CLEARED cabinet;")

	p.AddProfile("freezers", "", faultRule(afterAWhile, doorFilter("open"), doorFilter("shut")))
	freezer, opened := p.AddDevice("freezer", "freezers"), time.Now().UnixMilli()
	p.Expect("POST "+strings.Replace(path, cabinet.ID, freezer.ID, 1), `{"door":"open"}`, 200)
	cable.Expect("RAISED freezer;")
	if start := freezer.Alarms()[0].StartTs; start < opened+300 {
		t.Errorf("the alarm starts %d ms after the door opened", start-opened)
	}
}

func TestOnlyRealSilenceIsNoData(t *testing.T) {
	for name, pause := range map[string]func(p *plant, meanwhile func()){
		"stopped": func(p *plant, meanwhile func()) {
			p.Expect("POST /workflow/runtime/stop/device_report", "", 200)
			meanwhile()
			p.Expect("POST /workflow/runtime/start/device_report", "", 200)
		},
		"rules off": func(p *plant, meanwhile func()) {
			p.Switch(runtime.ProcessAlarm, "disable")
			meanwhile()
			p.Switch(runtime.ProcessAlarm, "enable")
		},
		"down": func(p *plant, _ func()) {
			p.stop()
			time.Sleep(2500 * time.Millisecond) // the outage itself
			p.start()
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPlant(t)
			p.AddProfile("meters", "", faultRule(atOnce, silentFilter, coolFilter))
			busy, dead := p.AddDevice("busy", "meters"), p.AddDevice("dead", "meters")
			reportUntil := func(done func() bool) {
				apptest.Eventually(t, "the busy meter may rest", func() bool { busy.Post(`{"t":1}`, 200); return done() })
			}
			dead.Report(`{"t":1}`)
			busy.Report(`{"t":1}`)
			pause(p, func() {
				end := time.Now().Add(2500 * time.Millisecond)
				reportUntil(func() bool { return time.Now().After(end) })
			})
			reportUntil(func() bool { return len(dead.Alarms()) > 0 })
			p.AwaitTraced()
			busy.HasAlarms()
			dead.Post(`{"t":1}`, 200)
			awaitAlarms(p, dead, "CLEARED_UNACK")
		})
	}
}
