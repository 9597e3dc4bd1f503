package alarms

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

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

// rig is an engine with one device, whose store of latest values is down until a test fills it.
type rig struct {
	testing.TB
	sources Sources
	engine  *Engine
	device  *model.Device
	profile *model.Profile
	arrived int64
	latest  map[string]model.Newest
	// attributes are by scope and key.
	attributes map[string]column
}

type column map[uuid.UUID]model.Value

func (c column) Get(entity uuid.UUID) (model.Datum, bool) {
	value, has := c[entity]
	return model.Datum{Value: value}, has
}

func (r *rig) column(scope model.Scope, key string) column {
	name := string(scope) + key
	if r.attributes[name] == nil {
		r.attributes[name] = column{}
	}
	return r.attributes[name]
}

func (r *rig) Profile(uuid.UUID) *model.Profile { return r.profile }

func (r *rig) Device(uuid.UUID) *model.Device { return r.device }

func (r *rig) Latest(context.Context, uuid.UUID, ...string) (map[string]model.Newest, error) {
	if r.latest == nil {
		return nil, errors.New("down")
	}
	return r.latest, nil
}

func newRig(t testing.TB, alarms string) *rig {
	r := &rig{TB: t, profile: &model.Profile{Alarms: []byte(alarms)}, arrived: 1_800_000_000e9, attributes: map[string]column{}}
	r.device = &model.Device{ID: uuid.New(), CustomerID: uuid.New(), TenantID: uuid.New(), Name: "kiln"}
	r.sources = Sources{DB: dbtest.Open(t), Devices: r, Latest: r}
	r.sources.Column = func(_ context.Context, _ uuid.UUID, scope model.Scope, key string) (Column, error) {
		return r.column(scope, key), nil
	}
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
	r.engine.Watch(time.Unix(0, r.arrived))
}

// report makes one that arrives a second after the last thing that happened.
func (r *rig) report(text string) *report.Report {
	r.Helper()
	r.arrived += 1e9
	parsed, err := new(payload.Parser).Parse(nil, payload.FormTelemetry, text, &payload.Options{Limits: model.DefaultLimits, Arrived: r.arrived})
	r.check(err)
	return &report.Report{Raw: report.Raw{Trace: report.TraceID{Arrived: r.arrived}}, Device: r.device, Profile: r.profile, Readings: parsed.Readings}
}

// expect runs one report, commits, and checks what happened, such as "RAISED MAJOR".
func (r *rig) expect(text, want string) []model.AlarmEvent {
	r.Helper()
	run := r.report(text)
	r.check(r.engine.Evaluate(r.Context(), run))
	return r.commit(text, want, run)
}

// wait lets seconds pass in silence.
func (r *rig) wait(seconds int64, want string) []model.AlarmEvent {
	r.Helper()
	r.arrived += seconds * 1e9
	var standIns []*report.Report
	if due, wanted := r.engine.NextTick(); wanted && !due.After(time.Unix(0, r.arrived)) {
		var err error
		standIns, err = r.engine.Tick(r.Context(), time.Unix(0, r.arrived))
		r.check(err)
	}
	return r.commit(fmt.Sprint("waiting ", seconds), want, standIns...)
}

func (r *rig) commit(what, want string, runs ...*report.Report) (events []model.AlarmEvent) {
	r.Helper()
	for _, change := range r.engine.Changes() {
		r.check(r.sources.DB.Write(r.Context(), change))
	}
	for _, run := range runs {
		if events = append(events, run.Events...); run.Outcome.Status == report.Failed {
			r.Fatalf("%.100s fails: %s", what, run.Outcome.Message)
		}
	}
	var got []string
	for _, event := range events {
		got = append(got, fmt.Sprint(event.Change, " ", event.Alarm.Severity))
	}
	if strings.Join(got, ", ") != want {
		r.Fatalf("%.100s at %d gives %q; want %q", what, r.arrived/1e9, got, want)
	}
	return events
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
		test := func(value model.Value) bool {
			rules.facts.known = []model.Newest{{Value: value}}
			return rules.alarms[0].create[0].matches(0)
		}
		if !test(c.holds) || test(c.breaks) {
			t.Errorf("%s should hold for %v and not for %v", c.predicate, c.holds, c.breaks)
		}
	}
}

func TestRuleThatCannotWorkIsRefused(t *testing.T) {
	good := alarmOf(`"MAJOR":`+when(above("a", 10)), isClear)
	spec := func(members, field string) [3]string {
		return [3]string{`"condition":{`, `"condition":{"spec":{` + members + `},`, field}
	}
	schedule := func(members, field string) [3]string {
		return [3]string{`"condition":{`, `"schedule":{` + members + `},"condition":{`, field}
	}
	for _, c := range [][3]string{
		{`"Fault"`, `" "`, "alarms[0].alarmType"},
		{`"MAJOR"`, `"SEVERE"`, "createRules.SEVERE"},
		{`"GREATER"`, `"ABOVE"`, "createRules.MAJOR.condition.condition[0].predicate.operation"},
		{`:10`, `:"hot"`, "value.defaultValue"},
		{`"NUMERIC"`, `"NUMBER"`, "predicate.type"},
		{`"key":"a"`, `"key":"a.*"`, "name one key"},
		{`"clearRule"`, `"clearRules"`, "clearRules is not a member: write clearRule"},
		{`"clearRule"`, `"clear_rule"`, "clear_rule is not a member: write clearRule"},
		{`"TIME_SERIES"`, `"ALARM_FIELD"`, "key.type"},
		{`"TIME_SERIES"`, `"CONSTANT"`, "condition[0].value"},
		{`"TIME_SERIES","key":"a"`, `"ENTITY_FIELD","key":"name"`, "no filter on a TIME_SERIES key"},
		{`"TIME_SERIES","key":"a"`, `"ATTRIBUTE","key":""`, "key.key"},
		{`:10`, `:10,"dynamicValue":{"sourceType":"CURRENT_USER","sourceAttribute":"x"}`, "value.dynamicValue.sourceType"},
		{`:10`, `:10,"dynamicValue":{"sourceType":"CURRENT_DEVICE"}`, "value.dynamicValue.sourceAttribute"},
		{`"NUMERIC"`, `"NO_DATA"`, "predicate.unit"},
		{`"NUMERIC"`, `"NO_DATA","unit":"HOURS","duration":0`, "predicate.duration"},
		spec(`"type":"SOON"`, "spec.type"),
		spec(`"type":"DURATION","unit":"WEEKS"`, "spec.unit"),
		spec(`"type":"DURATION","unit":"DAYS"`, "spec.predicate.defaultValue"),
		spec(`"type":"REPEATING","predicate":{"defaultValue":-1}`, "spec.predicate.defaultValue"),
		schedule(`"type":"WEEKLY"`, "schedule.type"),
		schedule(`"type":"CUSTOM"`, "schedule.timezone"),
		schedule(`"type":"SPECIFIC_TIME","timezone":"UTC","daysOfWeek":[]`, "never hold"),
		schedule(`"type":"SPECIFIC_TIME","timezone":"UTC","daysOfWeek":[0]`, "schedule.daysOfWeek"),
		schedule(`"type":"SPECIFIC_TIME","timezone":"UTC","daysOfWeek":[1],"startsOn":5,"endsOn":5`, "schedule.endsOn"),
		schedule(`"type":"CUSTOM","timezone":"UTC","items":[{"dayOfWeek":1,"enabled":true,"startsOn":-1}]`, "schedule.items[0].startsOn"),
		{`}]}}}]`, `}]}}},` + good[1:], "defined twice"},
	} {
		if err := Check([]byte(strings.Replace(good, c[0], c[1], 1))); !errors.Is(err, model.ErrInvalid) || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("with %s: %v; want an error that names %s", c[1], err, c[2])
		}
	}
}
