package rest

import (
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/model"
)

const saveUser = "POST /api/user"

func (c client) userPath() string { return "/api/user/" + c.user.ID.String() }

// edited is the body that saves the client's user with more members.
func (c client) edited(more string) string {
	return `{"id":` + idJSON("USER", c.user.ID) + `,"email":"` + c.user.Email + `","authority":"` + string(c.user.Authority) +
		`","customerId":` + idJSON("CUSTOMER", c.user.CustomerID) + more + `}`
}

func TestSavingAndListingUsers(t *testing.T) {
	f := newFixture(t)
	ofTenant, ofCustomer := `,"tenantId":`+idJSON("TENANT", f.tenant)+`}`, `,"customerId":`+idJSON("CUSTOMER", f.customer)
	f.run([]exchange{
		{f.sysAdmin, saveUser, `{"email":"a@example.com","authority":"TENANT_ADMIN"` + ofTenant, 200, `"operator":false`},
		{f.stranger, saveUser, `{"email":"b@example.com","authority":"TENANT_ADMIN"` + ofTenant, 200, f.otherTenant.String()},
		{f.admin, saveUser, `{"email":"b@example.com","authority":"TENANT_ADMIN"}`, 400, "email already exists"},
		{f.admin, saveUser, `{"email":"c","authority":"TENANT_ADMIN"}`, 400, "email"},
		{f.admin, saveUser, `{"email":"c@example.com","authority":"OWNER"}`, 400, "authority"},
		{f.sysAdmin, saveUser, `{"email":"c@example.com","authority":"TENANT_ADMIN","tenantId":` + idJSON("TENANT", f.customer) + `}`, 400, "tenantId"},
		{f.sysAdmin, saveUser, `{"email":"c@example.com","authority":"CUSTOMER_USER"` + ofCustomer + ofTenant, 403, ""},
		{f.stranger, saveUser, `{"email":"c@example.com","authority":"CUSTOMER_USER"` + ofCustomer + `}`, 400, "customerId"},
		{f.customerUser, saveUser, `{"email":"c@example.com","authority":"CUSTOMER_USER"` + ofCustomer + `}`, 403, ""},
		{f.admin, saveUser, `{"email":"c@example.com","authority":"CUSTOMER_USER"` + ofCustomer + `}`, 200, ""},
		{f.customerUser, saveUser, f.customerUser.edited(`,"firstName":"Dee","additionalInfo":{"a":1,"userActivated":true}`), 200, `"additionalInfo":{"a":1}`},
		{f.customerUser, saveUser, f.customerUser.edited(`,"authority":"TENANT_ADMIN"`), 400, "authority"},
		{f.admin, saveUser, f.customerUser.edited(`,"authority":"TENANT_ADMIN","customerId":null`), 400, "cannot change"},
		{f.admin, "GET /api/users?pageSize=9", "", 200, `"totalElements":5`},
		{f.admin, "GET /api/users?pageSize=9&textSearch=dee", "", 200, `"totalElements":1`},
		{f.customerUser, "GET /api/users?pageSize=9", "", 200, `"totalElements":2`},
		{f.customerUser, "GET /api/users?userIds=" + f.admin.user.ID.String(), "", 200, `[]`},
		{f.sysAdmin, "GET /api/tenant/" + f.tenant.String() + "/users?pageSize=9", "", 200, `"totalElements":3`},
		{f.stranger, "GET " + f.admin.userPath(), "", 403, ""},
	})
}

func tokenOf(link string) string { return link[strings.IndexByte(link, '=')+1:] }

func TestActivationAndReset(t *testing.T) {
	f := newFixture(t)
	var mailed []auth.Link
	f.Auth.OnLink(func(link auth.Link) { mailed = append(mailed, link) })
	user := "/api/user/" + f.admin.send(saveUser, `{"email":"ada@example.com","authority":"TENANT_ADMIN"}`).want(200).at("id.id")
	link := f.admin.send("GET "+user+"/activationLink", "").want(200, "http://example.com/api/noauth/activate?activateToken=").Body.String()
	const activate, reset = "POST /api/noauth/activate", "POST /api/noauth/resetPassword"
	activation := `{"activateToken":"` + tokenOf(link) + `","resetToken":"` + tokenOf(link) + `","password":`
	f.run([]exchange{
		{f.sysAdmin, "POST /api/admin/securitySettings", `{"passwordPolicy":{"minimumDigits":1},"userActivationTokenTtl":2}`, 200, ""},
		{f.anonymous, "GET /api/noauth/userPasswordPolicy", "", 200, `"minimumDigits":1`},
		{f.admin, "GET " + user + "/activationLinkInfo", "", 200, `"ttlMs":7200000`},
		{f.admin, "GET " + user, "", 200, `"userActivated":false`},
		{f.anonymous, login, `{"username":"ada@example.com","password":""}`, 401, ""},
		{client{f: f, authorization: "Bearer " + tokenOf(link)}, "GET /api/auth/user", "", 401, ""},
		{f.anonymous, "GET " + link, "", 303, "/login/createPassword?activateToken="},
		{f.anonymous, reset, activation + `"password 1"}`, 400, "resetToken"},
		{f.anonymous, activate, activation + `"no digit"}`, 401, `1 or more digits","errorCode":45`},
	})
	ada := f.bearer(f.anonymous.send(activate, activation+`"password 1"}`))
	f.run([]exchange{
		{ada, "GET " + user, "", 200, `"userActivated":true`},
		{f.anonymous, activate, activation + `"password 2"}`, 400, "activateToken"},
		{f.anonymous, "GET " + link, "", 409, ""},
		{f.admin, "GET " + user + "/activationLink", "", 400, "already activated"},
		{f.admin, "GET " + user + "/passwordResetLinkInfo", "", 200, "resetToken="},
		{f.anonymous, reset + "ByEmail", `{"email":"nobody@example.com"}`, 200, ""},
		{f.anonymous, reset + "ByEmail", `{"email":"ada@example.com"}`, 200, ""},
	})
	if len(mailed) != 2 || mailed[0].Purpose != auth.Activation || mailed[1].Email != "ada@example.com" {
		t.Fatalf("mailed %+v, want an activation link and a reset link", mailed)
	}
	renewal := `{"resetToken":"` + tokenOf(mailed[1].Path) + `","password":"password 3"}`
	f.run([]exchange{
		{f.anonymous, reset, renewal, 200, ""},
		{f.anonymous, reset, renewal, 400, "has been used"},
		{ada, "GET " + user, "", 401, ""},
		{f.anonymous, login, `{"username":"ada@example.com","password":"password 3"}`, 200, ""},
	})
}

func TestDisablingStopsKeysAndEndsTokens(t *testing.T) {
	f := newFixture(t)
	path := f.customerUser.userPath()
	standIn := f.bearer(f.admin.send("GET "+path+"/token", ""))
	f.run([]exchange{
		{standIn, "GET /api/auth/user", "", 200, "driver@example.com"},
		{f.stranger, "GET " + path + "/token", "", 403, ""},
		{f.admin, "POST " + path + "/userCredentialsEnabled?userCredentialsEnabled=false", "", 200, ""},
		{f.customerUser, "GET " + path, "", 401, "disabled"},
		{f.admin, "GET " + path + "/activationLink", "", 400, "disabled"},
		{f.admin, "POST " + path + "/userCredentialsEnabled?userCredentialsEnabled=true", "", 200, ""},
		{f.customerUser, "GET " + path, "", 200, ""},
		{standIn, "GET " + path, "", 401, ""},
	})
}

func TestNobodyLocksTheInstallationOut(t *testing.T) {
	f := newFixture(t)
	activated := f.addUser(auth.User{Email: "sys@example.com", Authority: auth.SysAdmin}, "a password")
	const disable = "/userCredentialsEnabled?userCredentialsEnabled=false"
	f.run([]exchange{
		{f.admin, "DELETE " + f.admin.userPath(), "", 403, "yourself"},
		{f.sysAdmin, "POST " + f.sysAdmin.userPath() + disable, "", 403, "yourself"},
		{f.sysAdmin, "DELETE " + activated.userPath(), "", 403, "last system administrator"},
		{f.sysAdmin, "POST " + activated.userPath() + disable, "", 403, "last system administrator"},
		{activated, "DELETE " + f.sysAdmin.userPath(), "", 200, ""},
	})
}

func TestNobodyBecomesAnOperatorThroughAnother(t *testing.T) {
	f := newFixture(t)
	operator, next := f.operator.userPath(), f.addUser(auth.User{Meta: model.Meta{TenantID: f.tenant}, Email: "next@example.com", Authority: auth.TenantAdmin}, "")
	standIn := f.bearer(f.admin.send("GET "+next.userPath()+"/token", ""))
	keyBy := func(maker client) client {
		return client{f: f, authorization: "ApiKey " + maker.send("POST /api/apiKey", `{"userId":`+idJSON("USER", next.user.ID)+`}`).want(200).at("value")}
	}
	planted, link := keyBy(f.admin), f.admin.send("GET "+next.userPath()+"/activationLinkInfo", "").at("value")
	const whoAmI = "GET /api/auth/user"
	f.run([]exchange{
		{f.admin, saveUser, f.admin.edited(`,"operator":true`), 403, ""},
		{f.operator, saveUser, f.admin.edited(`,"operator":true`), 200, `"operator":false`},
		{f.operator, saveUser, `{"email":"a@example.com","authority":"TENANT_ADMIN","operator":true}`, 200, `"operator":false`},
		{f.operator, saveUser, f.operator.edited(""), 200, `"operator":true`},
		{f.admin, saveUser, f.operator.edited(`,"email":"mine@example.com"`), 403, ""},
		{f.admin, "GET " + operator + "/token", "", 403, ""},
		{f.admin, "GET " + operator + "/activationLink", "", 403, ""},
		{f.admin, "GET " + operator + "/passwordResetLinkInfo", "", 403, ""},
		{f.admin, "POST " + operator + "/userCredentialsEnabled", "", 403, ""},
		{f.admin, "DELETE " + operator, "", 403, ""},
		{f.sysAdmin, "POST " + next.userPath() + "/operator/true", "", 200, ""},
		{next, whoAmI, "", 200, `"operator":true`},
		{standIn, whoAmI, "", 401, ""},
		{planted, whoAmI, "", 401, ""},
		{keyBy(planted), whoAmI, "", 401, ""},
		{keyBy(standIn), whoAmI, "", 401, ""},
		{f.anonymous, "GET " + link, "", 409, ""},
	})
}
