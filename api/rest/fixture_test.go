package rest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/platform"
	"github.com/millrace/millrace/internal/platform/platformtest"
)

// fixture is the real application on a real database, with a user of each kind.
type fixture struct {
	Services
	t       *testing.T
	stores  platform.Foundation
	db      db.DB
	handler http.Handler

	tenant, otherTenant, customer uuid.UUID
	// operator and admin administer tenant, and stranger otherTenant.
	sysAdmin, operator, admin, customerUser, stranger, anonymous client
}

// newFixture lets each of extend add to f.Services before the routes are made.
func newFixture(t *testing.T, extend ...func(f *fixture)) *fixture {
	t.Helper()
	stores := platformtest.Foundation(t)
	f := &fixture{t: t, stores: stores, db: stores.DB, customer: uuid.New()}
	f.Platform = platformtest.Open(t, stores)
	f.tenant = must(f.Entities.CreateTenant(t.Context(), "Quarry"))
	f.otherTenant = must(f.Entities.CreateTenant(t.Context(), "Brewery"))
	f.exec("INSERT INTO customer (id, created_time, tenant_id, version, title) VALUES (?, 1, ?, 1, 'Haulier')", f.customer, f.tenant)

	f.anonymous = client{f: f}
	f.sysAdmin = f.addUser(auth.User{Email: "root@example.com", Authority: auth.SysAdmin}, "")
	f.operator = f.addUser(auth.User{Meta: model.Meta{TenantID: f.tenant}, Email: "operator@example.com", Authority: auth.TenantAdmin, Operator: true}, "")
	f.admin = f.addUser(auth.User{Meta: model.Meta{TenantID: f.tenant}, Email: "admin@example.com", Authority: auth.TenantAdmin}, "")
	f.customerUser = f.addUser(auth.User{Meta: model.Meta{TenantID: f.tenant}, Email: "driver@example.com", Authority: auth.CustomerUser, CustomerID: f.customer}, "")
	f.stranger = f.addUser(auth.User{Meta: model.Meta{TenantID: f.otherTenant}, Email: "stranger@example.com", Authority: auth.TenantAdmin}, "")
	for _, add := range extend {
		add(f)
	}
	f.handler = New(f.Services)
	return f
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (f *fixture) exec(statement string, args ...any) {
	f.t.Helper()
	if err := f.db.Write(f.t.Context(), func(tx *db.Tx) error { return tx.Exec(statement, args...).Error }); err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) addUser(user auth.User, password string) client {
	user = must(f.Auth.CreateUser(f.t.Context(), user, password))
	return client{f, user, "ApiKey " + must(f.Auth.IssueAPIKey(f.t.Context(), user, "test"))}
}

// addDevice saves a device of f.tenant; the result holds its AccessToken.
func (f *fixture) addDevice(device entity.Device) entity.Device {
	return must(f.Entities.Devices.Save(f.t.Context(), auth.Internal(f.tenant), device))
}

// client sends requests as one user.
type client struct {
	f             *fixture
	user          auth.User
	authorization string
}

// send takes a request line such as "GET /api/auth/user".
func (c client) send(line, body string) response {
	method, target, _ := strings.Cut(line, " ")
	request := httptest.NewRequestWithContext(c.f.t.Context(), method, target, strings.NewReader(body))
	request.Header.Set("X-Authorization", c.authorization)
	return c.f.serve(request)
}

func (f *fixture) serve(request *http.Request) response {
	recorder := httptest.NewRecorder()
	f.handler.ServeHTTP(recorder, request)
	return response{recorder, f.t, request.Method + " " + request.URL.String()}
}

type response struct {
	*httptest.ResponseRecorder
	t       *testing.T
	request string
}

// want checks the status, and that the body holds each of parts.
func (r response) want(status int, parts ...string) response {
	r.t.Helper()
	if r.Code != status {
		r.t.Errorf("%s: status %d, want %d; body %.500s", r.request, r.Code, status, r.Body)
	}
	for _, part := range parts {
		if !strings.Contains(r.Body.String(), part) {
			r.t.Errorf("%s: body lacks %s: %.1500s", r.request, part, r.Body)
		}
	}
	return r
}

// at gives the member of the JSON body at a path such as "data.0.name", as text.
func (r response) at(path string) string {
	r.t.Helper()
	var value any
	decoder := json.NewDecoder(strings.NewReader(r.Body.String()))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		r.t.Fatalf("%s: %v in body %.500s", r.request, err, r.Body)
	}
	for step := range strings.SplitSeq(path, ".") {
		found := false
		switch container := value.(type) {
		case map[string]any:
			value, found = container[step]
		case []any:
			if i, err := strconv.Atoi(step); err == nil && i < len(container) {
				value, found = container[i], true
			}
		}
		if !found {
			r.t.Fatalf("%s: no %s in body %.1500s", r.request, path, r.Body)
		}
	}
	return fmt.Sprint(value)
}

// exchange is a row of a request table: the answer has the status and holds the text.
type exchange struct {
	as         client
	line, body string
	status     int
	holds      string
}

// run sends the requests in order.
func (f *fixture) run(exchanges []exchange) {
	f.t.Helper()
	for i, e := range exchanges {
		r := e.as.send(e.line, e.body)
		r.request = fmt.Sprintf("row %d, %s %.200s", i, r.request, e.body)
		r.want(e.status, e.holds)
	}
}
