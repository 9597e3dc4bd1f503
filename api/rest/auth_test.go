package rest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/golang-jwt/jwt/v5"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/model"
)

const login = "POST /api/auth/login"

func (f *fixture) bearer(tokens response) client {
	return client{f: f, authorization: "Bearer " + tokens.want(200).at("token")}
}

func TestLoginRefreshAndChangePassword(t *testing.T) {
	f := newFixture(t)
	user := f.addUser(auth.User{Meta: model.Meta{TenantID: f.tenant}, Email: "ada@example.com", Authority: auth.TenantAdmin}, "first password").user
	tokens := f.anonymous.send(login, `{"username":"ada@example.com","password":"first password"}`)
	ada, refresh := f.bearer(tokens), `{"refreshToken":"`+tokens.at("refreshToken")+`"}`
	f.bearer(f.anonymous.send("POST /api/auth/token", refresh)).send("GET /api/auth/user", "").wantJSON(fmt.Sprintf(
		`{"id":%s,"createdTime":%d,"tenantId":%s,"customerId":%s,"version":1,"email":"ada@example.com","name":"ada@example.com",
		"authority":"TENANT_ADMIN","firstName":null,"lastName":null,"phone":null,"additionalInfo":null,"operator":false}`,
		idJSON("USER", user.ID), user.CreatedTime, idJSON("TENANT", f.tenant), idJSON("CUSTOMER", model.Nobody)))

	claims := jwt.MapClaims{}
	token, _, err := jwt.NewParser().ParseUnverified(tokens.at("token"), claims)
	if err != nil {
		t.Fatal(err)
	}
	got := fmt.Sprintln(token.Method.Alg(), claims["sub"], claims["scopes"], claims["tenantId"], claims["exp"].(float64)-claims["iat"].(float64))
	if want := fmt.Sprintln("HS512 ada@example.com [TENANT_ADMIN]", f.tenant, 9000); got != want {
		t.Errorf("token has %s, want %s", got, want)
	}

	const change = "POST /api/auth/changePassword"
	f.run([]exchange{
		{f.anonymous, "POST /api/auth/token", `{"refreshToken":"` + tokens.at("token") + `"}`, 401, `"errorCode":10`},
		{ada, change, `{"currentPassword":"a guess","newPassword":"second password"}`, 400, "currentPassword"},
		{ada, change, `{"currentPassword":"first password","newPassword":"tiny"}`, 401, `"errorCode":45`},
	})
	f.bearer(ada.send(change, `{"currentPassword":"first password","newPassword":"second password"}`)).send("GET /api/auth/user", "").want(200)
	ada.send("GET /api/auth/user", "").want(401, `"Token has expired","errorCode":11`)
	f.anonymous.send("POST /api/auth/token", refresh).want(401)
}

func TestFailedLoginsRevealNothingAndLock(t *testing.T) {
	f := newFixture(t)
	const refusal = `"Invalid username or password","errorCode":10`
	f.anonymous.send(login, `{"username":"admin@example.com","password":""}`).want(401, refusal)
	f.anonymous.send(login, `{"username":"a\u0000"}`).want(401, refusal)
	for range 5 {
		f.anonymous.send(login, `{"username":"nobody@example.com","password":"a guess"}`).want(401, refusal)
	}
	f.anonymous.send(login, `{"username":"nobody@example.com","password":"a guess"}`).want(429, `"errorCode":33`)
}

func TestAPIKeys(t *testing.T) {
	f := newFixture(t)
	created := f.customerUser.send("POST /api/apiKey", `{"description":"Night export"}`).want(200, `"enabled":true`)
	value, key := created.at("value"), "/api/apiKey/"+created.at("id.id")
	script := client{f: f, authorization: "ApiKey " + value}
	expired := client{f: f, authorization: "ApiKey " + f.admin.send("POST /api/apiKey", `{"expirationTime":1}`).at("value")}

	listed := f.admin.send("GET /api/apiKeys/"+f.customerUser.user.ID.String()+"?pageSize=5&textSearch=night", "").want(200, `"totalElements":1`)
	var stored string
	f.db.Read(t.Context()).Raw("SELECT (SELECT string_agg(value_hash, ' ') FROM api_key) || string_agg(action_data, ' ') FROM audit_log").Scan(&stored)
	if !strings.HasPrefix(value, "tb_") || !strings.Contains(stored, "Night export") || strings.Contains(stored+listed.Body.String(), value) {
		t.Errorf("key %s is kept or shown again: %s %s", value, stored, listed.Body)
	}
	const whoAmI = "GET /api/auth/user"
	f.run([]exchange{
		{script, whoAmI, "", 200, "driver@example.com"},
		{expired, whoAmI, "", 401, "expired"},
		{script, "PUT " + key + "/description", "Day export", 200, `"description":"Day export"`},
		{script, "PUT " + key + "/description", `"Quoted"`, 200, `"description":"Quoted"`},
		{script, "PUT " + key + "/description", "\xff", 400, "description"},
		{f.stranger, "PUT " + key + "/description", "Mine", 403, ""},
		{f.admin, "PUT " + key + "/enabled/false", "{}", 200, `"enabled":false`},
		{script, whoAmI, "", 401, "disabled"},
		{f.admin, "PUT " + key + "/enabled/true", "", 200, `"enabled":true`},
		{script, "DELETE " + key, "", 200, ""},
		{script, whoAmI, "", 401, "not known"},
		{f.admin, "DELETE " + key, "", 404, ""},
		{f.admin, "POST /api/apiKey", `{"enabled":false}`, 200, `"enabled":false`},
		{f.admin, "POST /api/apiKey", `{"description":"\u0000"}`, 400, "description"},
	})
}

func TestOnlySystemAdministratorsNameOperators(t *testing.T) {
	f := newFixture(t)
	operator := func(c client) string { return "POST /api/user/" + c.user.ID.String() + "/operator/" }
	keyOfOperator := `{"userId":` + idJSON("USER", f.operator.user.ID) + `}`
	f.run([]exchange{
		{f.operator, operator(f.admin) + "true", "", 403, ""},
		{f.admin, "POST /api/apiKey", keyOfOperator, 403, ""},
		{f.sysAdmin, operator(f.customerUser) + "true", "", 403, ""},
		{f.sysAdmin, operator(f.sysAdmin) + "false", "", 400, "always an operator"},
		{f.sysAdmin, operator(f.admin) + "perhaps", "", 400, "operator: "},
		{f.sysAdmin, operator(f.admin) + "true", "", 200, `"operator":true`},
		{f.admin, "GET /api/auth/user", "", 200, `"operator":true`},
		{f.sysAdmin, operator(f.operator) + "false", "", 200, `"operator":false`},
		{f.operator, "GET /api/auth/user", "", 200, `"operator":false`},
	})
}

func TestLockoutIsOffUntilSetAndSparesKeys(t *testing.T) {
	f := newFixture(t)
	ada := f.addUser(auth.User{Meta: model.Meta{TenantID: f.tenant}, Email: "ada@example.com", Authority: auth.TenantAdmin}, "her password")
	f.addUser(auth.User{Email: "sys@example.com", Authority: auth.SysAdmin}, "his password")
	const settings, right, wrong = " /api/admin/securitySettings", `{"username":"ada@example.com","password":"her password"}`, `{"username":"ada@example.com"}`
	user := "/api/user/" + ada.user.ID.String()
	f.run([]exchange{
		{f.sysAdmin, "GET" + settings, "", 200, `"maxFailedLoginAttempts":0,"userActivationTokenTtl":24`},
		{f.operator, "POST" + settings, `{}`, 403, ""},
		{f.sysAdmin, "POST" + settings, `{"passwordPolicy":{"minimumDigits":73}}`, 400, "digits"},
		{f.sysAdmin, "POST" + settings, `{"passwordPolicy":{"passwordExpirationPeriodDays":9}}`, 400, "not supported"},
		{f.sysAdmin, "POST" + settings, `{"maxFailedLoginAttempts":1}`, 200, `"minimumLength":6`},
		{f.anonymous, login, wrong, 401, ""},
		{f.anonymous, login, right, 200, ""},
		{f.anonymous, login, wrong, 401, ""},
		{f.admin, "GET " + user, "", 200, `"userCredentialsEnabled":true`},
		{f.anonymous, login, wrong, 401, ""},
		{f.anonymous, login, right, 401, "Invalid username or password"},
		{ada, "GET " + user, "", 200, `"userCredentialsEnabled":false`},
		{f.admin, "POST " + user + "/userCredentialsEnabled", "", 200, ""},
		{f.anonymous, login, `{"username":"sys@example.com"}`, 401, ""},
		{f.anonymous, login, `{"username":"sys@example.com"}`, 401, ""},
		{f.anonymous, login, `{"username":"sys@example.com","password":"his password"}`, 200, ""},
	})
	session := f.bearer(f.anonymous.send(login, right))
	session.send("POST /api/auth/logout", "{}").want(200)
	session.send("GET /api/auth/user", "").want(401)

	var logged []string
	f.db.Read(t.Context()).Raw("SELECT action_type || ' ' || action_status FROM audit_log WHERE entity_id = ? ORDER BY id", ada.user.ID).Scan(&logged)
	want := "ADDED SUCCESS,LOGIN FAILURE,LOGIN SUCCESS,LOGIN FAILURE,LOCKOUT SUCCESS,LOGIN FAILURE,LOGIN FAILURE,ACTIVATED SUCCESS,LOGIN SUCCESS,LOGOUT SUCCESS"
	if got := strings.Join(logged, ","); got != want {
		t.Errorf("the audit log has %s, want %s", got, want)
	}
}

func TestVisitorsOnlyRead(t *testing.T) {
	f := newFixture(t)
	shown, hidden := f.addDevice(entity.Device{Name: "gauge"}).ID.String(), f.addDevice(entity.Device{Name: "press"}).ID.String()
	publicID := f.admin.send("POST /api/customer/public/device/"+shown, "").want(200).at("customerId.id")
	const loginPublic = "POST /api/auth/login/public"
	tokens := f.anonymous.send(loginPublic, `{"publicId":"`+publicID+`"}`).want(200)
	visitor := f.bearer(f.anonymous.send("POST /api/auth/token", `{"refreshToken":"`+tokens.at("refreshToken")+`"}`))
	f.run([]exchange{
		{f.anonymous, loginPublic, `{"publicId":"` + f.customer.String() + `"}`, 401, "publicId"},
		{f.anonymous, loginPublic, `{"publicId":"7"}`, 401, "publicId"},
		{visitor, "GET /api/auth/user", "", 200, `"authority":"CUSTOMER_USER"`},
		{visitor, "GET /api/customer/" + publicID + "/shortInfo", "", 200, `"isPublic":true`},
		{visitor, "GET /api/device/" + shown, "", 200, "gauge"},
		{visitor, "GET /api/device/" + hidden, "", 403, ""},
		{visitor, "GET /api/device/" + shown + "/credentials", "", 403, ""},
		{visitor, "POST /api/device", `{"name":"mine","id":{"id":"` + shown + `"},"customerId":{"id":"` + publicID + `"}}`, 403, ""},
		{visitor, "POST /api/auth/changePassword", `{"currentPassword":"","newPassword":"a password"}`, 403, ""},
		{f.admin, "POST /api/user", `{"email":"a@example.com","authority":"CUSTOMER_USER","customerId":{"id":"` + publicID + `"}}`, 400, "customerId"},
		{f.admin, "DELETE /api/customer/" + publicID, "", 200, ""},
		{visitor, "GET /api/auth/user", "", 401, ""},
	})
}
