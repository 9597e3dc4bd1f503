package rest

import (
	"fmt"
	"testing"

	"github.com/millrace/millrace/internal/entity"
)

// limitTenant gives f.tenant a new profile, and returns its id.
func (f *fixture) limitTenant(configuration string) string {
	id := f.sysAdmin.send("POST /api/tenantProfile", `{"name":"Small","profileData":{"configuration":`+configuration+`}}`).want(200).at("id.id")
	f.sysAdmin.send("POST /api/tenant", fmt.Sprintf(`{"id":{"id":"%s"},"title":"Quarry","tenantProfileId":{"id":"%s"}}`, f.tenant, id)).want(200)
	return id
}

func TestTenants(t *testing.T) {
	f := newFixture(t)
	created := f.sysAdmin.send("POST /api/tenant", `{"title":"Mill","city":"Ely","address2":"Yard 2"}`).want(200, `"name":"Mill"`, `"address2":"Yard 2"`)
	mill, own := created.at("id.id"), f.tenant.String()
	if got, want := created.at("tenantProfileId.id"), f.sysAdmin.send("GET /api/tenantProfileInfo/default", "").at("id.id"); got != want {
		t.Errorf("a new tenant has the profile %s, want the default %s", got, want)
	}
	f.run([]exchange{
		{f.sysAdmin, "POST /api/tenant", `{"title":" "}`, 400, "title is blank"},
		{f.sysAdmin, "POST /api/tenant", `{"title":"A","email":"none"}`, 400, "email is not"},
		{f.sysAdmin, "POST /api/tenant", `{"title":"A","tenantProfileId":{"id":"` + own + `"}}`, 400, "tenantProfileId"},
		{f.sysAdmin, "POST /api/tenant", `{"title":"A","version":7,"id":{"id":"` + mill + `"}}`, 409, `"errorCode":35`},
		{f.sysAdmin, "GET /api/tenants?pageSize=9&textSearch=MIL", "", 200, `"totalElements":1`},
		{f.sysAdmin, "GET /api/tenants?tenantIds=" + mill, "", 200, `[{"id":{"entityType":"TENANT"`},
		{f.sysAdmin, "GET /api/tenantInfos?pageSize=9&sortProperty=tenantProfileName", "", 200, `"totalElements":3`},
		{f.admin, "GET /api/tenant/info/" + own, "", 200, `"tenantProfileName":"Default"`},
		{f.admin, "GET /api/tenant/" + mill, "", 403, ""},
		{f.admin, "DELETE /api/tenant/" + mill, "", 403, ""},
		{f.admin, "DELETE /api/tenant/" + own, "", 400, "deleted last"},
		{f.sysAdmin, "DELETE /api/tenant/" + mill, "", 200, ""},
		{f.stranger, "GET /api/deviceProfileInfo/default", "", 200, ""},
		{f.stranger, "DELETE /api/tenant/" + f.otherTenant.String(), "", 200, ""},
		{f.admin, "DELETE /api/tenant/" + own, "", 200, ""},
		{f.customerUser, "GET /api/auth/user", "", 401, ""},
		{f.sysAdmin, "GET /api/tenant/" + own, "", 404, ""},
	})
}

func TestTenantProfiles(t *testing.T) {
	f := newFixture(t)
	first, small := f.sysAdmin.send("GET /api/tenantProfileInfo/default", "").at("id.id"), f.limitTenant(`{"maxSms":9007199254740993}`)
	const save = "POST /api/tenantProfile"
	with := func(member string) string { return `{"name":"B","profileData":{"configuration":{` + member + `}}}` }
	f.run([]exchange{
		{f.sysAdmin, "GET /api/tenantProfile/" + small, "", 200, `{"maxSms":9007199254740993,"type":"DEFAULT"}`},
		{f.sysAdmin, save, `{"name":"Small"}`, 400, "already exists"},
		{f.sysAdmin, save, `{"name":"B","default":true}`, 400, "another profile is the default"},
		{f.sysAdmin, save, with(`"maxDevices":-1`), 400, "configuration.maxDevices"},
		{f.sysAdmin, save, with(`"maxUsers":"many"`), 400, "configuration.maxUsers"},
		{f.sysAdmin, save, with(`"transportDeviceMsgRateLimit":"10/s"`), 400, "configuration.transportDeviceMsgRateLimit"},
		{f.sysAdmin, save, with(`"maxDevices":null,"transportDeviceMsgRateLimit":null`), 200, ""},
		{f.sysAdmin, save, `{"name":"C","profileData":null}`, 200, `"type":"DEFAULT"`},
		{f.sysAdmin, "DELETE /api/tenantProfile/" + small, "", 400, "still has tenants"},
		{f.sysAdmin, "DELETE /api/tenantProfile/" + first, "", 400, "default"},
		{f.sysAdmin, save + "/" + small + "/default", "{}", 200, `"default":true`},
		{f.sysAdmin, "POST /api/tenant", `{"title":"Mill"}`, 200, small},
		{f.sysAdmin, "GET /api/tenantProfiles?ids=" + first, "", 200, `"default":false`},
		{f.admin, "GET /api/tenantProfile/" + small, "", 403, ""},
	})
}

func TestEntityLimits(t *testing.T) {
	f := newFixture(t)
	profile := f.limitTenant(`{"maxDevices":1,"maxAssets":1,"maxCustomers":1,"maxUsers":3,"maxDashboards":1}`)
	device := f.addDevice(entity.Device{Name: "press"}).ID.String()
	f.run([]exchange{
		{f.admin, "POST /api/device", `{"name":"second"}`, 403, `"errorCode":41`},
		{f.admin, "POST /api/device", `{"name":"renamed","id":{"id":"` + device + `"}}`, 200, ""},
		{f.stranger, "POST /api/device", `{"name":"second"}`, 200, ""},
		{f.admin, "POST /api/customer", `{"title":"second"}`, 403, `"entityType":"CUSTOMER","limit":1`},
		{f.admin, "POST /api/user", `{"email":"fourth@example.com","authority":"TENANT_ADMIN"}`, 403, "maxUsers"},
		{f.admin, "POST /api/asset", `{"name":"first"}`, 200, ""},
		{f.admin, "POST /api/asset", `{"name":"second"}`, 403, "maxAssets"},
		{f.admin, "GET /api/usage", "", 200, `{"devices":1,"maxDevices":1,"assets":1,"maxAssets":1,"customers":1,"maxCustomers":1,"users":3,"maxUsers":3,"dashboards":0,`},
		{f.sysAdmin, "POST /api/tenantProfile", `{"name":"Small","id":{"id":"` + profile + `"}}`, 200, ""},
		{f.admin, "POST /api/device", `{"name":"second"}`, 200, ""},
	})
}

func TestRESTRateLimits(t *testing.T) {
	f := newFixture(t)
	f.limitTenant(`{"tenantServerRestLimitsConfiguration":"100:1,2:3600","customerServerRestLimitsConfiguration":"1:3600"}`)
	const call = "GET /api/auth/user"
	f.run([]exchange{
		{f.customerUser, call, "", 200, ""},
		{f.customerUser, call, "", 429, "customer's limit is 1:3600"},
		{f.admin, call, "", 200, ""},
		{f.operator, call, "", 429, `"errorCode":33`},
		{f.stranger, call, "", 200, ""},
		{f.sysAdmin, call, "", 200, ""},
	})
}

func TestCustomers(t *testing.T) {
	f := newFixture(t)
	const save = "POST /api/customer"
	own, other := "/api/customer/"+f.customer.String(), "/api/customer/"+f.admin.send(save, `{"title":"Builder","zip":"CB7"}`).want(200, `"name":"Builder"`).at("id.id")
	f.run([]exchange{
		{f.admin, save, `{"title":"Builder"}`, 400, "title already exists"},
		{f.admin, save + "?nameConflictPolicy=UNIQUIFY&uniquifyStrategy=INCREMENTAL", `{"title":"Builder"}`, 200, `"Builder_1"`},
		{f.admin, save, `{"title":"Public"}`, 400, "reserved"},
		{f.admin, save, `{"title":"Open","additionalInfo":{"isPublic":true}}`, 400, "reserved"},
		{f.admin, "GET /api/tenant/customers?customerTitle=Builder", "", 200, `"zip":"CB7"`},
		{f.admin, "GET /api/customers?pageSize=1&sortProperty=title&sortOrder=DESC", "", 200, "Haulier"},
		{f.stranger, "GET /api/customers?pageSize=1", "", 200, `"totalElements":0`},
		{f.customerUser, "GET " + own + "/title", "", 200, "Haulier"},
		{f.customerUser, "GET " + other, "", 403, ""},
		{f.stranger, "GET " + own + "/users?pageSize=9", "", 403, ""},
		{f.stranger, "DELETE " + own, "", 403, ""},
		{f.admin, "DELETE " + own, "", 200, ""},
		{f.admin, "GET /api/user/" + f.customerUser.user.ID.String(), "", 404, ""},
	})
}
