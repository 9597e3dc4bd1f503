package rest

import (
	"errors"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/logbook"
)

func TestAuditLogRoutes(t *testing.T) {
	f := newFixture(t)
	id := f.addDevice(entity.Device{Name: "pump", CustomerID: f.customer}).ID.String()
	f.customerUser.send("POST"+attributesAt+id+"/SERVER_SCOPE", `{"limit":80}`).want(200)
	f.admin.send("DELETE /api/device/"+id, "").want(200)
	f.exec("UPDATE audit_log SET created_time = 1000 WHERE action_type = 'ATTRIBUTES_UPDATED'")

	const logs = "GET /api/audit/logs"
	ofPump := logs + "/entity/DEVICE/" + id + "?pageSize=5"
	f.admin.send(logs+"/user/"+f.customerUser.user.ID.String()+"?pageSize=5&actionTypes=ATTRIBUTES_UPDATED", "").want(200,
		`"totalElements":1,`, `"entityId":{"entityType":"DEVICE","id":"`+id+`"},"entityName":"pump"`, `"userName":"driver@example.com"`,
		`"attributes":{"limit":80}`, `"scope":"SERVER_SCOPE"`, `"actionStatus":"SUCCESS"`)
	if got := f.admin.send(ofPump+"&sortProperty=createdTime&sortOrder=DESC", "").at("data.0.actionType"); got != "DELETED" {
		t.Errorf("the newest entry is %s", got)
	}
	f.run([]exchange{
		{f.admin, ofPump, "", 200, `"totalElements":3,`},
		{f.admin, ofPump + "&actionTypes=added,DELETED", "", 200, `"totalElements":2,`},
		{f.admin, ofPump + "&startTime=1001", "", 200, `"totalElements":2,`},
		{f.admin, logs + "?pageSize=5&startTime=1000&endTime=1000", "", 200, `"totalElements":1,`},
		{f.admin, logs + "?pageSize=5&textSearch=PUMP", "", 200, `"totalElements":3,`},
		{f.admin, logs + "/customer/" + f.customer.String() + "?pageSize=5&textSearch=device", "", 200, `"totalElements":3,`},
		{f.admin, logs + "/customer/" + f.tenant.String() + "?pageSize=5", "", 200, `"totalElements":0,`},
		{f.admin, logs, "", 400, "pageSize"},
		{f.stranger, ofPump, "", 200, `"totalElements":0,`},
		{f.customerUser, ofPump, "", 403, ""},
		{f.sysAdmin, ofPump, "", 403, ""},
	})
}

func (f *fixture) wantRows(want int64, table, condition string, args ...any) {
	f.t.Helper()
	var count int64
	if err := f.db.Read(f.t.Context()).Table(table).Where(condition, args...).Count(&count).Error; err != nil || count != want {
		f.t.Errorf("%s has %d rows where %s, want %d: %v", table, count, condition, want, err)
	}
}

func TestEventRoutes(t *testing.T) {
	f := newFixture(t)
	id := f.addDevice(entity.Device{Name: "pump"}).ID
	pump := auth.DeviceSubject(f.Entities.Directory.Device(id))
	err := f.db.Write(t.Context(), func(tx *db.Tx) error {
		return errors.Join(
			logbook.Record(tx, pump, logbook.Error, map[string]any{"method": "parse", "error": "Cut short\x00"}),
			logbook.Record(tx, pump, logbook.Error, map[string]any{"method": "validate", "error": strings.Repeat("温", 5000)}),
			logbook.Record(tx, pump, logbook.Lifecycle, map[string]any{"event": "STARTED", "success": false}),
			logbook.Record(tx, pump, logbook.Stats, map[string]any{"messagesProcessed": 12, "errorsOccurred": 0}),
		)
	})
	if err != nil {
		t.Fatal(err)
	}
	events, page := " /api/events/DEVICE/"+id.String(), "?pageSize=5&tenantId="+f.tenant.String()
	search := "POST" + events + page
	f.run([]exchange{
		{f.admin, "GET" + events + "/ERROR" + page, "", 200, `温...","method":"validate"}}],"totalPages":1,"totalElements":2,`},
		{f.admin, "GET" + events + "/ERROR" + page + "&endTime=1", "", 200, `"totalElements":0,`},
		{f.admin, "GET" + events + page, "", 200, `"body":{"event":"STARTED","success":false}}]`},
		{f.admin, "GET" + events + "/NEWS" + page, "", 400, "eventType"},
		{f.admin, search, `{"eventType":"ERROR","errorStr":"cut SHORT","notEmpty":true}`, 200, `"method":"parse"}}],"totalPages":1,"totalElements":1,`},
		{f.admin, search, `{"isError":true}`, 200, `"totalElements":2,`},
		{f.admin, search, `{"eventType":"LC_EVENT","status":"Failure"}`, 200, `"totalElements":1,`},
		{f.admin, search, `{"eventType":"LC_EVENT","status":"Success"}`, 200, `"totalElements":0,`},
		{f.admin, search, `{"eventType":"STATS","minMessagesProcessed":12}`, 200, `"totalElements":1,`},
		{f.admin, search, `{"eventType":"STATS","maxMessagesProcessed":11}`, 200, `"totalElements":0,`},
		{f.stranger, search, `{}`, 403, ""},
		{f.customerUser, search, `{}`, 403, ""},
		{f.stranger, "POST" + events + "/clear", `{}`, 403, ""},
		{f.admin, "POST" + events + "/clear", `{"eventType":"ERROR","method":"nothing"}`, 200, ""},
		{f.admin, "POST" + events + "/clear", `{"eventType":"ERROR","method":"parse"}`, 200, ""},
		{f.admin, "POST" + events + "/clear", `{"eventType":"STATS"}`, 200, ""},
		{f.admin, search, `{}`, 200, `"totalElements":2,`},
		{f.admin, "DELETE /api/device/" + id.String(), "", 200, ""},
	})
	f.wantRows(0, "entity_event", "entity_id = ?", id)
}

func TestADeletedTenantLeavesOnlyTheRecordOfItsDeletion(t *testing.T) {
	f := newFixture(t)
	f.admin.send("POST"+attributesAt+f.addDevice(entity.Device{Name: "pump"}).ID.String()+"/SERVER_SCOPE", `{"limit":80}`).want(200)
	f.stranger.send("POST /api/device", `{"name":"kettle"}`).want(200)
	if err := f.Entities.Tenants.Delete(t.Context(), auth.Internal(uuid.Nil), f.tenant); err != nil {
		t.Fatal(err)
	}
	f.wantRows(0, "audit_log", "tenant_id = ? AND NOT (entity_type = 'TENANT' AND action_type = 'DELETED')", f.tenant)
	f.wantRows(0, "attribute", "tenant_id = ?", f.tenant)
	f.wantRows(1, "audit_log", "entity_name = 'kettle'")
}
