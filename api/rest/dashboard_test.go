package rest

import (
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/entity"
)

func TestDashboardsAreKeptAsDocuments(t *testing.T) {
	f := newFixture(t)
	const configuration = `"configuration":{"widgets":{"b":1.50,"a":9007199254740993}}`
	id := f.create("dashboard", `{"title":"Plant",`+configuration+`}`)
	f.create("dashboard", `{"title":"Plant","mobileHide":true}`)
	profile := f.create("assetProfile", `{"name":"site","defaultDashboardId":`+idJSON("DASHBOARD", id)+`}`)
	for _, brief := range []response{
		f.admin.send("GET /api/tenant/dashboards?pageSize=5", "").want(200, `"totalElements":2`),
		f.admin.send("GET /api/tenant/dashboards?pageSize=5&mobile=true", "").want(200, `"totalElements":1`),
		f.admin.send("GET /api/dashboards?dashboardIds="+id, ""),
		f.sysAdmin.send("GET /api/dashboard/info/"+id, ""),
		f.sysAdmin.send("GET /api/tenant/"+f.tenant.String()+"/dashboards?pageSize=5", ""),
	} {
		if strings.Contains(brief.want(200, `"name":"Plant"`).Body.String(), "configuration") {
			t.Errorf("%s is not brief: %s", brief.request, brief.Body)
		}
	}
	f.run([]exchange{
		{f.admin, "GET /api/dashboard/" + id, "", 200, configuration},
		{f.stranger, "GET /api/dashboard/info/" + id, "", 403, ""},
		{f.stranger, "POST /api/deviceProfile", `{"name":"x","defaultDashboardId":` + idJSON("DASHBOARD", id) + `}`, 400, "defaultDashboardId"},
		{f.stranger, "POST /api/dashboard", `{"title":"x","assignedCustomers":[{"customerId":` + idJSON("CUSTOMER", f.customer) + `}]}`, 400, "assignedCustomers"},
		{f.admin, "POST /api/dashboard", `{"title":"x","configuration":[]}`, 400, "configuration"},
		{f.customerUser, "GET /api/dashboard/maxDatapointsLimit", "", 200, "50000"},
		{f.admin, "DELETE /api/dashboard/" + id, "", 400, "defaultDashboardId"},
		{f.admin, "DELETE /api/assetProfile/" + profile, "", 200, ""},
		{f.admin, "DELETE /api/dashboard/" + id, "", 200, ""},
	})
}

func TestSharingDashboards(t *testing.T) {
	f := newFixture(t)
	id, rival := f.create("dashboard", `{"title":"Plant","configuration":{"kept":true}}`), f.saveCustomer(entity.Customer{Title: "Rival"})
	path, own := "/api/dashboard/"+id, "/api/customer/"+f.customer.String()
	f.run([]exchange{
		{f.customerUser, "GET " + path, "", 403, ""},
		{f.admin, "POST " + own + "/dashboard/" + id, "{}", 200, `"title":"Haulier","public":false}]`},
		{f.admin, "POST " + path + "/customers/add", `["` + rival.ID.String() + `"]`, 200, "Rival"},
		{f.admin, "POST " + path + "/customers/add", `["` + uuid.NewString() + `"]`, 400, "is no customer"},
		{f.admin, "POST " + path + "/customers", `[7]`, 400, "UUIDs"},
		{f.admin, "POST /api/customer/public/dashboard/" + id, "", 200, `"public":true`},
		{f.stranger, "POST " + path + "/customers", `[]`, 403, ""},
	})
	for _, line := range []string{"GET " + path, "GET /api/dashboard/info/" + id, "GET " + own + "/dashboards?pageSize=5", "GET /api/dashboards?dashboardIds=" + id} {
		if body := f.customerUser.send(line, "").want(200, "Haulier").Body.String(); strings.Contains(body, "Rival") {
			t.Errorf("%s shows another customer: %s", line, body)
		}
	}
	rival.Title = "Partner"
	f.saveCustomer(rival)
	f.admin.send("GET "+path, "").want(200, "Partner", `"kept":true`)
	if err := f.Entities.Customers.Delete(t.Context(), auth.Internal(f.tenant), rival.ID); err != nil {
		t.Fatal(err)
	}
	f.run([]exchange{
		{f.admin, "DELETE /api/customer/public/dashboard/" + id, "", 200, `"assignedCustomers":[{"customerId":` + idJSON("CUSTOMER", f.customer) + `,"title":"Haulier","public":false}]`},
		{f.admin, "POST " + path + "/customers/remove", `["` + f.customer.String() + `"]`, 200, `"assignedCustomers":null`},
		{f.admin, "POST " + path + "/customers", `["` + f.customer.String() + `"]`, 200, "Haulier"},
		{f.admin, "POST " + path + "/customers", `{}`, 200, `"assignedCustomers":null`},
		{f.customerUser, "GET " + own + "/dashboards?pageSize=5", "", 200, `"data":[]`},
	})
	f.wantColumn("SELECT action_type FROM audit_log WHERE entity_type = 'DASHBOARD' AND customer_id = ? ORDER BY id", rival.ID, "ASSIGNED_TO_CUSTOMER", "UNASSIGNED_FROM_CUSTOMER")
}
