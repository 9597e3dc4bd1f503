package rest

import (
	"encoding/json"
	"testing"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/action"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/fieldbus"
	"github.com/millrace/millrace/internal/outbox"
)

func withActions(f *fixture) {
	ports := must(fieldbus.New([]fieldbus.PortConfig{{Name: "siren", Path: "/dev/ttyUSB0", Baud: 9600}}))
	f.Actions = must(action.Open(f.t.Context(), f.db, ports))
	f.Outbox = must(outbox.Open(f.t.Context(), f.db, nil, func() bool { return true }))
}

func TestActionRoutes(t *testing.T) {
	f := newFixture(t, withActions)
	const (
		save  = "POST /api/action"
		start = `{"name":"Sound the siren","alarmType":"Overheat","on":"RAISED",`
		siren = start + `"serial":{"port":"siren","text":"ON ${deviceName}\r\n"}}`
	)
	created := f.admin.send(save, siren).want(200, `"lifetimeMs":60000`)
	id := created.at("id")
	f.run([]exchange{
		{f.admin, save, created.Body.String(), 200, id},
		{f.admin, "GET /api/action/" + id, "", 200, `"text":"ON ${deviceName}\r\n"`},
		{f.admin, save, start + `"id":"` + id + `","serial":null,"rpc":{"method":"set","params":[9007199254740993]}}`, 200, id},
		{f.admin, "GET /api/actions?pageSize=9&textSearch=SIREN", "", 200, `"params":[9007199254740993]},"lifetimeMs"`},
		{f.admin, "GET /api/actions?pageSize=9", "", 200, `"totalElements":1`},

		{f.admin, save, start + `"lifetime":5,"rpc":{"method":"stop"}}`, 400, "lifetime: unexpected"},
		{f.admin, save, start + `"rpc":{"method":"stop","param":1}}`, 400, "rpc.param: unexpected"},
		{f.admin, save, start + `"serial":{"path":"/dev/ttyS0","text":"ON"}}`, 400, "serial.path: unexpected"},
		{f.admin, save, start + `"serial":{"port":"horn","text":"ON"}}`, 400, "use one of siren"},
		{f.admin, save, `{}`, 400, "name is missing"},

		{f.stranger, save, siren, 400, "no port named"},
		{f.stranger, "GET /api/action/" + id, "", 403, ""},
		{f.stranger, "GET /api/actions?pageSize=9", "", 200, `"data":[]`},
		{f.customerUser, save, siren, 403, ""},
		{f.anonymous, "DELETE /api/action/" + id, "", 401, ""},

		{f.admin, "DELETE /api/action/" + id, "", 200, ""},
		{f.admin, "GET /api/action/" + id, "", 404, id},
	})
}

func TestCommandList(t *testing.T) {
	f := newFixture(t, withActions)
	kiln := uuid.New()
	commands := []outbox.Command{
		{TenantID: f.tenant, DeviceID: kiln, Body: json.RawMessage(`{"text":"ON"}`)},
		{TenantID: f.tenant, DeviceID: uuid.New(), Body: json.RawMessage(`{}`)},
	}
	if err := f.db.Write(t.Context(), func(tx *db.Tx) error { return f.Outbox.Add(tx, commands) }); err != nil {
		t.Fatal(err)
	}
	const list = "GET /api/commands?pageSize=9"
	f.admin.send(list+"&deviceId="+kiln.String(), "").want(200, `"body":{"text":"ON"}`, `"totalElements":1`)
	f.run([]exchange{
		{f.admin, list + "&state=QUEUED", "", 200, `"totalElements":2`},
		{f.admin, list + "&state=SENT", "", 200, `"data":[]`},
		{f.admin, list + "&state=LOST", "", 400, "EXPIRED"},
		{f.admin, list + "&deviceId=kiln", "", 400, "deviceId"},
		{f.stranger, list, "", 200, `"data":[]`},
		{f.customerUser, list, "", 403, ""},
	})
}
