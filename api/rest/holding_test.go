package rest

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/model"
)

// create posts body to /api/kind as the tenant's administrator, and gives the new id.
func (f *fixture) create(kind, body string) string {
	f.t.Helper()
	return f.admin.send("POST /api/"+kind, body).want(200).at("id.id")
}

func (f *fixture) saveCustomer(customer entity.Customer) entity.Customer {
	return must(f.Entities.Customers.Save(f.t.Context(), auth.Internal(f.tenant), customer))
}

func (f *fixture) wantColumn(query string, arg any, want ...string) {
	f.t.Helper()
	var got []string
	if err := f.db.Read(f.t.Context()).Raw(query, arg).Scan(&got).Error; err != nil || !slices.Equal(got, want) {
		f.t.Errorf("%s = %q, %v; want %q", query, got, err, want)
	}
}

// forEachHolding gives test a way to write the body of an entity of each kind that a customer can hold.
func forEachHolding(t *testing.T, test func(f *fixture, kind string, body func(name, itsType string) string)) {
	for _, kind := range []string{"device", "asset", "entityView"} {
		t.Run(kind, func(t *testing.T) {
			f := newFixture(t)
			var target string
			if kind == "entityView" {
				target = `,"entityId":` + idJSON("DEVICE", f.addDevice(entity.Device{Name: "target"}).ID)
			}
			test(f, kind, func(name, itsType string) string {
				return fmt.Sprintf(`{"name":%q,"type":%q%s}`, name, itsType, target)
			})
		})
	}
}

func TestHoldingsAreReadListedAndAssigned(t *testing.T) {
	forEachHolding(t, func(f *fixture, kind string, body func(name, itsType string) string) {
		north, south := f.create(kind, body("north", "silo")), f.create(kind, body("south", "tank"))
		customer, other := "/api/customer/"+f.customer.String(), "/api/customer/"+f.saveCustomer(entity.Customer{Title: "Other"}).ID.String()
		one, many, infos := "/"+kind+"/", "/"+kind+"s?pageSize=5&", "/"+kind+"Infos?pageSize=5&"
		byIDs := "GET /api/" + kind + "s?" + kind + "Ids="
		f.run([]exchange{
			{f.admin, "GET /api" + one + "info/" + north, "", 200, `"customerTitle":null,"customerIsPublic":false`},
			{f.admin, "GET /api/tenant/" + kind + "s?" + kind + "Name=south", "", 200, south},
			{f.admin, "GET /api/tenant" + many + "type=tank", "", 200, `"totalElements":1`},
			{f.admin, "DELETE /api/customer" + one + north, "", 400, "isn't assigned"},
			{f.admin, "POST /api/customer/" + uuid.NewString() + one + north, "", 404, "Customer"},
			{f.stranger, "POST " + customer + one + north, "", 403, ""},
			{f.customerUser, "POST " + customer + one + north, "", 403, ""},
			{f.customerUser, "GET /api" + one + "info/" + north, "", 403, ""},
			{f.admin, "POST " + customer + one + north, "{}", 200, `"version":2`},
			{f.admin, "POST " + customer + one + north, "{}", 200, `"version":2`},
			{f.customerUser, "GET /api" + one + "info/" + north, "", 200, `"customerTitle":"Haulier"`},
			{f.customerUser, "GET " + customer + many, "", 200, `"totalElements":1`},
			{f.customerUser, "GET " + customer + infos + "type=silo", "", 200, `"customerTitle":"Haulier"`},
			{f.customerUser, "GET " + customer + infos + "type=tank", "", 200, `"data":[]`},
			{f.customerUser, "GET " + other + many, "", 403, ""},
			{f.stranger, "GET " + customer + infos, "", 403, ""},
			{f.customerUser, "GET /api" + one + "types", "", 200, `"type":"silo"}]`},
			{f.admin, "GET /api" + one + "types", "", 200, `"type":"tank"}]`},
			{f.stranger, "GET /api" + one + "types", "", 200, `[]`},
			{f.stranger, byIDs + north, "", 200, `[]`},
			{f.admin, byIDs + "7", "", 400, kind + "Ids"},
			{f.admin, "POST /api/customer/public" + one + south, "", 200, ""},
			{f.admin, "GET /api" + one + "info/" + south, "", 200, `"customerTitle":"Public","customerIsPublic":true`},
		})
		list := byIDs + south + "," + uuid.NewString() + "&" + kind + "Ids=" + north
		if all, own := f.admin.send(list, ""), f.customerUser.send(list, ""); all.at("0.name")+all.at("1.name")+own.at("0.name") != "southnorthnorth" {
			f.t.Errorf("by ids: %s and %s", all.Body, own.Body)
		}
		if first := f.admin.send("GET /api/tenant"+infos+"sortProperty=customerTitle&sortOrder=DESC", "").at("data.0.name"); first != "south" {
			f.t.Errorf("%s has the last customer by title", first)
		}
		f.admin.send("DELETE /api/customer"+one+north, "").want(200, model.Nobody.String())
		f.admin.send("DELETE /api"+one+north, "").want(200)
		f.wantColumn("SELECT type FROM pending_event WHERE originator_id = ? ORDER BY seq", north, "ENTITY_CREATED", "ENTITY_ASSIGNED", "ENTITY_UNASSIGNED", "ENTITY_DELETED")
	})
}

func TestNameConflictPolicies(t *testing.T) {
	forEachHolding(t, func(f *fixture, kind string, body func(name, itsType string) string) {
		save, silo := "POST /api/"+kind+"?nameConflictPolicy=", body("silo", "t")
		f.create(kind, body("silo_2", "t"))
		f.run([]exchange{
			{f.admin, save + "UNIQUIFY", silo, 200, `"name":"silo"`},
			{f.admin, save + "FAIL", silo, 400, "already exists"},
			{f.admin, save + "UNIQUIFY&uniquifyStrategy=INCREMENTAL", silo, 200, `"name":"silo_1"`},
			{f.admin, save + "UNIQUIFY&uniquifyStrategy=INCREMENTAL", silo, 200, `"name":"silo_3"`},
			{f.admin, save + "UNIQUIFY&uniquifyStrategy=INCREMENTAL&uniquifySeparator=-", silo, 200, `"name":"silo-1"`},
			{f.admin, save + "UNIQUIFY", body(strings.Repeat("x", 256), "t"), 400, "name is longer"},
			{f.admin, save + "MERGE", silo, 400, "nameConflictPolicy"},
		})
		random := f.admin.send(save+"UNIQUIFY", silo)
		if !regexp.MustCompile(`^silo_\w{6}$`).MatchString(random.at("name")) {
			f.t.Errorf("the random name is %s", random.at("name"))
		}
		f.admin.send(save+"UNIQUIFY", random.Body.String()).want(200, `"name":"`+random.at("name")+`"`)
	})
}

func TestADeletedCustomersThingsAreUnassigned(t *testing.T) {
	forEachHolding(t, func(f *fixture, kind string, body func(name, itsType string) string) {
		id := f.create(kind, body("north", "silo"))
		f.admin.send("POST /api/customer/"+f.customer.String()+"/"+kind+"/"+id, "").want(200)
		if err := f.Entities.Customers.Delete(f.t.Context(), auth.Internal(f.tenant), f.customer); err != nil {
			f.t.Fatal(err)
		}
		f.admin.send("GET /api/"+kind+"/"+id, "").want(200, model.Nobody.String())
		if device := f.Entities.Directory.Device(uuid.MustParse(id)); device != nil && device.CustomerID != uuid.Nil {
			f.t.Errorf("the directory still has customer %s", device.CustomerID)
		}
	})
}

func TestProfilesOfBothKinds(t *testing.T) {
	for _, member := range []string{"device", "asset"} {
		f := newFixture(t)
		path := "/api/" + member + "Profile"
		first := f.customerUser.send("GET "+path+"Info/default", "").want(200, `"name":"default"`).at("id.id")
		made := f.admin.send("POST /api/"+member, `{"name":"north","type":"silo"}`)
		silo := made.at(member + "ProfileId.id")
		f.run([]exchange{
			{f.customerUser, "GET " + path + "/names?activeOnly=true", "", 200, silo + `"},"name":"silo"}]`},
			{f.customerUser, "GET " + path + "/names", "", 200, `"name":"default"},{`},
			{f.customerUser, "GET " + path + "Info/" + silo, "", 200, `"name":"silo"`},
			{f.customerUser, "GET " + path + "Infos?pageSize=5", "", 200, `"totalElements":2`},
			{f.customerUser, "GET " + path + "Infos?" + member + "ProfileIds=" + silo, "", 200, `[{"id":`},
			{f.customerUser, "GET " + path + "/" + silo, "", 403, ""},
			{f.stranger, "GET " + path + "Info/" + silo, "", 403, ""},
			{f.admin, "GET /api/tenant/" + member + "Infos?pageSize=5&" + member + "ProfileId=" + first, "", 200, `"data":[]`},
			{f.admin, "GET /api/tenant/" + member + "Infos?pageSize=5&" + member + "ProfileId=7", "", 400, member + "ProfileId"},
			{f.admin, "POST " + path, `{"name":"x","default":true}`, 400, "another profile is the default"},
			{f.admin, "POST " + path, `{"name":"x","defaultDashboardId":` + idJSON("DASHBOARD", uuid.New()) + `}`, 400, "defaultDashboardId"},
			{f.admin, "POST " + path, `{"name":"bin","id":{"id":"` + silo + `"}}`, 200, ""},
			{f.admin, "GET /api/" + member + "/info/" + made.at("id.id"), "", 200, `"` + member + `ProfileName":"bin"`},
			{f.admin, "DELETE " + path + "/" + silo, "", 400, "still has " + member + "s"},
			{f.admin, "DELETE " + path + "/" + first, "", 400, "default " + member + " profile cannot"},
			{f.admin, "POST " + path + "/" + silo + "/default", "", 200, `"default":true`},
			{f.admin, "POST /api/" + member, `{"name":"untyped"}`, 200, `"type":"bin"`},
			{f.admin, "DELETE " + path + "/" + first, "", 200, ""},
		})
	}
}

func TestViews(t *testing.T) {
	f := newFixture(t)
	pump, secret := f.create("device", `{"name":"pump"}`), f.create("asset", `{"name":"secret"}`)
	const save, keys = "POST /api/entityView", `"keys":{"timeseries":["rpm"],"attributes":{"cs":[],"ss":[],"sh":["a"]}}`
	of := func(entityType string, id any) string {
		return `{"name":"x","type":"t","entityId":` + idJSON(entityType, id)
	}
	id := f.create("entityView", of("DEVICE", pump)+`,"endTimeMs":9,`+keys+`,"customerId":`+idJSON("CUSTOMER", f.customer)+`}`)
	stored := strings.Replace(f.customerUser.send("GET /api/entityView/"+id, "").want(200, keys).Body.String(), `"version":1`, `"version":null`, 1)
	with := func(old, replacement string) string { return strings.Replace(stored, old, replacement, 1) }
	f.run([]exchange{
		{f.admin, save, `{"name":"y","type":"t"}`, 400, "entityId"},
		{f.admin, save, of("DEVICE", uuid.New()) + `}`, 400, "entityId"},
		{f.admin, save, of("TENANT", f.tenant) + `}`, 400, "entityId.entityType"},
		{f.admin, save, of("DEVICE", pump) + `,"startTimeMs":5,"endTimeMs":4}`, 400, "startTimeMs"},
		{f.stranger, save, of("DEVICE", pump) + `}`, 403, ""},
		{f.customerUser, save, with(`"name":"x"`, `"name":"mine"`), 200, `"name":"mine"`},
		{f.customerUser, save, with(`["rpm"]`, `[]`), 403, ""},
		{f.customerUser, save, with(`"endTimeMs":9`, `"endTimeMs":0`), 403, ""},
		{f.customerUser, save, with(idJSON("DEVICE", pump), idJSON("ASSET", secret)), 403, ""},
		{f.admin, save, of("ASSET", secret) + `}`, 200, `"keys":null`},
		{f.admin, "DELETE /api/asset/" + secret, "", 400, "entity view"},
		{f.admin, "DELETE /api/device/" + pump, "", 400, "entity view"},
		{f.admin, "POST /api/tenant/" + f.otherTenant.String() + "/device/" + pump, "", 400, "entity view"},
		{f.admin, "DELETE /api/entityView/" + id, "", 200, ""},
		{f.admin, "DELETE /api/device/" + pump, "", 200, ""},
	})
}

func TestSecretsAndBulkStayOutOfLogAndEvents(t *testing.T) {
	f := newFixture(t)
	profile := f.create("deviceProfile", `{"name":"p","image":"hush","provisionDeviceKey":"hush",
		"profileData":{"provisionConfiguration":{"type":"ALLOW_CREATE_NEW_DEVICES","provisionDeviceSecret":"hush"}}}`)
	f.create("assetProfile", `{"name":"p","image":"hush"}`)
	f.create("dashboard", `{"title":"d","image":"hush","configuration":{"a":"hush"},"resources":["hush"]}`)
	f.create("otaPackage", `{"title":"o","version":"1","type":"FIRMWARE","url":"https://example.com/?hush","deviceProfileId":{"id":"`+profile+`"}}`)
	f.create("device-with-credentials", `{"device":{"name":"d","deviceData":{"transportConfiguration":{"type":"SNMP","community":"hush"}}},
		"credentials":{"credentialsType":"ACCESS_TOKEN","credentialsId":"hush"}}`)
	f.wantColumn("SELECT action_data FROM audit_log WHERE action_data LIKE ?", "%hush%")
	f.wantColumn("SELECT data FROM pending_event WHERE data LIKE ?", "%hush%")
	f.admin.send("GET /api/deviceProfile/"+profile, "").want(200, `"provisionDeviceSecret":"hush"`)
}
