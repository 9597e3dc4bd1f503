package rest

import (
	"bytes"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/gin-gonic/gin"
	"github.com/google/uuid"
)

var ginParameter = regexp.MustCompile(`:(\w+)`)

func (f *fixture) engine() *gin.Engine { return f.handler.(*gin.Engine) }

func TestOpenAPIDescribesEveryRoute(t *testing.T) {
	f := newFixture(t)
	answer := f.anonymous.send("GET /v3/api-docs", "").want(200)
	var document struct {
		Paths map[string]map[string]struct{ Security []any }
	}
	if err := json.Unmarshal(answer.Body.Bytes(), &document); err != nil {
		t.Fatal(err)
	}
	for _, r := range f.engine().Routes() {
		if strings.HasPrefix(r.Path, explorerPath) {
			continue
		}
		operation, described := document.Paths[ginParameter.ReplaceAllString(r.Path, "{$1}")][strings.ToLower(r.Method)]
		if !described {
			t.Errorf("%s %s is not described", r.Method, r.Path)
		} else if len(operation.Security) > 0 {
			line := r.Method + " " + ginParameter.ReplaceAllString(r.Path, uuid.NewString())
			for _, authorization := range []string{"ApiKey tb_unknown", "Bearer nonsense"} {
				client{f: f, authorization: authorization}.send(line, "{}").want(401, `"errorCode":10`)
			}
		}
	}
	if got := answer.at("components.schemas.Device.properties.id.$ref"); got != "#/components/schemas/EntityID" {
		t.Errorf("a device's id is %s", got)
	}
	answer.at("components.schemas.ApiError.properties.errorCode")
}

func TestConventions(t *testing.T) {
	f := newFixture(t)
	const save = "POST /api/device"
	f.run([]exchange{
		{f.anonymous, "GET /api/nothing", "", 404, `"errorCode":32,"timestamp":`},
		{f.anonymous, "PATCH /api/device", "", 405, `"errorCode":31`},
		{f.admin, "GET /api/device/7", "", 400, `"message":"id: `},
		{f.admin, save, "", 400, `"errorCode":31`},
		{f.admin, save, `{"name":`, 400, `"message":"body: `},
		{f.admin, save, "{\"name\":\"a\",\"additionalInfo\":\"\xff\"}", 400, "UTF-8"},
		{f.admin, save, "\uFEFF" + `{"name":"marked"}`, 200, `"marked"`},
		{f.admin, save, `{"name":"exact","additionalInfo":{"n":9007199254740993}}`, 200, "9007199254740993"},
		{f.admin, save, `{"name":"large"}` + strings.Repeat(" ", 2<<20), 200, `"large"`},
		{f.admin, save, strings.Repeat(" ", maxBodyBytes+1), 413, `"errorCode":31`},
		{f.anonymous, "POST /api/auth/login", strings.Repeat(" ", maxPublicBodyBytes+1), 413, ""},
	})

	request := httptest.NewRequest(http.MethodPost, "/api/device", strings.NewReader(`{"name":"by curl"}`))
	request.Header = http.Header{"Content-Type": {"application/x-www-form-urlencoded"}, "Accept": {"text/plain"}, "Authorization": {f.admin.authorization}}
	if answer := f.serve(request).want(200, "by curl"); answer.Header().Get("Content-Type") != jsonType {
		t.Errorf("answered with headers %v", answer.Header())
	}
}

// withRoutes serves only the routes that add makes.
func (f *fixture) withRoutes(add func(s *server)) {
	engine := newEngine()
	add(&server{Services: f.Services, engine: engine, api: newAPI(engine)})
	f.handler = engine
}

func TestBareErrors(t *testing.T) {
	f := newFixture(t)
	f.withRoutes(func(s *server) {
		handle(s, get("/typed/{id}", operators, "").withBareErrors(), deleteBy(s.Entities.Devices.Delete))
		s.handlePlain(get("/plain/{id}", operators, "").withBareErrors(), func(c *gin.Context) {
			ctx := c.Request.Context()
			fail(c, s.Entities.Devices.Delete(ctx, callerOf(ctx), uuid.MustParse(c.Param("id"))))
		})
	})
	id := uuid.NewString()
	for _, line := range []string{"GET /typed/" + id, "GET /plain/" + id} {
		f.anonymous.send(line, "").want(401, `"errorCode":10`)
		f.admin.send(line, "").want(403, `"errorCode":20`)
		answer := f.operator.send(line, "").want(404)
		if answer.Body.String() != "Device with id ["+id+"] is not found" || answer.Header().Get("Content-Type") != textType {
			t.Errorf("%s: %v %s", line, answer.Header(), answer.Body)
		}
	}
	if answer := f.operator.send("GET /typed/7", "").want(400); !strings.HasPrefix(answer.Body.String(), "id: ") {
		t.Errorf("a malformed id gives %s", answer.Body)
	}
}

func TestInternalCausesAreLoggedWithoutThePathAndNeverShown(t *testing.T) {
	var log bytes.Buffer
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))
	f := newFixture(t)
	f.withRoutes(func(s *server) {
		s.deviceRoutes()
		s.handlePlain(get("/panic/{token}", public, ""), func(*gin.Context) { panic("loose wire") })
	})
	f.exec("ALTER TABLE device RENAME TO mislaid")
	missing := map[string]string{"sqlite": "no such table", "postgres": "does not exist"}[f.db.Read(t.Context()).Name()]
	for line, cause := range map[string]string{"GET /api/tenant/devices?deviceName=s3cret": missing, "GET /panic/s3cret": "loose wire"} {
		answer := f.admin.send(line, "").want(500, `"errorCode":2,`)
		if strings.Contains(answer.Body.String(), cause) || !strings.Contains(log.String(), cause) || strings.Contains(log.String(), "/s3cret") {
			t.Errorf("%s: answered %s and logged %s", line, answer.Body, &log)
		}
	}
}
