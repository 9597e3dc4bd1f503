package alarms

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/alarm"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/db/dbtest"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/payload"
	"github.com/millrace/millrace/internal/report"
)

func compare(kind, operation, operand string) string {
	return fmt.Sprintf(`{"type":%q,"operation":%q,"value":{"defaultValue":%s}}`, kind, operation, operand)
}

func on(key, predicate string) string {
	return fmt.Sprintf(`{"key":{"type":"TIME_SERIES","key":%q},"predicate":%s}`, key, predicate)
}

func when(filters ...string) string {
	return `{"alarmDetails":"${a}/${b}","condition":{"condition":[` + strings.Join(filters, ",") + `]}}`
}

func alarmOf(createRules, clearRule string) string {
	return `[{"alarmType":"Fault","createRules":{` + createRules + `},"clearRule":` + clearRule + `}]`
}

// rig is an engine with one device, while the store of latest values is down.
type rig struct {
	*testing.T
	sources Sources
	engine  *Engine
	device  *model.Device
	profile *model.Profile
	arrived int64
}

func (r *rig) Device(uuid.UUID) *model.Device { return r.device }

func (r *rig) Latest(context.Context, uuid.UUID, ...string) (map[string]model.Newest, error) {
	return nil, errors.New("down")
}

func newRig(t *testing.T, alarms string) *rig {
	r := &rig{T: t, device: &model.Device{ID: uuid.New(), Name: "kiln"}, profile: &model.Profile{Alarms: []byte(alarms)}, arrived: 1_800_000_000e9}
	r.sources = Sources{DB: dbtest.Open(t), Devices: r, Latest: r}
	r.restart()
	return r
}

func (r *rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) restart() {
	var err error
	r.sources.Alarms, err = alarm.Open(r.Context(), alarm.Sources{DB: r.sources.DB})
	r.check(err)
	r.engine = NewEngine(r.sources, 0)
}

// expect runs one report, commits, and checks what happened, such as "RAISED MAJOR".
func (r *rig) expect(text, want string) []model.AlarmEvent {
	r.Helper()
	r.arrived += 1e9
	parsed, err := new(payload.Parser).Parse(nil, payload.FormTelemetry, text, &payload.Options{Limits: model.DefaultLimits, Arrived: r.arrived})
	r.check(err)
	run := &report.Report{Raw: report.Raw{Trace: report.TraceID{Arrived: r.arrived}}, Device: r.device, Profile: r.profile, Readings: parsed.Readings}
	r.check(r.engine.Evaluate(r.Context(), run))
	for _, change := range r.engine.Changes() {
		r.check(r.sources.DB.Write(r.Context(), change))
	}
	var got []string
	for _, event := range run.Events {
		got = append(got, fmt.Sprint(event.Change, " ", event.Alarm.Severity))
	}
	if strings.Join(got, ", ") != want || run.Outcome.Status == report.Failed {
		r.Fatalf("%.100s gives %q (%s); want %q", text, got, run.Outcome.Message, want)
	}
	return run.Events
}

var (
	above   = func(key string, limit int) string { return on(key, compare("NUMERIC", "GREATER", fmt.Sprint(limit))) }
	isClear = when(on("a", compare("NUMERIC", "LESS", "5")))
)

func TestRulesEscalateAndNeverDowngrade(t *testing.T) {
	r := newRig(t, alarmOf(`"MINOR":`+when(above("a", 10))+`,"CRITICAL":`+when(above("a", 30))+`,"MAJOR":`+when(above("a", 20)), isClear))
	r.expect(`{a:4}`, "")
	r.expect(`{a:21}`, "RAISED MAJOR")
	r.expect(`{a:11}`, "")
	r.expect(`{a:31}`, "ESCALATED CRITICAL")
	r.expect(`{a:"FAULT"}`, "")
	r.expect(`{a:4}`, "CLEARED CRITICAL")
	// A spike inside a report counts, whatever the order of its samples.
	r.expect(`[{ts:1800000006900,values:{a:1}},{ts:1800000006800,values:{a:12}}]`, "RAISED MINOR, CLEARED MINOR")
}

func TestLastKnownValuesSurviveRestartsAndFolding(t *testing.T) {
	r := newRig(t, alarmOf(`"MAJOR":`+when(above("a", 10), on("b", compare("STRING", "STARTS_WITH", `"run"`))), isClear))
	r.expect(`{a:11}`, "")
	for range 12 {
		r.expect(`{b:"stop`+strings.Repeat(".", foldSlack/8)+`"}`, "")
	}
	var rows int64
	if r.check(r.sources.DB.Read(t.Context()).Table("rule_state").Count(&rows).Error); rows > 6 {
		t.Errorf("the log of 13 batches still has %d rows", rows)
	}
	r.restart()
	if details := r.expect(`{b:"running ${a}"}`, "RAISED MAJOR")[0].Alarm.Details; string(details) != `{"data":"11/running ${a}"}` {
		t.Errorf("the details are %s", details)
	}
}

func TestAlarmDeletedWithSQLIsRaisedAgain(t *testing.T) {
	r := newRig(t, alarmOf(`"MAJOR":`+when(above("a", 10)), isClear))
	raised := r.expect(`{a:11}`, "RAISED MAJOR")[0].Alarm
	raised.Version = 1
	draft := r.sources.Alarms.Draft()
	draft.Put(raised)
	r.check(r.sources.DB.Write(t.Context(), func(tx *db.Tx) error { return tx.Exec("DELETE FROM alarm").Error }))
	if err := r.sources.DB.Write(t.Context(), draft.Apply); !errors.Is(err, model.ErrConflict) {
		t.Fatalf("changing a deleted alarm: %v", err)
	}
	r.expect(`{a:12}`, "RAISED MAJOR")
}

func TestPredicates(t *testing.T) {
	either := func(operation string) string {
		return `{"type":"COMPLEX","operation":"` + operation + `","predicates":[` + compare("NUMERIC", "GREATER", "1") + "," + compare("NUMERIC", "LESS", "3") + `]}`
	}
	number, text := model.Float, model.String
	for _, c := range []struct {
		predicate     string
		holds, breaks model.Value
	}{
		{compare("NUMERIC", "EQUAL", "2"), model.Int(2), number(2.5)},
		{compare("NUMERIC", "NOT_EQUAL", "2"), text("03"), text("NaN")},
		{compare("NUMERIC", "GREATER", "2"), number(2.1), number(2)},
		{compare("NUMERIC", "GREATER_OR_EQUAL", `"2"`), number(2), number(1.9)},
		{compare("NUMERIC", "LESS", "2"), model.Bool(true), model.Value{}},
		{compare("NUMERIC", "LESS_OR_EQUAL", "2"), number(2), model.JSON("[1]")},
		{compare("BOOLEAN", "EQUAL", "true"), text("TRUE"), model.Int(0)},
		{compare("BOOLEAN", "NOT_EQUAL", "true"), model.Bool(false), text("maybe")},
		{compare("STRING", "EQUAL", `"7"`), model.Int(7), text("07")},
		{compare("STRING", "NOT_EQUAL", `"a"`), text("A"), model.Value{}},
		{compare("STRING", "ENDS_WITH", `"b"`), text("ab"), text("ba")},
		{compare("STRING", "CONTAINS", `"b"`), text("abc"), text("aBc")},
		{compare("STRING", "NOT_CONTAINS", `"b"`), text("ac"), text("abc")},
		{compare("STRING", "IN", `"jam, slip"`), text("slip"), text("am")},
		{compare("STRING", "NOT_IN", `"jam,slip"`), text("run"), text("jam")},
		{`{"type":"STRING","operation":"EQUAL","ignoreCase":true,"value":{"defaultValue":"x","userValue":"Öl"}}`, text("öL"), text("x")},
		{either("AND"), number(2), number(3)},
		{either("OR"), number(9), text("none")},
	} {
		rules, err := compile([]byte(alarmOf(`"MAJOR":`+when(on("a", c.predicate)), "null")))
		if err != nil {
			t.Fatal(err)
		}
		if test := rules.alarms[0].create[0].filters[0].test; !test(c.holds) || test(c.breaks) {
			t.Errorf("%s should hold for %v and not for %v", c.predicate, c.holds, c.breaks)
		}
	}
}

func TestRuleThatCannotWorkIsRefused(t *testing.T) {
	good := alarmOf(`"MAJOR":`+when(above("a", 10)), isClear)
	for _, c := range [][3]string{
		{`"Fault"`, `" "`, "alarms[0].alarmType"},
		{`"MAJOR"`, `"SEVERE"`, "createRules.SEVERE"},
		{`"GREATER"`, `"ABOVE"`, "createRules.MAJOR.condition.condition[0].predicate.operation"},
		{`:10`, `:"hot"`, "value.defaultValue"},
		{`"NUMERIC"`, `"NUMBER"`, "predicate.type"},
		{`"key":"a"`, `"key":"a.*"`, "name one key"},
		{`"clearRule"`, `"clearRules"`, "one clearRule"},
		{`"TIME_SERIES"`, `"ATTRIBUTE"`, "key.type"},
		{`"TIME_SERIES"`, `"CONSTANT"`, "no filter on a TIME_SERIES key"},
		{`"condition":{`, `"condition":{"spec":{"type":"DURATION"},`, "spec.type"},
		{`"condition":{`, `"schedule":{"type":"CUSTOM"},"condition":{`, "schedule.type"},
		{`}]}}}]`, `}]}}},` + good[1:], "defined twice"},
	} {
		if err := Check([]byte(strings.Replace(good, c[0], c[1], 1))); !errors.Is(err, model.ErrInvalid) || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("with %s: %v; want an error that names %s", c[1], err, c[2])
		}
	}
}
