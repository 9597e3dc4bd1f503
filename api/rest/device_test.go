package rest

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/model"
)

func idJSON(entityType string, id any) string {
	return fmt.Sprintf(`{"entityType":%q,"id":"%s"}`, entityType, id)
}

func (r response) wantJSON(want string) {
	r.t.Helper()
	var got, wanted any
	if err := json.Unmarshal(r.Body.Bytes(), &got); err != nil || json.Unmarshal([]byte(want), &wanted) != nil {
		r.t.Fatalf("%s: cannot compare %s with %s", r.request, r.Body, want)
	}
	if diff := cmp.Diff(wanted, got); diff != "" {
		r.t.Errorf("%s (-want +got):\n%s", r.request, diff)
	}
}

func TestDeviceHasThingsBoardsShape(t *testing.T) {
	f := newFixture(t)
	created := f.admin.send("POST /api/device?accessToken=crusher-token",
		`{"name":"Crusher","type":"mill","label":null,"id":null,"version":null,"novel":1,"additionalInfo":{"gateway":true}}`).want(200)
	want := `{"id":` + idJSON("DEVICE", created.at("id.id")) + `,"createdTime":` + created.at("createdTime") + `,
		"tenantId":` + idJSON("TENANT", f.tenant) + `,"customerId":` + idJSON("CUSTOMER", model.Nobody) + `,
		"deviceProfileId":` + idJSON("DEVICE_PROFILE", f.Entities.Directory.ProfileByName(f.tenant, "mill").ID) + `,
		"name":"Crusher","type":"mill","label":null,"version":1,"firmwareId":null,"softwareId":null,"externalId":null,
		"deviceData":{"configuration":{"type":"DEFAULT"},"transportConfiguration":{"type":"DEFAULT"}},"additionalInfo":{"gateway":true}}`
	created.wantJSON(want)
	f.admin.send("GET /api/device/"+created.at("id.id"), "").wantJSON(want)
	f.admin.send("GET /api/tenant/devices?deviceName=Crusher", "").wantJSON(want)
	f.admin.send("GET /api/tenant/devices?pageSize=5&page=0", "").wantJSON(`{"data":[` + want + `],"totalPages":1,"totalElements":1,"hasNext":false}`)
	f.admin.send("POST /api/device", want).wantJSON(strings.Replace(want, `"version":1`, `"version":2`, 1))
	if device := f.Entities.Directory.DeviceByToken("crusher-token"); device == nil || !device.Gateway {
		t.Errorf("the directory has %+v, want a gateway", device)
	}
}

func TestSavingDevices(t *testing.T) {
	f := newFixture(t)
	id := f.addDevice(entity.Device{Name: "Belt", Label: new("north"), AccessToken: "taken", AdditionalInfo: []byte(`{"aliases":["B-1"]}`)}).ID
	belt := `{"id":` + idJSON("DEVICE", id) + `,"name":"Belt"`
	foreignProfile := idJSON("DEVICE_PROFILE", f.Entities.Directory.ProfileByName(f.otherTenant, "default").ID)
	const save = "POST /api/device"
	f.run([]exchange{
		{f.admin, save, `{"name":"Belt"}`, 400, "Device with such name already exists"},
		{f.stranger, save, `{"name":"Belt"}`, 200, `"type":"default"`},
		{f.admin, save, `{}`, 400, "name"},
		{f.admin, save, `{"name":null}`, 400, "name"},
		{f.admin, save, `null`, 400, "body"},
		{f.admin, save, `{"name":" "}`, 400, "name is blank"},
		{f.admin, save, `{"name":7}`, 400, "name: expected string"},
		{f.admin, save, `{"name":"a\u0000b"}`, 400, "name holds a control character"},
		{f.admin, save, `{"name":"x","label":"<script>"}`, 400, "label holds markup"},
		{f.admin, save, `{"name":"x","type":"a\u0000"}`, 400, "type holds"},
		{f.admin, save, `{"name":"x","deviceData":5}`, 400, "deviceData"},
		{f.admin, save, `{"name":"x","id":{"id":"7"}}`, 400, "id.id"},
		{f.admin, save, `{"name":"x","id":` + idJSON("DEVICE", uuid.New()) + `}`, 404, `"errorCode":32`},
		{f.admin, save, `{"name":"x","deviceProfileId":` + idJSON("DEVICE_PROFILE", uuid.New()) + `}`, 400, "deviceProfileId"},
		{f.admin, save, `{"name":"x","deviceProfileId":` + foreignProfile + `}`, 403, `"errorCode":20`},
		{f.stranger, save, `{"name":"x","customerId":` + idJSON("CUSTOMER", f.customer) + `}`, 400, "customerId"},
		{f.admin, save, `{"name":"x","additionalInfo":{"aliases":"B"}}`, 400, "additionalInfo.aliases"},
		{f.admin, save, `{"name":"x","additionalInfo":{"aliases":[""]}}`, 400, "aliases[0] is blank"},
		{f.admin, save, `{"name":"x","additionalInfo":{"aliases":["b-1 "]}}`, 400, `device \"Belt\"`},
		{f.admin, save, `{"name":"x","additionalInfo":{"aliases":["BELT"]}}`, 400, `device \"Belt\"`},
		{f.admin, save, `{"name":"b-1"}`, 400, "already an alias"},
		{f.admin, save + "?accessToken=%20x", `{"name":"x"}`, 400, "accessToken"},
		{f.stranger, save + "?accessToken=taken", `{"name":"x","type":"half-made"}`, 400, "already assigned"},
		{f.stranger, "GET /api/tenant/devices?deviceName=x", "", 404, "[x] is not found"},
		{f.stranger, "GET /api/deviceProfiles?pageSize=9", "", 200, `"totalElements":1`},
		{f.admin, save, belt + `,"version":1}`, 200, `"label":null`},
		{f.admin, save, belt + `,"version":1}`, 409, `"errorCode":35`},
		{f.admin, save, belt + `}`, 200, `"version":3`},
		{f.admin, save, `{"name":"b-1"}`, 200, `"version":1`},
		{f.admin, "DELETE /api/device/" + id.String(), "{}", 200, ""},
		{f.admin, "GET /api/device/" + id.String(), "", 404, "Device with id [" + id.String() + "] is not found"},
		{f.admin, save + "?accessToken=taken", `{"name":"Belt"}`, 200, ""},
	})
}

func TestListingDevices(t *testing.T) {
	f := newFixture(t)
	for _, name := range []string{"pump 2", "Ölpumpe", "50%", "pump 1"} {
		f.addDevice(entity.Device{Name: name, Type: name[:2]})
	}
	f.addDevice(entity.Device{Name: "fan", Label: new("by the PUMP")})
	f.stranger.send("POST /api/device", `{"name":"pump 3"}`).want(200)
	for query, want := range map[string]string{
		"pageSize=9&page=0":                          "pump 2,Ölpumpe,50%,pump 1,fan",
		"pageSize=2&page=1":                          "50%,pump 1",
		"pageSize=2&page=9223372036854775807":        "",
		"pageSize=9223372036854775807&textSearch=öL": "Ölpumpe",
		"pageSize=9&textSearch=%25":                  "50%",
		"pageSize=9&textSearch=p_mp":                 "",
		"pageSize=9&type=pu&sortProperty=name":       "pump 1,pump 2",

		"pageSize=9&textSearch=Pump&sortProperty=createdTime&sortOrder=desc": "fan,pump 1,Ölpumpe,pump 2",
	} {
		var page struct{ Data []struct{ Name string } }
		_ = json.Unmarshal(f.admin.send("GET /api/tenant/devices?"+query, "").want(200).Body.Bytes(), &page)
		var names []string
		for _, device := range page.Data {
			names = append(names, device.Name)
		}
		if got := strings.Join(names, ","); got != want {
			t.Errorf("%s lists %q, want %q", query, got, want)
		}
	}
	const list = "GET /api/tenant/devices?"
	f.run([]exchange{
		{f.admin, list + "pageSize=2&page=1", "", 200, `"totalPages":3,"totalElements":5,"hasNext":true`},
		{f.admin, list + "pageSize=2&page=3", "", 200, `{"data":[],"totalPages":3,"totalElements":5,"hasNext":false}`},
		{f.admin, list, "", 400, "pageSize"},
		{f.admin, list + "pageSize=many", "", 400, "pageSize"},
		{f.admin, list + "pageSize=1&page=-1", "", 400, "page must"},
		{f.admin, list + "pageSize=1&sortProperty=name%3BDROP", "", 400, "active, createdTime, customerTitle, deviceProfileName, label, name, type"},
		{f.admin, list + "pageSize=1&sortProperty=name&sortOrder=up", "", 400, "sortOrder"},
		{f.admin, list + "deviceName=a%00", "", 400, "deviceName"},
		{f.admin, list + "pageSize=1&type=%FF", "", 400, "type"},
	})
}

func TestCredentials(t *testing.T) {
	f := newFixture(t)
	var revoked []string
	f.Entities.OnRevoked(func(device uuid.UUID) { revoked = append(revoked, device.String()) })
	f.addDevice(entity.Device{Name: "other", AccessToken: "taken"})
	device := f.addDevice(entity.Device{Name: "scale"})
	read := f.admin.send("GET /api/device/"+device.ID.String()+"/credentials", "")
	stored := `{"id":{"id":"` + read.at("id.id") + `"},"createdTime":` + read.at("createdTime") + `,"version":1,"deviceId":` + idJSON("DEVICE", device.ID) +
		`,"credentialsType":"ACCESS_TOKEN","credentialsId":"` + device.AccessToken + `","credentialsValue":null}`
	read.wantJSON(stored)
	with := func(old, replacement string) string { return strings.Replace(stored, old, replacement, 1) }
	const save = "POST /api/device/credentials"
	f.run([]exchange{
		{f.admin, save, with("ACCESS_TOKEN", "PIGEON"), 400, "credentialsType must be one of"},
		{f.admin, save, with(device.AccessToken, "taken"), 400, "already assigned"},
		{f.admin, save, with(device.AccessToken, ""), 400, "credentialsId"},
		{f.admin, save, with(read.at("id.id"), uuid.NewString()), 400, "id is not"},
		{f.admin, save, `{"credentialsType":"ACCESS_TOKEN","credentialsId":"x"}`, 400, "deviceId"},
		{f.stranger, save, stored, 403, ""},
		{f.admin, save, with(device.AccessToken, "fresh"), 200, `"version":2`},
		{f.admin, save, stored, 409, ""},
	})
	directory := f.Entities.Directory
	if len(device.AccessToken) != 20 || directory.DeviceByToken(device.AccessToken) != nil || directory.DeviceByToken("fresh").ID != device.ID {
		t.Errorf("token %q was not replaced", device.AccessToken)
	}
	f.admin.send("DELETE /api/device/"+device.ID.String(), "").want(200)
	if want := []string{device.ID.String(), device.ID.String()}; !cmp.Equal(revoked, want) || directory.DeviceByToken("fresh") != nil {
		t.Errorf("revoked %v, want %v", revoked, want)
	}
}

func TestCustomerUserReachesOnlyAssignedDevices(t *testing.T) {
	f := newFixture(t)
	assigned, other := f.addDevice(entity.Device{Name: "truck", CustomerID: f.customer}).ID.String(), f.addDevice(entity.Device{Name: "gate"}).ID.String()
	customer := `"customerId":` + idJSON("CUSTOMER", f.customer)
	truck := `{"id":` + idJSON("DEVICE", assigned) + `,"name":"truck",`
	const save = "POST /api/device"
	f.run([]exchange{
		{f.customerUser, save, truck + customer + `,"label":"mine"}`, 200, "mine"},
		{f.customerUser, save, truck + `"label":"given away"}`, 403, ""},
		{f.customerUser, save, truck + customer + `,"additionalInfo":{"gateway":true}}`, 403, ""},
		{f.customerUser, save, truck + customer + `,"type":"new profile"}`, 403, ""},
		{f.customerUser, save, `{"name":"new",` + customer + `}`, 403, ""},
		{f.customerUser, save, `{"id":` + idJSON("DEVICE", other) + `,"name":"gate",` + customer + `}`, 403, ""},
		{f.customerUser, "GET /api/device/" + other, "", 403, ""},
		{f.customerUser, "GET /api/device/" + other + "/credentials", "", 403, ""},
	})
}

func TestEveryTypeOfCredentials(t *testing.T) {
	f := newFixture(t)
	revoked := 0
	f.Entities.OnRevoked(func(uuid.UUID) { revoked++ })
	device := f.addDevice(entity.Device{Name: "scale"})
	save := func(credentialsType, value string) response {
		return f.admin.send("POST /api/device/credentials", fmt.Sprintf(`{"deviceId":{"id":"%s"},"credentialsType":%q,"credentialsValue":%q}`, device.ID, credentialsType, value))
	}
	rows := []struct{ credentialsType, value, id string }{
		{"MQTT_BASIC", `{"userName":"u","password":"1"}`, "u"},
		{"MQTT_BASIC", `{"userName":"u","password":"2"}`, "u"},
		{"MQTT_BASIC", `{"clientId":"c","userName":null}`, "263ab762270d3b73d3e2cddf9acc893bb6bd41110347e5d5e4bd1d3c128ea90a"},
		{"MQTT_BASIC", `{"clientId":"c","userName":"u"}`, "29cd886b96af386fd43e35097f8228b97209711642b8b65ebf118b288accb0ea"},
		{"X509_CERTIFICATE", "-----BEGIN CERTIFICATE-----\r\nQUJD\nREVG\n-----END CERTIFICATE-----\n", "ad6785458aa0ef258323d41701e814d94b2973c7654d951c71f98ab01d06244c"},
		{"LWM2M_CREDENTIALS", `{"client":{"securityConfigClientMode":"NO_SEC","endpoint":"e"}}`, "e"},
		{"LWM2M_CREDENTIALS", `{"client":{"securityConfigClientMode":"PSK","endpoint":"e","identity":"i"}}`, "i"},
	}
	for _, row := range rows {
		save(row.credentialsType, row.value).want(200, `"credentialsId":"`+row.id+`"`)
		save(row.credentialsType, row.value).want(200)
		if f.Entities.Directory.DeviceByToken(row.id) != nil || f.Entities.Directory.DeviceByToken(device.AccessToken) != nil {
			t.Errorf("with %s the device still has a token", row.value)
		}
	}
	if revoked != len(rows) {
		t.Errorf("%d changes revoked %d times", len(rows), revoked)
	}
	save("MQTT_BASIC", `{"password":"p"}`).want(400, "clientId or a userName")
	save("MQTT_BASIC", `{"clientId":"c","password":"p"}`).want(400, "userName")
	save("MQTT_BASIC", `{"userName":"\u0000"}`).want(400, "credentialsValue")
	save("X509_CERTIFICATE", "-----BEGIN PRIVATE KEY-----\nQUJD").want(400, "PEM")
	save("LWM2M_CREDENTIALS", `[]`).want(400, "client.endpoint")
}

func TestDeviceWithCredentialsIsAtomic(t *testing.T) {
	f := newFixture(t)
	const save, token = "POST /api/device-with-credentials", `"credentials":{"credentialsType":"ACCESS_TOKEN","credentialsId":"shared"}`
	id := f.create("device-with-credentials", `{"device":{"name":"first"},`+token+`}`)
	f.run([]exchange{
		{f.admin, save, `{"device":{"name":"second"},` + token + `}`, 400, "already assigned"},
		{f.admin, save, `{"device":{"name":"second"}}`, 400, "credentials"},
		{f.admin, "GET /api/tenant/devices?deviceName=second", "", 404, ""},
	})
	if found := f.Entities.Directory.DeviceByToken("shared"); found == nil || found.ID.String() != id || f.Entities.Directory.DeviceByName(f.tenant, "second") != nil {
		t.Errorf("the token finds %+v", found)
	}
}

func TestSavesKeepActivity(t *testing.T) {
	f := newFixture(t)
	busy := f.create("device", `{"name":"busy"}`)
	f.create("device", `{"name":"idle","active":true}`)
	f.exec("UPDATE device SET active = TRUE WHERE id = ?", busy)
	f.create("device", `{"id":{"id":"`+busy+`"},"name":"busy"}`)
	const list = "GET /api/tenant/deviceInfos?pageSize=5&active="
	f.admin.send(list+"true", "").want(200, `"name":"busy"`, `"active":true`, `"totalElements":1`)
	f.admin.send(list+"false", "").want(200, `"name":"idle"`, `"active":false`, `"totalElements":1`)
	f.admin.send(list+"maybe", "").want(400, "active")
}

func TestDevicesSortByTheCurrentTitleOfTheirCustomer(t *testing.T) {
	f := newFixture(t)
	customer := f.saveCustomer(entity.Customer{Title: "Zinc"})
	f.addDevice(entity.Device{Name: "smelter", CustomerID: customer.ID})
	f.addDevice(entity.Device{Name: "truck", CustomerID: f.customer})
	const first = "GET /api/tenant/deviceInfos?pageSize=1&sortProperty=customerTitle"
	f.admin.send(first, "").want(200, "truck")
	customer.Title = "Alum"
	f.saveCustomer(customer)
	f.admin.send(first, "").want(200, "smelter")
}

func TestMovingADeviceToAnotherTenant(t *testing.T) {
	f := newFixture(t)
	device := f.addDevice(entity.Device{Name: "hub", Type: "hubs", CustomerID: f.customer, AdditionalInfo: []byte(`{"gateway":true,"aliases":["h"],"note":1}`)})
	twin := f.addDevice(entity.Device{Name: "twin"})
	f.stranger.send("POST /api/device", `{"name":"twin"}`).want(200)
	move := func(tenant, device uuid.UUID) string {
		return fmt.Sprintf("POST /api/tenant/%s/device/%s", tenant, device)
	}
	f.run([]exchange{
		{f.stranger, move(f.otherTenant, device.ID), "", 403, ""},
		{f.admin, move(uuid.New(), device.ID), "", 404, "Tenant"},
		{f.admin, move(f.otherTenant, twin.ID), "", 400, "already exists"},
		{f.admin, move(f.otherTenant, device.ID), "", 200, `"additionalInfo":{"note":1}`},
		{f.admin, "GET /api/device/" + device.ID.String(), "", 403, ""},
		{f.stranger, "GET /api/device/" + device.ID.String(), "", 200, model.Nobody.String()},
	})
	moved := f.Entities.Directory.DeviceByToken(device.AccessToken)
	if moved.TenantID != f.otherTenant || moved.Gateway || moved.ProfileID != f.Entities.Directory.ProfileByName(f.otherTenant, "hubs").ID {
		t.Errorf("the directory has %+v", moved)
	}
	f.wantColumn("SELECT type FROM pending_event WHERE originator_id = ? ORDER BY seq", device.ID, "ENTITY_CREATED", "ENTITY_ASSIGNED_TO_TENANT", "ENTITY_ASSIGNED_FROM_TENANT")
}
