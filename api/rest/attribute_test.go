package rest

import (
	"testing"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/model"
)

const attributesAt = " /api/plugins/telemetry/"

func TestAttributeRoutes(t *testing.T) {
	f := newFixture(t)
	id := f.addDevice(entity.Device{Name: "pump"}).ID
	pump, short := attributesAt+"DEVICE/"+id.String(), attributesAt+id.String()
	err := f.db.Write(t.Context(), func(tx *db.Tx) error {
		return f.Attributes.Put(tx, auth.DeviceSubject(f.Entities.Directory.Device(id)), model.ClientScope, []model.Datum{{Key: "lot", Ts: 7, Value: model.Int(1)}})
	})
	if err != nil {
		t.Fatal(err)
	}
	f.run([]exchange{
		{f.admin, "POST" + pump + "/attributes/SERVER_SCOPE", `{"lot":"000731","firmware":"3.10","temp":"21.5"}`, 200, ""},
		{f.admin, "POST" + pump + "/SERVER_SCOPE", `{serial:9007199254740993,"a,b":{"z":1.50,"a":[]}}`, 200, ""},
		{f.admin, "POST" + short + "/SHARED_SCOPE", `{"gain":2.0}`, 200, ""},
		{f.admin, "GET" + pump + "/keys/attributes", "", 200, `["a,b","firmware","gain","lot","serial","temp"]`},
		{f.admin, "GET" + pump + "/keys/attributes/SHARED_SCOPE", "", 200, `["gain"]`},
		{f.admin, "GET" + pump + "/values/attributes/CLIENT_SCOPE", "", 200, `[{"lastUpdateTs":7,"key":"lot","value":1}]`},
		{f.admin, "GET" + pump + "/values/attributes/SERVER_SCOPE?keys=gain", "", 200, `[]`},
		{f.admin, "GET" + pump + "/values/attributes?key=a,b&keys=lot", "", 200, `"key":"a,b","value":{"z":1.50,"a":[]}}]`},
	})
	f.admin.send("GET"+pump+"/values/attributes?keys=lot,firmware,temp&keys=serial,gain", "").want(200,
		`"lot","value":1}`, `"value":"000731"}`, `"value":"3.10"}`, `"value":21.5}`, `"value":9007199254740993}`, `"value":2.0}`)
	f.run([]exchange{
		{f.admin, "DELETE" + pump + "/SERVER_SCOPE?keys=lot,temp,missing", "{}", 200, ""},
		{f.admin, "DELETE" + short + "/CLIENT_SCOPE?key=lot", "", 200, ""},
		{f.admin, "GET" + pump + "/keys/attributes", "", 200, `["a,b","firmware","gain","serial"]`},
	})
}

func TestBadAttributeRequestsGetBareErrors(t *testing.T) {
	f := newFixture(t)
	pump := attributesAt + "DEVICE/" + f.addDevice(entity.Device{Name: "pump"}).ID.String()
	save := "POST" + pump + "/SERVER_SCOPE"
	f.run([]exchange{
		{f.admin, save, `{}`, 400, "no attributes"},
		{f.admin, save, ``, 400, ""},
		{f.admin, save, `[1]`, 400, "expected an object"},
		{f.admin, save, `{"a":1,"":2}`, 400, "blank key"},
		{f.admin, save, `{"a":1,"b\u0000":2}`, 400, "NUL"},
		{f.admin, "POST" + pump + "/CLIENT_SCOPE", `{"a":1}`, 400, "only by the device"},
		{f.admin, "POST" + pump + "/ANY", `{"a":1}`, 400, `scope "ANY"`},
		{f.admin, "GET" + pump + "/values/attributes/ANY", "", 400, `scope "ANY"`},
		{f.admin, "GET" + pump + "/keys/attributes/ANY", "", 400, `scope "ANY"`},
		{f.admin, "DELETE" + pump + "/ANY?keys=a", "", 400, `scope "ANY"`},
		{f.admin, "DELETE" + pump + "/SERVER_SCOPE", "", 400, "keys is required"},
		{f.admin, "GET" + attributesAt + "KETTLE/" + uuid.NewString() + "/keys/attributes", "", 400, "entityType"},
		{f.admin, "POST" + attributesAt + uuid.NewString() + "/SERVER_SCOPE", `{"a":1}`, 404, "not found"},
	})
	if got := f.admin.send(save, `{"a":1,"b":null}`).want(400).Body.String(); got != `"b" is null` {
		t.Errorf("a null gives %s", got)
	}
	f.admin.send("GET"+pump+"/keys/attributes", "").want(200, "[]")
}
