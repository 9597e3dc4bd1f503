package rest

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/model"
)

const pumpFilter = `"entityFilter":{"type":"deviceType","deviceTypes":["pump"],"deviceNameFilter":""}`

func TestQueriesAnswerInThingsBoardsForm(t *testing.T) {
	f := newFixture(t)
	pump, fan := f.addDevice(entity.Device{Name: "P1", Type: "pump"}), f.addDevice(entity.Device{Name: "F1", Type: "fan"})
	id := fmt.Sprintf(`{"entityType":"DEVICE","id":"%s"}`, pump.ID)
	const fast = pumpFilter + `,"keyFilters":[{"key":{"type":"TIME_SERIES","key":"rpm"},"valueType":"NUMERIC",
		"predicate":{"type":"COMPLEX","operation":"OR","predicates":[
		{"type":"NUMERIC","operation":"GREATER","value":{"defaultValue":900,"userValue":null,"dynamicValue":null}}]}}]`
	const find = `{` + fast + `,"pageLink":{"page":0,"pageSize":50,"textSearch":null,"sortOrder":null},
		"latestValues":[{"type":"TIME_SERIES","key":"rpm"},{"type":"TIME_SERIES","key":"flow"}]}`
	const latest = `"latest":{"TIME_SERIES":{"flow":{"ts":0,"value":""},"rpm":{"ts":1767225600000,"value":"1480"}}}`
	admin, pumpID := auth.Internal(f.tenant), *model.IDOf(auth.TypeDevice, pump.ID)
	if err := errors.Join(
		f.Readings.Save(t.Context(), admin, pumpID, []model.Reading{{Key: "rpm", Time: 1767225600e9, Value: model.Int(1480)}}),
		f.Readings.Save(t.Context(), admin, *model.IDOf(auth.TypeDevice, fan.ID), []model.Reading{{Key: "noise", Time: 1767225600e9, Value: model.Int(60)}}),
		f.Attributes.Save(t.Context(), admin, pumpID, model.ServerScope, []model.Datum{{Key: "floor", Value: model.Int(2)}}),
	); err != nil {
		t.Fatal(err)
	}
	f.run([]exchange{
		{f.admin, "POST /api/alarm", `{"type":"Dry","severity":"MAJOR","originator":` + id + `}`, 200, ""},

		{f.admin, "POST /api/entitiesQuery/find", find, 200, `{"data":[{"entityId":` + id + `,` + latest + `,"timeseries":{},"aggLatest":{}}],"totalPages":1,"totalElements":1,"hasNext":false}`},
		{f.customerUser, "POST /api/entitiesQuery/find", find, 200, `{"data":[],"totalPages":0,"totalElements":0,"hasNext":false}`},
		{f.admin, "POST /api/entitiesQuery/find", `{` + fast + `,"pageLink":{"page":9000000000000000000,"pageSize":9000000000000000000}}`, 200, `"data":[],"totalPages":1,`},
		{f.admin, "POST /api/entitiesQuery/count", `{` + fast + `}`, 200, "1"},
		{f.admin, "POST /api/entitiesQuery/find/keys?timeseries=true&attributes=True", find, 200, `{"entityTypes":["DEVICE"],"timeseries":["rpm"],"attribute":["floor"]}`},
		{f.admin, "POST /api/entitiesQuery/find/keys?timeseries=false&attributes=true&scope=SHARED_SCOPE", find, 200, `"timeseries":[],"attribute":[]`},
		{f.stranger, "POST /api/entitiesQuery/find/keys?timeseries=true&attributes=true", find, 200, `{"entityTypes":[],"timeseries":[],"attribute":[]}`},
		{f.admin, "POST /api/alarmsQuery/find", find, 200, `"originatorDisplayName":"P1","assignee":null,"entityId":` + id + `,` + latest},
		{f.admin, "POST /api/alarmsQuery/count", `{"statusList":["ACTIVE"]}`, 200, "1"},
		{f.stranger, "POST /api/alarmsQuery/count", `{}`, 200, "0"},
		{f.admin, "GET /api/deviceProfile/devices/keys/timeseries", "", 200, `["noise","rpm"]`},
		{f.admin, "GET /api/deviceProfile/devices/keys/timeseries?deviceProfileId=" + fan.ProfileID.String(), "", 200, `["noise"]`},
		{f.admin, "GET /api/deviceProfile/devices/keys/attributes?deviceProfileId=" + pump.ProfileID.String(), "", 200, `["floor"]`},
		{f.stranger, "GET /api/deviceProfile/devices/keys/attributes?deviceProfileId=" + pump.ProfileID.String(), "", 403, ""},
		{f.admin, "GET /api/deviceProfile/devices/keys/attributes?deviceProfileId=" + uuid.NewString(), "", 404, ""},
	})
}

func TestBadQueriesNameTheField(t *testing.T) {
	f := newFixture(t)
	const sound = `{"key":{"type":"ATTRIBUTE","key":"a"},"predicate":{"type":"BOOLEAN","operation":"EQUAL","value":{"defaultValue":true}}}`
	filters := func(old, with string) string { return `"keyFilters":[` + strings.Replace(sound, old, with, 1) + `]` }
	for members, field := range map[string]string{
		`"entityFilter":{"type":"pumps"}`:                                       "entityFilter.type",
		`"entityFilter":{"type":"assetType"}`:                                   "entityFilter.assetTypes",
		`"entityFilter":{"type":"entityType","entityType":"PUMP"}`:              "entityFilter.entityType",
		`"entityFilter":{"type":"singleEntity"}`:                                "entityFilter.singleEntity",
		`"entityFilter":{"type":"entityList","entityList":["p1"]}`:              "entityList",
		`"entityFilter":{"type":"relationsQuery"}`:                              "entityFilter.direction",
		`"entityFilter":{"type":"assetSearchQuery","direction":"TO"}`:           "entityFilter.rootEntity",
		`"pageLink":{"pageSize":0}`:                                             "pageLink.pageSize",
		`"pageLink":{"pageSize":1,"page":-1}`:                                   "pageLink.page",
		`"pageLink":{"pageSize":1,"sortOrder":{"key":{"type":"ENTITY_FIELD"}}}`: "pageLink.sortOrder.key.key",
		`"latestValues":[{"type":"TELEMETRY","key":"a"}]`:                       "latestValues[0].type",
		`"latestValues":[{"type":"ATTRIBUTE","key":"\u0000"}]`:                  "latestValues[0].key",
		filters("ATTRIBUTE", "ENTITY_FIELD"):                                    "keyFilters[0].key.key",
		filters("EQUAL", "LESS"):                                                "keyFilters[0].predicate.operation",
		filters(`"defaultValue":true`, `"dynamicValue":{"sourceType":"ME"}`):    "keyFilters[0].predicate.value.dynamicValue.sourceType",
		`"keyFilters":[` + strings.Repeat(sound+",", 32) + sound + `]`:          "over 32 filters",
	} {
		for _, line := range []string{"POST /api/entitiesQuery/find", "POST /api/alarmsQuery/find"} {
			f.admin.send(line, `{`+pumpFilter+`,"pageLink":{"pageSize":1},`+members+`}`).want(400, field, `"errorCode":31`)
		}
	}
	f.admin.send("POST /api/alarmsQuery/count", `{"statusList":["OPEN"]}`).want(400, "OPEN")
	f.admin.send("POST /api/entitiesQuery/find/keys?scope=ALL", `{`+pumpFilter+`}`).want(400, "scope")
}
