package rest

import (
	"context"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humagin"
	"github.com/gin-gonic/gin"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
)

// maxPublicBodyBytes keeps strangers from having large bodies parsed.
const maxPublicBodyBytes = 64 << 10

// audience is who may call a route. Audiences combine with |; the zero one is nobody.
// Whether the caller may touch the entity named is for auth.Caller.Check.
type audience uint8

const (
	sysAdmins audience = 1 << iota
	tenantAdmins
	customerUsers
	operators
	public

	tenantUsers = tenantAdmins | customerUsers
	anyUser     = sysAdmins | tenantUsers
)

var audienceOf = map[auth.Authority]audience{auth.SysAdmin: sysAdmins, auth.TenantAdmin: tenantAdmins, auth.CustomerUser: customerUsers}

func (a audience) includes(caller auth.Caller) bool {
	return a&audienceOf[caller.Authority] != 0 || a&operators != 0 && caller.Operator
}

// route describes one operation. Paths that share a prefix must give the
// {parameters} in it the same names.
type route struct {
	method, path string
	who          audience
	summary      string
	bareErrors   bool
	showsOutage  bool
}

func get(path string, who audience, summary string) route {
	return route{method: http.MethodGet, path: path, who: who, summary: summary}
}

func post(path string, who audience, summary string) route {
	return route{method: http.MethodPost, path: path, who: who, summary: summary}
}

func put(path string, who audience, summary string) route {
	return route{method: http.MethodPut, path: path, who: who, summary: summary}
}

func del(path string, who audience, summary string) route {
	return route{method: http.MethodDelete, path: path, who: who, summary: summary}
}

// evenInOutage lets recent operators in while the database is down. The handler must not need it.
func (r route) evenInOutage() route {
	r.showsOutage = true
	return r
}

// withBareErrors picks the style of ThingsBoard's telemetry and RPC routes:
// once the caller is admitted, an error is bare text, and a 5xx has no body.
func (r route) withBareErrors() route {
	r.bareErrors = true
	return r
}

// none is the input of a route without any, or the result of one that answers with no body.
type none struct{}

// handle adds a typed route. I is a huma input: fields tagged path, query or
// header, and Body, whose members are optional unless tagged required:"true".
// The result is the JSON body of a 200.
func handle[I, O any](s *server, r route, handler func(context.Context, *I) (O, error)) {
	op := r.operation()
	op.Middlewares = huma.Middlewares{func(ctx huma.Context, next func(huma.Context)) {
		c := humagin.Unwrap(ctx)
		// curl -d calls JSON a form unless told otherwise.
		c.Request.Header.Set("Content-Type", jsonType)
		c.Request.Header.Set("Accept", jsonType)
		if s.admit(c, r) && textIsStorable(c) {
			next(ctx)
		}
	}}
	if _, empty := any(new(O)).(*none); empty {
		huma.Register(s.api, op, func(ctx context.Context, in *I) (*none, error) {
			_, err := handler(ctx, in)
			return nil, err
		})
		return
	}
	huma.Register(s.api, op, func(ctx context.Context, in *I) (*struct{ Body O }, error) {
		body, err := handler(ctx, in)
		return &struct{ Body O }{body}, err
	})
}

var pathParameter = regexp.MustCompile(`\{(\w+)\}`)

// handlePlain adds a route that reads and writes for itself, such as a stream.
// It answers errors with fail.
func (s *server) handlePlain(r route, handler gin.HandlerFunc) {
	op := r.operation()
	op.Responses = map[string]*huma.Response{"200": {Description: "OK"}}
	for _, match := range pathParameter.FindAllStringSubmatch(r.path, -1) {
		op.Parameters = append(op.Parameters, &huma.Param{Name: match[1], In: "path", Required: true, Schema: &huma.Schema{Type: huma.TypeString}})
	}
	s.api.OpenAPI().AddOperation(&op)
	s.engine.Handle(r.method, pathParameter.ReplaceAllString(r.path, ":$1"), func(c *gin.Context) {
		if s.admit(c, r) && (r.who == public || textIsStorable(c)) {
			handler(c)
		}
	})
}

func (r route) operation() huma.Operation {
	op := huma.Operation{
		OperationID: huma.GenerateOperationID(r.method, r.path, none{}),
		Method:      r.method, Path: r.path, Summary: r.summary,
		DefaultStatus: http.StatusOK, MaxBodyBytes: maxPublicBodyBytes,
		// A misspelt filter or dryRun must not pass. ThingsBoard's clients do send parameters that mean nothing.
		RejectUnknownQueryParameters: strings.HasPrefix(r.path, "/workflow/") || r.path == configPath,
	}
	if r.who != public {
		op.MaxBodyBytes, op.BodyReadTimeout = maxBodyBytes, time.Minute
		op.Security = []map[string][]string{{securityScheme: {}}}
	}
	return op
}

type callerKey struct{}

// callerOf gives who is calling, from the request's context. On a public
// route it is the zero Caller, who may do nothing.
func callerOf(ctx context.Context) auth.Caller {
	caller, _ := ctx.Value(callerKey{}).(auth.Caller)
	return caller
}

// admit lets the route's audience in, and answers anyone else.
func (s *server) admit(c *gin.Context, r route) bool {
	if r.who != public {
		caller, err := s.identify(c, r)
		if err != nil {
			fail(c, err)
			return false
		}
		c.Request = c.Request.WithContext(context.WithValue(c.Request.Context(), callerKey{}, caller))
	}
	if r.bareErrors {
		c.Set(bareErrorsKey{}, true)
	}
	return true
}

// identify finds the caller, and counts the request against the tenant's rates.
func (s *server) identify(c *gin.Context, r route) (auth.Caller, error) {
	header := c.GetHeader("X-Authorization")
	if strings.TrimSpace(header) == "" {
		header = c.GetHeader("Authorization")
	}
	authenticate := s.Auth.Authenticate
	if r.showsOutage {
		authenticate = s.Auth.AuthenticateDespiteOutage
	}
	switch caller, err := authenticate(c.Request.Context(), header); {
	case err != nil:
		return caller, err
	case !r.who.includes(caller):
		return caller, auth.ErrDenied
	case r.who == operators: // a busy tenant must not keep its operator from the controls
		return caller, nil
	default:
		return caller, s.Entities.AdmitRequest(caller)
	}
}

// textIsStorable refuses a path or a query that could not be put to the database.
func textIsStorable(c *gin.Context) bool {
	parameters := c.Request.URL.Query()
	for _, parameter := range c.Params {
		parameters.Add(parameter.Key, parameter.Value)
	}
	for name, values := range parameters {
		if slices.ContainsFunc(values, func(value string) bool { return !db.Storable(value) }) {
			fail(c, model.Invalidf("%q holds NUL or is not valid UTF-8", name))
			return false
		}
	}
	return true
}
