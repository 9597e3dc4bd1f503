package alarms

import (
	"encoding/binary"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/event"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/wire"
)

func with(spec, rule string) string {
	return strings.Replace(rule, `"condition":{`, `"condition":{"spec":{`+spec+`},`, 1)
}

func during(schedule, rule string) string { return `{"schedule":{` + schedule + `},` + rule[1:] }

func inherited(attribute string) string {
	return fmt.Sprintf(`"dynamicValue":{"sourceType":"CURRENT_DEVICE","sourceAttribute":%q,"inherit":true}`, attribute)
}

var (
	isEnabled = `{"key":{"type":"ATTRIBUTE","key":"enabled"},"predicate":` + compare("BOOLEAN", "EQUAL", "true") + "}"
	isHot     = when(above("a", 10))
	isSilent  = when(on("a", `{"type":"NO_DATA","unit":"MINUTES","duration":{"staticValue":5}}`))
)

// renew begins again with another device and other rules.
func (r *rig) renew(alarms string) {
	r.check(r.sources.DB.Write(r.Context(), func(tx *db.Tx) error { return tx.Exec("DELETE FROM rule_state").Error }))
	r.device.ID, r.profile = uuid.New(), &model.Profile{Alarms: []byte(alarms)}
	clear(r.attributes)
	r.restart()
}

func TestDynamicValuesAreInherited(t *testing.T) {
	rule := with(`"type":"REPEATING","predicate":{"defaultValue":1,`+inherited("times")+"}", when(on("a", compare("NUMERIC", "GREATER", "10,"+inherited("b")))))
	r := newRig(t, alarmOf(`"MAJOR":`+rule, isClear))
	for i, set := range []struct {
		scope model.Scope
		owner uuid.UUID
	}{
		{model.ServerScope, r.device.TenantID}, {model.ServerScope, r.device.CustomerID},
		{model.ClientScope, r.device.ID}, {model.SharedScope, r.device.ID}, {model.ServerScope, r.device.ID},
	} {
		limit := 20 + 10*i
		r.column(set.scope, "b")[set.owner] = model.Int(int64(limit))
		r.expect(fmt.Sprintf("{a:%d}", limit), "")
		details := r.expect(fmt.Sprintf("{a:%d}", limit+1), "RAISED MAJOR")[0].Alarm.Details
		if want := fmt.Sprintf(`{"data":"%d/%d"}`, limit+1, limit); string(details) != want {
			t.Errorf("the details are %s; want %s", details, want)
		}
		r.expect(`{a:0}`, "CLEARED MAJOR")
	}
	r.column(model.ServerScope, "b")[r.device.ID] = model.String("high")
	r.column(model.ServerScope, "times")[r.device.CustomerID] = model.String("2")
	r.expect(`{a:11}`, "")
	r.expect(`{a:11}`, "RAISED MAJOR")
	if _, wanted := r.engine.NextTick(); wanted {
		t.Error("rules without a length of time have a timer")
	}
}

func TestSchedules(t *testing.T) {
	const berlin = `"timezone":"Europe/Berlin",`
	for _, c := range []struct{ schedule, attribute, inside, outside string }{
		// The clocks go forward on 28 March 2027, and back on 31 October.
		{berlin + `"type":"SPECIFIC_TIME","daysOfWeek":[7],"startsOn":28800000,"endsOn":32400000`, "",
			"03-21T07:00 03-28T06:00 03-28T06:59 10-31T07:00", "03-21T06:59 03-28T07:00 10-31T06:59 10-31T08:00 03-29T06:00"},
		{berlin + `"type":"SPECIFIC_TIME","daysOfWeek":[7],"startsOn":7200000,"endsOn":10800000`, "", "10-31T00:30 10-31T01:30", "03-28T00:59 03-28T01:00"},
		{berlin + `"type":"SPECIFIC_TIME","daysOfWeek":[5],"startsOn":79200000,"endsOn":21600000`, "", "01-07T23:00 01-08T04:59 01-08T21:00", "01-08T05:00 01-08T23:00"},
		{`"type":"CUSTOM","timezone":"+08:00","items":[{"dayOfWeek":1,"enabled":true,"startsOn":3600000},{"dayOfWeek":2}]`, "", "01-03T17:00 01-04T15:59", "01-03T16:59 01-04T16:00"},
		{berlin + `"type":"SPECIFIC_TIME","daysOfWeek":[1],` + inherited("shift"), `{"daysOfWeek":[2]}`, "01-04T23:00", "01-04T22:59"},
		{berlin + `"type":"SPECIFIC_TIME","daysOfWeek":[1],` + inherited("shift"), `{"days":[2]}`, "01-04T22:59", "01-04T23:00"},
	} {
		rules, err := compile([]byte(alarmOf(`"MAJOR":`+during(c.schedule, isHot), "null")))
		if err != nil {
			t.Fatal(err)
		}
		rules.facts.device, rules.facts.attribute = &model.Device{}, func(int, uuid.UUID) model.Value { return model.JSON(c.attribute) }
		for text := range strings.FieldsSeq(c.inside + " " + c.outside) {
			at, err := time.Parse(time.RFC3339, "2027-"+text+":00Z")
			if got := rules.alarms[0].create[0].inForce(at.UnixNano()); err != nil || got != strings.Contains(c.inside, text) {
				t.Errorf("at %s UTC, %s gives %v, %v", text, c.schedule, got, err)
			}
		}
	}
}

func TestDurationGoesByTheReadingsAndThenByTheSilence(t *testing.T) {
	rule := with(`"type":"DURATION","unit":"SECONDS","predicate":{"defaultValue":20}`, isHot)
	r := newRig(t, alarmOf(`"MAJOR":`+rule, isClear))
	// Readings of an hour ago have not lasted an hour.
	r.expect(`[{ts:1799996400000,values:{a:11}},{ts:1799996415000,values:{a:11}}]`, "")
	r.wait(5, "")
	if raised := r.wait(3, "RAISED MAJOR")[0].Alarm; raised.StartTs != 1800000006000 {
		t.Errorf("the alarm starts at %d", raised.StartTs)
	}
	r.expect(`{a:0}`, "CLEARED MAJOR")
	r.expect(`{a:11}`, "")
	r.profile = &model.Profile{Alarms: []byte(alarmOf(`"MAJOR":`+strings.Replace(rule, "20", "30", 1), "null"))}
	r.wait(30, "")
	r.wait(1, "RAISED MAJOR")
}

func TestSilenceLeavesOutTheTimeThatWasNotWatched(t *testing.T) {
	r := newRig(t, alarmOf(`"MAJOR":`+isSilent, isHot))
	r.wait(1000, "")
	r.expect(`{a:11}`, "")
	r.wait(100, "")
	r.arrived += 1000e9
	r.restart()
	r.wait(100, "")
	r.engine.Watch(time.Time{})
	r.wait(1000, "")
	r.engine.Watch(time.Unix(0, r.arrived))
	r.wait(100, "")
	r.engine.Discard()
	r.wait(1, "RAISED MAJOR")
	r.restart()
	r.wait(1000, "")
	r.expect(`{a:11}`, "CLEARED MAJOR")
}

func TestSilenceWaitsForItsSchedule(t *testing.T) {
	r := newRig(t, alarmOf(`"MAJOR":`+during(`"type":"SPECIFIC_TIME","timezone":"UTC","daysOfWeek":[5],"startsOn":32400000`, isSilent), isHot))
	r.expect(`{a:11}`, "")
	r.wait(3590, "")
	r.wait(60, "RAISED MAJOR")
}

func TestMissedReadingBreaksAStreak(t *testing.T) {
	r := newRig(t, alarmOf(`"MAJOR":`+with(`"type":"REPEATING","predicate":2`, isHot), isClear))
	r.expect(`{a:11}`, "")
	r.latest = map[string]model.Newest{"a": {Time: r.arrived + 1, Arrived: r.arrived + 1, Value: model.Int(12)}}
	r.engine.Missed()
	r.expect(`{a:13}`, "")
	r.expect(`{a:14}`, "RAISED MAJOR")
}

func TestEventDoesNotSwallowAReportThatWaits(t *testing.T) {
	r := newRig(t, alarmOf(`"MAJOR":`+when(above("a", 10), isEnabled), isClear))
	r.column(model.ServerScope, "enabled")[r.device.ID] = model.Bool(true)
	// A crash has left the report in the store of latest values, and still to be run.
	r.latest = map[string]model.Newest{"a": {Time: r.arrived + 1e9, Arrived: r.arrived + 1e9, Value: model.Int(11)}}
	standIns, err := r.engine.Hear(t.Context(), []event.Event{{
		Type: "ATTRIBUTES_UPDATED", OriginatorType: "DEVICE", OriginatorID: r.device.ID, CreatedTime: r.arrived/1e6 + 5000, Data: `{"enabled":true}`,
	}})
	r.check(err)
	r.commit("the event", "", standIns...)
	r.expect(`{a:11}`, "RAISED MAJOR")
}

func TestStateOfTheFirstFormatLoads(t *testing.T) {
	r := newRig(t, alarmOf(`"MAJOR":`+with(`"type":"REPEATING","predicate":2`, when(above("a", 10), above("b", 10))), isClear))
	row := wire.AppendText(append(append([]byte{1}, r.device.ID[:]...), 1), "a")
	row = binary.AppendVarint(binary.AppendVarint(row, r.arrived), r.arrived)
	row = wire.AppendValue(append(row, byte(model.KindInt)), model.Int(11))
	r.check(r.sources.DB.Write(t.Context(), func(tx *db.Tx) error { return tx.Exec("INSERT INTO rule_state VALUES (0, 1, ?)", row).Error }))
	r.expect(`{b:12}`, "")
	r.restart()
	if details := r.expect(`{b:13}`, "RAISED MAJOR")[0].Alarm.Details; string(details) != `{"data":"11/13"}` {
		t.Errorf("the details are %s", details)
	}
}

var ruleKinds = map[string]func(key string) string{
	"simple":  func(key string) string { return when(above(key, 80)) },
	"dynamic": func(key string) string { return when(on(key, compare("NUMERIC", "GREATER", "80,"+inherited("limit")))) },
	"duration": func(key string) string {
		return with(`"type":"DURATION","unit":"DAYS","predicate":1`, when(above(key, 80)))
	},
	"no-data": func(key string) string { return when(on(key, `{"type":"NO_DATA","unit":"DAYS","duration":1}`)) },
}

// twentyRules gives a function that runs a report of 10 keys, which breaches nothing, through 20 alarm types. Two devices take turns.
func twentyRules(t testing.TB, create func(key string) string) func() {
	var alarms, readings []string
	for i := range 20 {
		key := fmt.Sprint("k", i%10)
		alarms = append(alarms, fmt.Sprintf(`{"alarmType":"T%d","createRules":{"MAJOR":%s},"clearRule":%s}`, i, create(key), when(above(key, 0))))
		readings = append(readings, key+":20.5")
	}
	r := newRig(t, "["+strings.Join(alarms, ",")+"]")
	run, other, ctx := r.report("{"+strings.Join(readings[:10], ",")+"}"), &model.Device{ID: uuid.New()}, t.Context()
	r.column(model.ServerScope, "limit")[other.ID] = model.Int(90)
	return func() {
		run.Device, other = other, run.Device
		run.Raw.Trace.Arrived += 1000
		for i := range run.Readings {
			run.Readings[i].Time = run.Raw.Trace.Arrived
		}
		if err := r.engine.Evaluate(ctx, run); err != nil || run.Outcome.Message != "" {
			t.Fatal(err, run.Outcome.Message)
		}
	}
}

func TestQuietReportAllocatesNothing(t *testing.T) {
	for kind, create := range ruleKinds {
		evaluate := twentyRules(t, create)
		evaluate()
		if allocations := testing.AllocsPerRun(100, evaluate); allocations > 0 {
			t.Errorf("%s rules allocate %v times for a report", kind, allocations)
		}
	}
}

func BenchmarkTwentyRules(b *testing.B) {
	for kind, create := range ruleKinds {
		b.Run(kind, func(b *testing.B) {
			evaluate := twentyRules(b, create)
			b.ReportAllocs()
			for b.Loop() {
				evaluate()
			}
		})
	}
}
