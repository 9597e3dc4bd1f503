package rest

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/entity"
)

// alarmOn gives the body of a save. Members that are repeated in more win.
func alarmOn(entityType string, id uuid.UUID, more string, args ...any) string {
	return fmt.Sprintf(`{"type":"Overheat","severity":"MAJOR","originator":{"entityType":%q,"id":%q}%s}`, entityType, id, fmt.Sprintf(more, args...))
}

const saveAlarm = "POST /api/alarm"

func TestSaveAlarm(t *testing.T) {
	f := newFixture(t)
	belt := f.addDevice(entity.Device{Name: "belt", Label: new("North"), CustomerID: f.customer}).ID
	body := func(more string, args ...any) string { return alarmOn("DEVICE", belt, more, args...) }
	id := f.admin.send(saveAlarm, body(`,"startTs":5,"details":{"n":9007199254740993}`)).want(200, `"name":"Overheat"`, `"status":"ACTIVE_UNACK"`,
		`"startTs":5,"endTs":5,"ackTs":0`, `9007199254740993`, `"propagateRelationTypes":[]`, `"assignee":null`, f.customer.String(),
		`"originatorName":"belt","originatorLabel":"North","originatorDisplayName":"North"`).at("id.id")
	f.run([]exchange{
		{f.admin, saveAlarm, body(`,"severity":"MINOR","acknowledged":true,"assigneeId":{"id":%q}`, f.admin.user.ID), 200, id},
		{f.admin, "GET /api/alarm/info/" + id, "", 200, `"severity":"MINOR","status":"ACTIVE_ACK"`},
		{f.admin, "GET /api/alarm/info/" + id, "", 200, `"email":"admin@example.com"`},
		{f.admin, saveAlarm, body(`,"id":{"id":%q}`, id), 200, `"acknowledged":true,"cleared":false,"assigneeId":null`},
		{f.admin, "GET /api/alarm/" + id, "", 200, `"details":null`},
		{f.admin, saveAlarm, body(`,"startTs":9,"endTs":8`), 400, "startTs 9 is after endTs 8"},
		{f.admin, saveAlarm, body(`,"startTs":-1`), 400, "startTs"},
		{f.admin, saveAlarm, body(`,"severity":"DIRE"`), 400, "severity"},
		{f.admin, saveAlarm, body(`,"type":" "`), 400, "type is blank"},
		{f.admin, saveAlarm, body(`,"type":"a\u0000"`), 400, "type holds"},
		{f.admin, saveAlarm, body(`,"propagateRelationTypes":[""]`), 400, "propagateRelationTypes"},
		{f.admin, saveAlarm, body(`,"details":%q`, strings.Repeat("x", 1<<20)), 400, "details"},
		{f.admin, saveAlarm, body(`,"customerId":{"id":%q}`, uuid.New()), 400, "customerId"},
		{f.admin, saveAlarm, body(`,"id":{"id":%q},"type":"Jam"`, id), 400, "cannot be changed"},
		{f.admin, saveAlarm, body(`,"id":{"id":%q}`, uuid.New()), 404, "Alarm with id"},
		{f.admin, saveAlarm, `{"type":"Jam","severity":"MAJOR"}`, 400, "originator"},
		{f.admin, saveAlarm, alarmOn("DEVICE", uuid.New(), ""), 404, "Device with id"},
		{f.admin, saveAlarm, alarmOn("BELT", belt, ""), 400, "entityType"},
		{f.stranger, saveAlarm, body(""), 403, ""},
		{f.customerUser, saveAlarm, body(""), 403, "customerId"},
		{f.customerUser, saveAlarm, body(`,"customerId":{"id":%q},"cleared":true`, f.customer), 200, id},
		{f.admin, saveAlarm, body(""), 200, `"status":"ACTIVE_UNACK"`},
		{f.admin, saveAlarm, alarmOn("TENANT", f.tenant, ""), 200, `"originatorName":"Quarry"`},
		{f.admin, saveAlarm, alarmOn("CUSTOMER", f.customer, ""), 200, f.customer.String() + `"},"name"`},
		{f.admin, "GET /api/alarms?pageSize=9", "", 200, `"totalElements":4`},
	})
	hall := must(f.Entities.Assets.Save(t.Context(), auth.Internal(f.tenant), entity.Asset{Name: "hall", Label: new("East")}))
	f.admin.send(saveAlarm, alarmOn("ASSET", hall.ID, "")).want(200, `"customerId":null`, `"originatorName":"hall","originatorLabel":"East"`)
}

func TestHandleAlarm(t *testing.T) {
	f := newFixture(t)
	path := "/api/alarm/" + f.admin.send(saveAlarm, alarmOn("DEVICE", f.addDevice(entity.Device{Name: "belt"}).ID, "")).at("id.id")
	assign := func(c client) string { return "POST " + path + "/assign/" + c.user.ID.String() }
	for _, line := range []string{
		"GET " + path, "DELETE " + path, "POST " + path + "/ack", "POST " + path + "/clear", assign(f.customerUser), "DELETE " + path + "/assign",
		"POST " + path + "/comment", "GET " + path + "/comment?pageSize=1", "DELETE " + path + "/comment/" + uuid.NewString(),
	} {
		for _, outsider := range []client{f.stranger, f.customerUser, f.sysAdmin} {
			outsider.send(line, `{"comment":{}}`).want(403, `"errorCode":20`)
		}
	}
	f.run([]exchange{
		{f.admin, "POST " + path + "/clear", "{}", 200, `"status":"CLEARED_UNACK"`},
		{f.admin, "POST " + path + "/clear", "", 400, "already cleared"},
		{f.admin, "POST " + path + "/ack", "", 200, `"status":"CLEARED_ACK"`},
		{f.admin, "POST " + path + "/ack", "", 400, "already acknowledged"},
		{f.admin, "DELETE " + path + "/assign", "", 400, "already unassigned"},
		{f.admin, assign(f.customerUser), "", 400, "may not read"},
		{f.admin, assign(f.stranger), "", 403, ""},
		{f.admin, assign(f.sysAdmin), "", 403, ""},
		{f.admin, assign(f.anonymous), "", 404, ""},
		{f.admin, assign(f.operator), "", 200, `"email":"operator@example.com"`},
		{f.admin, assign(f.operator), "", 400, "already assigned"},
		{f.admin, "DELETE " + path + "/assign", "{}", 200, `"assigneeId":null`},
		{f.admin, "GET " + path + "/comment?pageSize=9", "", 200, `"totalElements":4`},
		{f.admin, "DELETE " + path, "", 200, "true"},
		{f.admin, "DELETE " + path, "", 404, ""},
	})
}

func TestAlarmComments(t *testing.T) {
	f := newFixture(t)
	raise := func(more string) string {
		return "/api/alarm/" + f.admin.send(saveAlarm, alarmOn("CUSTOMER", f.customer, "%s", more)).at("id.id") + "/comment"
	}
	path, other := raise(`,"acknowledged":true`), raise(`,"type":"Jam"`)
	list := "GET " + path + "?pageSize=1&sortProperty=createdTime&sortOrder=DESC"
	system := f.admin.send(list, "").want(200, `"type":"SYSTEM"`, `"userId":null`).at("data.0.id.id")
	own := f.customerUser.send("POST "+path, `{"type":"SYSTEM","comment":{"text":"Bearing replaced"}}`).want(200, `"type":"OTHER"`, `{"id":{"id":"`).at("id.id")
	edit := func(id string) string { return `{"id":{"id":"` + id + `"},"comment":{"text":"Both bearings"}}` }
	f.run([]exchange{
		{f.admin, list, "", 200, `"email":"driver@example.com"`},
		{f.admin, "POST " + path, `{}`, 400, "comment"},
		{f.admin, "POST " + path, `{"comment":null}`, 400, "comment"},
		{f.admin, "POST " + path, `{"comment":"` + strings.Repeat("x", 64<<10) + `"}`, 400, "at most"},
		{f.admin, "POST " + other, `{"comment":"\u0000"}`, 200, `"comment":"\u0000"`},
		{f.admin, "POST " + path, edit(own), 403, "author"},
		{f.admin, "POST " + path, edit(system), 400, "system comment"},
		{f.customerUser, "POST " + other, edit(own), 404, ""},
		{f.customerUser, "POST " + path, edit(own), 200, `"comment":{"edited":true,"editedOn":`},
		{f.admin, list, "", 200, "Both bearings"},
		{f.admin, "DELETE " + path + "/" + system, "", 400, "system comment"},
		{f.admin, "DELETE " + path + "/" + own, "", 200, ""},
		{f.admin, list, "", 200, `"type":"SYSTEM","comment":{"text":"Comment was deleted by user admin@example.com"`},
		{f.admin, list, "", 200, `"totalElements":2`},
	})
}

func TestListAlarms(t *testing.T) {
	f := newFixture(t)
	belt, fan := f.addDevice(entity.Device{Name: "belt", CustomerID: f.customer}).ID, f.addDevice(entity.Device{Name: "fan"}).ID
	f.admin.send(saveAlarm, alarmOn("DEVICE", belt, `,"severity":"CRITICAL","cleared":true,"propagateToOwner":true`)).want(200)
	f.admin.send(saveAlarm, alarmOn("DEVICE", belt, `,"type":"Jam","acknowledged":true,"assigneeId":{"id":%q}`, f.admin.user.ID)).want(200)
	created := f.admin.send(saveAlarm, alarmOn("DEVICE", fan, `,"type":"Slip","severity":"MINOR"`)).at("createdTime")
	ofBelt := "DEVICE/" + belt.String()
	for query, want := range map[string]string{
		"alarms?": "Overheat Jam Slip",
		"alarms?sortProperty=type&sortOrder=desc":         "Slip Overheat Jam",
		"alarms?searchStatus=active&fetchOriginator=true": "Jam Slip",
		"alarms?status=ACTIVE_UNACK":                      "Slip",
		"alarms?textSearch=criT":                          "Overheat",
		"alarms?textSearch=ve_ack":                        "Jam",
		"alarms?assigneeId=" + f.admin.user.ID.String():   "Jam",
		"alarms?endTime=1":                                "",
		"v2/alarms?statusList=ACTIVE,UNACK":               "Slip",
		"v2/alarms?statusList=ANY,ACK":                    "Overheat Jam Slip",
		"v2/alarms?statusList=CLEARED_UNACK,ACTIVE_ACK":   "Overheat Jam",
		"v2/alarms?severityList=MINOR&severityList=major": "Jam Slip",
		"v2/alarms?typeList=Jam,Overheat&statusList=":     "Overheat Jam",
		"v2/alarms?typeList=Slip&startTime=" + created:    "Slip",
		"alarm/" + ofBelt + "?":                           "Overheat Jam",
		"v2/alarm/" + ofBelt + "?statusList=CLEARED":      "Overheat",
		"alarm/CUSTOMER/" + f.customer.String() + "?":     "Overheat",
		"alarm/types?": "Jam Overheat Slip",
		"alarm/types?sortOrder=DESC&textSearch=A": "Overheat Jam",
	} {
		var page db.Page[struct{ Type string }]
		err := json.Unmarshal(f.admin.send("GET /api/"+query+"&pageSize=9&page=0", "").want(200).Body.Bytes(), &page)
		got := strings.Join(db.MapPage(page, func(item struct{ Type string }) string { return item.Type }).Data, " ")
		if err != nil || got != want || int(page.TotalElements) != len(page.Data) {
			t.Errorf("%s gives %q of %d, %v; want %q", query, got, page.TotalElements, err, want)
		}
	}
	highest := "GET /api/alarm/highestSeverity/" + ofBelt
	f.run([]exchange{
		{f.admin, "GET /api/alarms?pageSize=1&status=ACTIVE_ACK&searchStatus=ANY", "", 400, "not both"},
		{f.admin, "GET /api/v2/alarms?pageSize=1&statusList=OPEN", "", 400, "OPEN"},
		{f.admin, "GET /api/v2/alarms?pageSize=1&severityList=DIRE", "", 400, "DIRE"},
		{f.admin, "GET /api/alarms?pageSize=1&assigneeId=me", "", 400, "assigneeId"},
		{f.admin, "GET /api/alarm/BELT/" + belt.String() + "?pageSize=1", "", 400, "entityType"},
		{f.admin, "GET /api/alarms", "", 400, "pageSize"},
		{f.admin, highest, "", 200, `"CRITICAL"`},
		{f.customerUser, highest + "?searchStatus=ACTIVE", "", 200, `"MAJOR"`},
		{f.stranger, highest, "", 403, ""},
		{f.customerUser, "GET /api/v2/alarm/DEVICE/" + fan.String() + "?pageSize=1", "", 403, ""},
		{f.customerUser, "GET /api/alarms?pageSize=1", "", 200, `"totalElements":2`},
		{f.customerUser, "GET /api/alarm/types?pageSize=1", "", 200, `"entityType":"ALARM","type":"Jam"}],"totalPages":2`},
		{f.stranger, "GET /api/alarm/types?pageSize=1", "", 200, `"totalElements":0`},
	})
	if body := f.admin.send(highest+"?status=CLEARED_ACK", "").want(200).Body; body.Len() > 0 {
		t.Errorf("the highest severity of no alarms is %s", body)
	}
}
