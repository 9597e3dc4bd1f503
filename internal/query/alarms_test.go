package query_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/alarm"
	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/query"
)

// wantAlarms checks a page, written as type@entity for each alarm and then the total.
func (p *plant) wantAlarms(caller auth.Caller, filter, link, wanted string) {
	p.t.Helper()
	page, err := p.Queries.FindAlarms(p.t.Context(), caller, decode[query.AlarmQuery](`{`+filter+`,"pageLink":{"pageSize":9`+link+`},
		"entityFields":[{"type":"ENTITY_FIELD","key":"name"}],"alarmFields":[{"type":"ALARM_FIELD","key":"type"}]}`))
	var got strings.Builder
	for _, found := range page.Data {
		fmt.Fprintf(&got, "%s@%s ", found.Latest[query.AlarmField]["type"].Value, found.Latest[query.EntityField]["name"].Value)
	}
	if fmt.Fprint(&got, page.TotalElements); err != nil || got.String() != wanted {
		p.t.Errorf("%s asks %s %s: got %q, error %v; want %q", caller.Email, filter, link, &got, err, wanted)
	}
	count, err := p.Queries.CountAlarms(p.t.Context(), caller, decode[query.AlarmCountQuery]("{"+filter+link+"}"))
	if !strings.Contains(link, "textSearch") && (err != nil || count != page.TotalElements) {
		p.t.Errorf("%s counts %s %s: got %d, error %v; want %d", caller.Email, filter, link, count, err, page.TotalElements)
	}
}

func sortedBy(keyType, key, direction string) string {
	return fmt.Sprintf(`,"sortOrder":{"key":{"type":%q,"key":%q},"direction":%q}`, keyType, key, direction)
}

func TestAlarmsOfTheEntitiesThatMatch(t *testing.T) {
	p := newPlant(t)
	hall, pump, fan := p.asset("hall", "hall", uuid.Nil), p.device("pump", "pump", p.customer), p.device("fan", "fan", uuid.Nil)
	p.relate(hall, "Contains", pump)
	p.setLatest(pump.ID, "rpm", model.Int(900))
	p.setLatest(fan.ID, "rpm", model.Int(1000))
	assignee := model.IDOf(auth.TypeUser, p.admin.UserID)
	for _, raised := range []alarm.Alarm{
		{Type: "dry", Originator: pump, Severity: "MAJOR", Propagation: model.Propagation{Propagate: true}},
		{Type: "loud", Originator: fan, Severity: "MINOR", AssigneeID: assignee},
		{Type: "hot", Originator: pump, Severity: "CRITICAL", Cleared: true},
	} {
		must(p.Alarms.Save(t.Context(), p.admin, raised))
	}
	const halls = `"entityFilter":{"type":"assetType","assetType":"hall"}`
	const fast = allDevices + `,"keyFilters":[{"key":{"type":"TIME_SERIES","key":"rpm"},"predicate":{"type":"NUMERIC","operation":"GREATER","value":{"defaultValue":950}}}]`
	for _, c := range [][3]string{
		{allDevices, "", "hot@pump loud@fan dry@pump 3"},
		{allDevices, `,"pageSize":2,"page":1`, "dry@pump 3"},
		{allDevices, `,"statusList":["ACTIVE"],"timeWindow":600000`, "loud@fan dry@pump 2"},
		{allDevices, `,"severityList":["MAJOR","MINOR"],"typeList":["dry","hot"]`, "dry@pump 1"},
		{allDevices, `,"assigneeId":` + encode(assignee), "loud@fan 1"},
		{allDevices, `,"startTs":1,"endTs":2`, "0"},
		{allDevices, `,"textSearch":"OU"`, "loud@fan 1"},
		{allDevices, sortedBy("ALARM_FIELD", "type", "ASC"), "dry@pump hot@pump loud@fan 3"},
		{allDevices, sortedBy("ALARM_FIELD", "originator", "ASC"), "loud@fan dry@pump hot@pump 3"},
		{allDevices, sortedBy("TIME_SERIES", "rpm", "DESC") + `,"pageSize":2`, "loud@fan hot@pump 3"},
		{fast, "", "loud@fan 1"},
		{halls, "", "0"},
		{halls, `,"searchPropagatedAlarms":true`, "dry@hall 1"},
		{`"entityFilter":{"type":"deviceType","deviceType":"none"}`, "", "0"},
	} {
		p.wantAlarms(p.admin, c[0], c[1], c[2])
	}
	p.wantAlarms(p.driver, allDevices, "", "hot@pump dry@pump 2")
	p.wantAlarms(p.driver, halls, `,"searchPropagatedAlarms":true`, "0")

	// More entities than the alarm service can be told of.
	p.fleet(10_000, func(int) string { return "pump" })
	p.wantAlarms(p.admin, `"entityFilter":{"type":"deviceType","deviceType":"pump"}`, "", "hot@pump dry@pump 2")
}
